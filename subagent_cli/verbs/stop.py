"""Ending a run, and all that it spawned."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from ..core import decisions
from ..core.errors import SubagentError
from ..runtime.control import LEAVE_TIMEOUT, controlling, end
from ..session.family import descendants
from ..store import line
from ..store.journal import Journal
from ..store.locks import BusyError
from ..store.paths import RunFolder
from ..store.settings import load_settings, readable
from ..store.sockets import poke
from ..system.caller import Caller


def mark_stopped(caller: Caller, runs: Sequence[RunFolder], *, cancel: str | None = None) -> None:
    """Journal the stop of many runs before any is ended, and of those without a slot first."""
    journals = []
    for run, _ in readable(runs):
        journal = Journal(run)
        with suppress(SubagentError):  # Ending it reports this.
            journal.refresh()
            journals.append(journal)
    _drop_waiting(runs)
    for journal in sorted(journals, key=lambda journal: journal.state.has_slot):
        with suppress(SubagentError):
            journal.decide(decisions.stop, caller.session, cancel=cancel)
    _drop_waiting(runs)  # The holder may have put some back before they were marked.
    for journal in journals:
        if not journal.state.has_slot:  # These free no slot, so they may all leave now, and nobody waits for each.
            poke(journal.run)


def _drop_waiting(runs: Sequence[RunFolder]) -> None:
    for session in {run.session for run in runs} if len(runs) > 1 else ():
        with suppress(SubagentError):
            line.drop_waiting(session, {run.handle for run in runs})


def stop(caller: Caller, run: RunFolder) -> None:
    if not (family := descendants(run)):
        _stop_alone(caller, run)
        return
    mark_stopped(caller, [run, *family])
    with ThreadPoolExecutor() as pool:
        for outcome in [pool.submit(_stop_alone, caller, each) for each in (run, *family)]:
            outcome.result()


def swap_back(caller: Caller, run: RunFolder) -> None:
    """Its worker may have been killed while the original tests were in its worktree."""
    with suppress(SubagentError):
        if (settings := load_settings(run)).worktree and settings.verification.check:
            from ..worktrees.runs import open_run  # Other runs need none of that code.

            open_run(caller, run).tree.swap_back()


def _stop_alone(caller: Caller, run: RunFolder) -> None:
    try:
        with controlling(run, LEAVE_TIMEOUT + 1):
            end(caller, run)
            swap_back(caller, run)
    except BusyError:
        # That command is stuck, say on a suspended tmux. A worker that it starts later leaves at once.
        end(caller, run, in_control=False)
