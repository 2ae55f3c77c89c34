"""Waking, aborting, stopping, resuming and removing a run.

Each holds the run's control lock, and only its holder starts a worker. So a holder that finds no worker has the
run to itself, and does the worker's part.
"""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from . import tmux
from .config import load_config
from .core import events as ev
from .core.errors import RunError, StorageError, SubagentError, UnknownRunError
from .core.state import phase
from .feed import Feed
from .launch import launch, worker_lock
from .message import Content
from .options import find_pi
from .pi.leftovers import end_leftovers, end_worker
from .pi.recorder import Recorder
from .sending import needs_resume
from .store import files, sockets
from .store.bell import ring
from .store.files import make_folder, storing
from .store.journal import Journal
from .store.locks import is_held
from .store.paths import RunFolder
from .store.settings import NewerFormatError, Settings, load_settings, save_settings

_LEAVE_TIMEOUT = 2.5
_ABORT_TIMEOUT = 10.0
_A_DAY = 86400.0
_TRY_AGAIN = "Your last turn was cut short ({error}). Carry on with the task from where you left off."


class _BusyError(Exception):
    """Another command kept the control lock."""


@contextmanager
def _controlling(run: RunFolder, timeout: float = -1) -> Iterator[None]:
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


def wake(run: RunFolder, *, visit: bool = False) -> None:
    """Give an idle run a worker. For a `visit`, also bring up its Pi."""
    with _controlling(run):
        journal = Journal(run)
        state, has_worker = journal.snapshot()
        if (current := phase(state, has_worker=has_worker)) in ("stopped", "interrupted", "failed"):
            raise needs_resume(run.handle, state, current)
        if not has_worker:
            _relaunch(journal, load_settings(run), [], awake=visit)
        elif visit:
            sockets.poke(run, {"type": "visit"})


def revive(run: RunFolder) -> None:
    """Bring a run back for its returning parent. An idle one comes back asleep, with a worker if it is recent."""
    with _controlling(run):
        journal = Journal(run)
        state, has_worker = journal.snapshot()
        if state.stopped or (has_worker and not state.dismissed):
            return
        if has_worker or state.unfinished or time.time() < state.active_at + _A_DAY:
            _take_over(journal)
            _relaunch(journal, load_settings(run), [], awake=False)


def abort(run: RunFolder, by: str | None) -> int:
    """End the open turn and cancel the messages that wait. Returns how many were cancelled."""
    with _controlling(run):
        journal = Journal(run)
        with journal.locked() as state:
            if not state.unfinished:
                return 0
            start = journal.offset
            journal.append(ev.Aborting("aborted", "`subagent abort` was run", by))
        if not _await(journal, lambda: not journal.state.ending, _ABORT_TIMEOUT):
            _take_over(journal)
        return sum(len(event.ids) for event, *_ in journal.records(start) if isinstance(event, ev.Cancelled))


def stop(run: RunFolder, by: str | None) -> None:
    try:
        with _controlling(run, _LEAVE_TIMEOUT + 1):
            _stop(Journal(run), by)
    except _BusyError:
        # That command is stuck, say on a suspended tmux. A worker that it starts later leaves at once.
        Journal(run).append(ev.Stopped(by))
        end_worker(run)
        end_leftovers(run)


def resume(run: RunFolder, change: Callable[[Settings], Settings]) -> None:
    """Carry on, with the settings as `change` leaves them."""
    with _controlling(run):
        stored, journal = load_settings(run), Journal(run)
        settings = change(stored)
        state, has_worker = journal.snapshot()
        retry = not state.unfinished and state.outcome == "error"
        if has_worker and settings == stored and not (retry or state.stopped or state.dismissed):
            return
        tmux.require()
        # A new worker takes this command's environment, which may hold the key that was missing.
        if has_worker and not state.stopped:
            journal.append(ev.Dismissed("it is being restarted"))
        _take_over(journal)
        state = journal.refresh()
        events: list[ev.Event] = []
        if settings != stored:
            events.append(ev.Remodelled())
        if not state.unfinished and state.outcome == "error":
            events.append(Content(_TRY_AGAIN.format(error=state.turn_error)).accepted("prompt"))
        _relaunch(journal, settings, events, awake=True)


def remove(run: RunFolder, by: str | None, *, force: bool) -> None:
    with _controlling(run):
        try:
            load_settings(run)
            journal = Journal(run)
            with journal.locked() as state:
                if state.unfinished and not force:
                    raise RunError(
                        f"{run.handle} has unfinished work; let it finish, or run `subagent rm --force {run.handle}`"
                    )
                journal.append(ev.Stopped(by))
            _stop(journal, by)
        except StorageError as error:
            if not force or isinstance(error, NewerFormatError):
                raise
            end_worker(run)
            end_leftovers(run)
        delete(run)


def delete(run: RunFolder) -> None:
    """The folder is first moved aside, so that nobody finds half of a run."""
    doomed = f"{run.session.path}/.old-{run.handle}"
    with suppress(FileNotFoundError):
        os.rename(run.path, doomed)
    for path in (run.link, run.control_lock):
        files.remove(path)
    shutil.rmtree(doomed, ignore_errors=True)


def _stop(journal: Journal, by: str | None) -> None:
    try:
        with journal.locked() as state:
            if not state.stopped:
                journal.append(ev.Stopped(by))
    except StorageError:
        # On a full disk or a damaged journal, the child must at least stop spending.
        end_worker(journal.run)
        end_leftovers(journal.run)
        raise
    _take_over(journal)
    if socket := journal.state.tmux_socket:
        with suppress(SubagentError):
            tmux.end_session(socket, journal.run.tmux_session)


def _take_over(journal: Journal) -> None:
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


def _relaunch(journal: Journal, settings: Settings, events: list[ev.Event], *, awake: bool) -> None:
    run = journal.run
    if not os.access(settings.pi, os.X_OK):
        settings = settings._replace(pi=find_pi(load_config().pi))
    with worker_lock(run) as lock:
        if settings != load_settings(run):
            with storing(run.settings):
                save_settings(run, settings)
        journal.append(ev.Resumed(), *events)
        launch(run, lock, awake=awake)
