"""Aborting and stopping a run, and the control lock.

Whatever ends, wakes, resumes or removes a run holds that lock, and only its holder starts a worker. So a holder that
finds no worker has the run to itself, and does the worker's part.
"""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from . import tmux
from .core import events as ev
from .core.errors import StorageError, SubagentError, UnknownRunError
from .family import descendants
from .feed import Feed
from .pi.leftovers import end_leftovers, end_worker
from .pi.recorder import Recorder
from .store import files
from .store.bell import ring
from .store.files import make_folder, storing
from .store.journal import Journal
from .store.locks import is_held
from .store.paths import RunFolder
from .store.settings import NewerFormatError, load_settings, readable

_LEAVE_TIMEOUT = 2.5
_ABORT_TIMEOUT = 10.0


class _BusyError(Exception):
    """Another command kept the control lock."""


@contextmanager
def controlling(run: RunFolder, timeout: float = -1) -> Iterator[None]:
    lock = FileLock(run.control_lock, mode=0o600)
    with storing(run.control_lock):
        make_folder(os.path.dirname(run.control_lock))
        try:
            lock.acquire(timeout, poll_interval=0.01)
        except Timeout:
            raise _BusyError from None
    try:
        if not os.path.isdir(run.path):
            raise UnknownRunError(f"{run.handle} was removed")
        yield
    finally:
        lock.release()
        ring(run)


def abort(run: RunFolder, by: str | None) -> int:
    """End the open turn and cancel the messages that wait. Returns how many were cancelled."""
    with controlling(run):
        journal = Journal(run)
        with journal.locked() as state:
            if not state.unfinished:
                return 0
            start = journal.offset
            journal.append(ev.Aborting("aborted", "`subagent abort` was run", by))
        if not _await(journal, lambda: not journal.state.ending, _ABORT_TIMEOUT):
            take_over(journal)
        return sum(len(event.ids) for event, *_ in journal.records(start) if isinstance(event, ev.Cancelled))


def stop(run: RunFolder, by: str | None) -> None:
    """Stop it, and all that it spawned."""
    if family := descendants(run):
        mark_stopped([run, *family], by)
    with ThreadPoolExecutor() as pool:
        for outcome in [pool.submit(_stop_alone, each, by) for each in (run, *family)]:
            outcome.result()


def _stop_alone(run: RunFolder, by: str | None) -> None:
    try:
        with controlling(run, _LEAVE_TIMEOUT + 1):
            end(run, by)
    except _BusyError:
        # That command is stuck, say on a suspended tmux. A worker that it starts later leaves at once.
        load_settings(run)
        Journal(run).append(ev.Stopped(by))
        end_worker(run)
        end_leftovers(run)


def mark_stopped(runs: Sequence[RunFolder], by: str | None, *, cancel: str | None = None) -> None:
    """Journal the stop of many runs before any is ended, and of those without a slot first.

    With a reason to `cancel`, their waiting messages are cancelled, not kept.
    """
    journals = []
    for run, _ in readable(runs):
        journal = Journal(run)
        with suppress(SubagentError):  # Ending it reports this.
            journal.refresh()
            journals.append(journal)
    for journal in sorted(journals, key=lambda journal: journal.state.admitted):
        with suppress(SubagentError), journal.locked() as state:
            if cancel and state.unfinished:
                journal.append(ev.Aborting("aborted", cancel, by), ev.Stopped(by))
                continue
            if not state.stopped:
                journal.append(ev.Stopped(by))


def end(run: RunFolder, by: str | None) -> None:
    journal = Journal(run)
    try:
        load_settings(run)  # A run in a newer format is left untouched.
        with journal.locked() as state:
            if not state.stopped:
                journal.append(ev.Stopped(by))
    except NewerFormatError:
        raise
    except StorageError:
        # On a full disk or with a damaged file, the child must at least stop spending.
        end_worker(run)
        end_leftovers(run)
        raise
    take_over(journal)
    if socket := journal.state.tmux_socket:
        with suppress(SubagentError):
            tmux.end_session(socket, run.tmux_session)


def take_over(journal: Journal) -> None:
    """See the worker out, by force if need be, and finish what it left undone."""
    run = journal.run
    _await(journal, lambda: False, _LEAVE_TIMEOUT)
    if is_held(run.worker_lock):
        end_worker(run)
    recorder = Recorder(journal)
    recorder.take_over()
    recorder.conclude()
    for path in (run.worker_socket, run.launch_socket):
        files.remove(path)


def _await(journal: Journal, done: Callable[[], bool], timeout: float) -> bool:
    """Wake the worker and wait for `done`. False if the worker leaves, or the time passes."""
    deadline = time.monotonic() + timeout
    with Feed() as feed:
        while True:
            has_worker = feed.follow(journal.run)
            journal.refresh()
            if done():
                return True
            if not has_worker or time.monotonic() > deadline:
                return False
            feed.wait(deadline - time.monotonic())
