"""Starting a run's worker in tmux, or passing a run that only waits to its session's holder."""

import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..core.errors import RunError
from ..store import locks, sockets
from ..store.bell import ring
from ..store.files import remove, storing
from ..store.journal import Journal
from ..store.parents import has_parent
from ..store.paths import RunFolder
from ..system import clock, tmux
from ..system.caller import Caller
from ..system.processes import WORKER_MODULE, has_ended
from .handoff import START_TIMEOUT, Handoff, Offer, offer_to_holder, send_handoff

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


def worker_command(python: str, run: RunFolder) -> list[str]:
    """-E and -P keep a stale PYTHONHOME, or a json.py in the folder, away from the worker."""
    return [python, "-E", "-P", "-m", WORKER_MODULE, run.path]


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
    return _start_once(caller, run, title, handoff, lock, server)


def _start_once(caller: Caller, run: RunFolder, title: str, handoff: Handoff, lock: int, server: socket.socket) -> None:
    with storing(run.path):
        door = sockets.listen(run.launch_socket)
    try:
        pane = tmux.start_pane(caller, run.tmux_session, title, worker_command(sys.executable, run))
        with _greet(door, pane.pid) as connection:
            handoff = handoff._replace(tmux_socket=pane.socket, prefix_key=pane.prefix_key)
            send_handoff(connection, handoff, lock, server)
    finally:
        door.close()
        remove(run.launch_socket)


def _greet(door: socket.socket, pid: int) -> socket.socket:
    """tmux reports success even if the command in the pane dies at once, and now and then leaves it a zombie."""
    door.settimeout(0.5)
    deadline = clock.now() + START_TIMEOUT
    while clock.now() < deadline:
        with suppress(TimeoutError):
            connection = door.accept()[0]
            connection.settimeout(START_TIMEOUT)
            return connection
        if has_ended(pid):
            raise ConnectionError("it ended at once")
    raise TimeoutError(f"it did not respond within {START_TIMEOUT:g}s")


def read_umask(run: RunFolder) -> int:
    """Read from a new file, since `os.umask` can only be read by changing it under other threads."""
    probe = f"{run.path}/umask"
    with storing(run.path):
        remove(probe)
        os.close(os.open(probe, os.O_CREAT | os.O_EXCL, 0o777))
        mode = os.stat(probe).st_mode
        os.unlink(probe)
    return ~mode & 0o777
