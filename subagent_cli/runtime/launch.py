"""Starting a run's worker in tmux, or passing a run that only waits to its session's holder."""

import os
import socket
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from ..core.errors import RunError, SubagentError, UnknownRunError
from ..store import locks, sockets
from ..store.bell import ring
from ..store.files import remove, storing
from ..store.journal import Journal
from ..store.parents import has_parent
from ..store.paths import RunFolder
from ..store.settings import load_settings
from ..system import tmux
from ..system.caller import Caller
from . import head_start
from .handoff import Handoff, Offer, offer_to_holder
from .new_worker import NewWorker, worker_command

WAITING_PIPE = 4
_STARTS = 3  # A worker may be killed while it loads, before anything guards it.
# Opened for writing too, a named pipe does not block; and with that end closed, it ends when the holder's does.
_OPEN = f'test -p "$0" && exec 3<>"$0" {WAITING_PIPE}<"$0" 3>&- && '
_WAIT = f'read -r line <&{WAITING_PIPE} && exec "$@" {WAITING_PIPE}<&-'


@contextmanager
def worker_lock(run: RunFolder) -> Iterator[int]:
    """Stand in for the worker until it has started, so that the run does not read `interrupted` meanwhile."""
    with storing(run.path):
        lock = locks.acquire(run.worker_lock, timeout=5)
    if lock is None:
        raise RunError(f"{run.handle} is already running")
    try:
        yield lock
    finally:
        os.close(lock)


def launch(
    caller: Caller, run: RunFolder, lock: int, *, awake: bool = False, umask: int | None = None, needs_pane: bool = True
) -> None:
    """Return once a worker or the holder has `lock`. Unless `awake`, Pi starts only if there is work."""
    state = Journal(run).refresh()
    umask = read_umask(run) if umask is None else umask
    handoff = Handoff(dict(caller.env), umask, "", "", awake, has_parent(run.session))
    # An open turn may only need closing from the transcript, which takes a worker and no slot.
    only_waits = not (state.has_slot or state.turn or (awake and state.takes_visitors))
    if only_waits:
        head_start.give_up(caller)
    with storing(run.path):
        server = sockets.listen(run.worker_socket)
    try:
        waiting = Offer(run.handle, handoff, sys.executable, needs_pane=needs_pane)
        if not (only_waits and offer_to_holder(run, waiting, [lock, server.fileno()])):
            _start_worker(caller, run, state.name or state.task, handoff, lock, server)
    except OSError as error:
        remove(run.worker_socket)
        raise RunError(f"{run.handle} did not start: {error}\nRun `subagent doctor` to find out why.") from error
    finally:
        server.close()
        ring(run)


def waiting_command(python: str, run: RunFolder, *, has_pipe: bool) -> list[str]:
    """A shell, which costs a fiftieth of a worker's memory, and becomes the worker at a line from the holder.

    It reads `WAITING_PIPE` if it inherits that. One that tmux starts inherits none, and opens the run's pipe.
    """
    return ["/bin/sh", "-c", _WAIT if has_pipe else _OPEN + _WAIT, run.pane_pipe, *worker_command(python, run)]


def _start_worker(
    caller: Caller, run: RunFolder, title: str, handoff: Handoff, lock: int, server: socket.socket
) -> None:
    for _ in range(_STARTS - 1):
        with suppress(ConnectionError):
            return _start_once(caller, run, title, handoff, lock, server)
        if _was_ended(run):
            return None
    return _start_once(caller, run, title, handoff, lock, server)


def _was_ended(run: RunFolder) -> bool:
    """`stop` and `rm` kill a worker that is slow to leave, and no other is to take its place."""
    try:
        return Journal(run).refresh().must_leave
    except UnknownRunError:
        return True


def _start_once(caller: Caller, run: RunFolder, title: str, handoff: Handoff, lock: int, server: socket.socket) -> None:
    early = head_start.take(run)
    with closing(early or NewWorker(caller, run, title)) as worker:
        worker.hand_over(handoff, lock, server, is_planned=bool(load_settings(run).plan))
    if early:
        with suppress(SubagentError):  # The run has started, whatever its window is called.
            tmux.rename_window(caller, early.pane.socket, early.pane.id, title)


def read_umask(run: RunFolder) -> int:
    """Read from a new file, since `os.umask` can only be read by changing it under other threads."""
    probe = f"{run.path}/umask"
    with storing(run.path):
        remove(probe)
        os.close(os.open(probe, os.O_CREAT | os.O_EXCL, 0o777))
        mode = os.stat(probe).st_mode
        os.unlink(probe)
    return ~mode & 0o777
