"""Giving a run whose worker was killed a new one, with no command from anyone.

The holder runs this as `python -m subagent_cli.runtime.restart [--land] SESSION_FOLDER PLAN [HANDLE]...`, with the
run's environment. With no handle, it takes all the runs of that plan. With `--land`, it then sees to what is due to
land, since there may be no holder to do that.
"""

import os
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

from ..core import decisions
from ..core.entries import is_progress
from ..core.errors import SubagentError, UnknownRunError
from ..pi.transcript import Transcript
from ..session.plans import has_work
from ..session.slots import line_up
from ..store.journal import Journal
from ..store.locks import BusyError, exclusive, is_held
from ..store.parents import has_parent
from ..store.paths import RunFolder, SessionFolder
from ..store.plans import StoredPlan, plans_of
from ..store.roster import roster_of
from ..store.settings import load_settings, readable
from ..system import clock
from ..system.caller import PROCESS, Caller
from ..system.processes import worker_folders
from .control import controlling, take_over
from .handoff import SEATS, Handoff, Offer, offer_to_holder
from .lander import start_lander
from .launch import launch, worker_lock
from .notifier import Notifier

_NEXT_HOLDER = 5.0  # Seconds to wait for a worker to start one.


def restart(caller: Caller, run: RunFolder, *, needs_pane: bool = True) -> None:
    """It does nothing to a run that has a worker, or that someone has stopped."""
    journal = Journal(run)
    with suppress(UnknownRunError), controlling(run):
        state, has_worker = journal.snapshot()
        if not decisions.was_killed(state, has_worker=has_worker):
            return
        settings = load_settings(run)
        notifier = Notifier(None, journal, settings, caller.env)
        take_over(journal)
        progressed = any(is_progress(entry) for _, entry in Transcript(run.transcript).read(state.deaths.line))
        with worker_lock(run) as lock:
            journal.decide(decisions.restart, progressed=progressed)
            if decisions.was_killed(journal.state, has_worker=False):
                line_up(journal, settings)
                launch(caller, run, lock, needs_pane=needs_pane)
                return
        notifier.look()


def main() -> None:
    lands = sys.argv[1] == "--land"
    folder, plan, *handles = sys.argv[2:] if lands else sys.argv[1:]
    session, status = RunFolder.at(f"{folder}/any").session, 0
    if not (runs := [*map(session.run, handles)]):
        found = sorted(roster_of(session.home).of(session), key=lambda each: each[1].created_at)
        runs = [run for run, settings in found if settings.plan == plan]
        _have_guarded(runs)
    for run in runs:
        try:
            restart(PROCESS, run, needs_pane=len(runs) <= SEATS)
        except SubagentError as error:
            os.write(2, f"{run.handle} could not be restarted: {error}\n".encode(errors="replace"))
            status = 1
    if lands:
        _land(session, runs)
    sys.exit(status)


def _have_guarded(runs: Sequence[RunFolder]) -> None:
    """Tell the next holder which runs still have a worker, in case one is killed before it has connected to it.

    Those workers start that holder. If none does so soon, the other runs are restarted without it.
    """
    umask = os.umask(0)  # Not `read_umask`, whose file a command that launches the run may be using.
    os.umask(umask)
    folders, deadline = worker_folders(), clock.now() + _NEXT_HOLDER
    for run in (each for each in runs if each.path in folders):
        handoff = Handoff(dict(PROCESS.env), umask, "", "", awake=False, had_parent=has_parent(run.session))
        offer = Offer(run.handle, handoff, sys.executable, only_guards=True, is_second_hand=True)
        while is_held(run.worker_lock) and not offer_to_holder(run, offer, []) and clock.now() < deadline:
            time.sleep(0.05)


def _land(session: SessionFolder, runs: Sequence[RunFolder]) -> None:
    keys = {settings.key.text for _, settings in readable(runs) if settings.key}
    for plan in plans_of(session):
        if plan.goes_on_alone and not keys.isdisjoint(plan.tasks):
            with suppress(BusyError):
                _mind(session, plan)


def _mind(session: SessionFolder, plan: StoredPlan) -> None:
    """Keep a lander going until nothing is due. Raises `BusyError` if another restart does so already.

    That other one may be about to leave, so each looks for work once more after it has released the lock.
    """
    while True:
        with exclusive(plan.minding_lock(session.home), timeout=0):
            status = start_lander(session, plan, PROCESS.env).wait()
        if status > 0 or (status == 0 and not has_work(session.home, plan)):
            return


if __name__ == "__main__":
    main()
