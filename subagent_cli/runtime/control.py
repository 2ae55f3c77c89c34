"""Ending a run's work, and the control lock.

Whatever ends, wakes, resumes or removes a run holds that lock, and only its holder starts a worker. So a holder that
finds no worker has the run to itself, and does the worker's part.
"""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ..core import decisions
from ..core.errors import StorageError, SubagentError, UnknownRunError
from ..core.events import Replied, Reviewed, TurnEnded
from ..session.claims import has_claim, release
from ..session.feed import Feed
from ..store import files, locks, placeholders
from ..store.bell import ring
from ..store.journal import Journal
from ..store.paths import RunFolder
from ..store.settings import NewerFormatError, load_settings
from ..system import clock, processes, tmux
from ..system.caller import Caller
from .recorder import Recorder

LEAVE_TIMEOUT = 2.5


@contextmanager
def controlling(run: RunFolder, timeout: float = -1) -> Iterator[None]:
    try:
        with locks.exclusive(run.control_lock, timeout):
            if not os.path.isdir(run.path):
                raise UnknownRunError(f"{run.handle} was removed")
            yield
    finally:
        ring(run)


def end(caller: Caller, run: RunFolder, *, in_control: bool = True) -> None:
    """Stop one run, and end all its processes. Only the holder of the control lock also closes its turn."""
    journal = Journal(run)
    try:
        settings = load_settings(run)
        journal.decide(decisions.stop, caller.session)
    except NewerFormatError:
        raise
    except StorageError:
        end_by_force(run)  # On a full disk or with a damaged file, the child must at least stop spending.
        raise
    if not in_control:
        end_by_force(run)
        return
    take_over(journal)
    if has_claim(settings):
        release(journal)
    if socket := journal.state.process.tmux_socket:
        with suppress(SubagentError):
            tmux.end_session(caller, socket, run.tmux_session)


def end_by_force(run: RunFolder) -> None:
    """Kill its worker, its Pi and all that they started. This reads and writes nothing of the run's."""
    processes.await_login(run)  # With its worker, Pi would lose its terminal.
    processes.end_worker(run)
    processes.end_leftovers(run)


def take_over(journal: Journal) -> None:
    """See the worker out, by force if need be, and finish what it left undone."""
    run = journal.run
    await_worker(journal, lambda: False, LEAVE_TIMEOUT)
    if locks.is_held(run.worker_lock):
        end_by_force(run)
    recorder = Recorder(journal, load_settings(run))
    recorder.take_over()
    end_review(journal)
    journal.decide(decisions.conclude, recorder.work())
    if not locks.is_held(run.worker_lock):  # A holder that is only slow still has the run, and needs them.
        for path in (run.worker_socket, run.launch_socket, run.proxy_socket, run.pane_pipe):
            files.remove(path)


def end_review(journal: Journal) -> Reviewed | None:
    """End the run's reviewer, if it has one, record what came of it, and delete it. Each step may be repeated."""
    own, home, reviewed = journal.run, journal.run.session.home, None
    try:
        handle, _, tree = files.read_file(own.reviewer).decode().partition(" ")
    except FileNotFoundError:
        return None
    run = home.find(handle)
    with suppress(UnknownRunError):
        if run and (settings := load_settings(run)).family.parent == own.handle:
            with controlling(run):
                (theirs := Journal(run)).decide(decisions.stop, None)
                take_over(theirs)
                journal.decide(decisions.note_review, reviewed := _review_of(theirs, settings.role or "", tree))
                placeholders.clear(run.path)
                os.rename(run.path, run.doomed)
                for name in settings.family.payers:
                    files.remove(f"{home.session(name).guests}/{handle}")
                for path in (run.link, run.control_lock):
                    files.remove(path)
                files.remove_folder(run.doomed)
    files.remove(own.reviewer)
    return reviewed


def _review_of(journal: Journal, role: str, tree: str) -> Reviewed:
    state, events = journal.refresh(), [record.event for record in journal.records()]
    answers = [json.loads(each.text) for each in events if isinstance(each, TurnEnded) and each.is_json]
    answer = answers[0] if answers else {"verdict": None, "findings": []}
    steps = sum(isinstance(each, Replied) for each in events)
    return Reviewed(
        journal.run.handle, role, state.model.name, answer["verdict"], answer["findings"], state.usage, steps, tree
    )


def await_worker(journal: Journal, done: Callable[[], bool], timeout: float) -> bool:
    """Wake the worker and wait for `done`. False if the worker leaves, or the time passes."""
    deadline = clock.now() + timeout
    with Feed() as feed:
        while True:
            has_worker = feed.follow(journal.run)
            journal.refresh()
            if done():
                return True
            if not has_worker or clock.now() > deadline:
                return False
            feed.wait(deadline - clock.now())
