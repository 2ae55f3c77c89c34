"""Starting a run's worker in tmux."""

import os
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..core.errors import RunError
from ..store import locks, sockets
from ..store.bell import ring
from ..store.files import remove, storing
from ..store.handoff import Handoff, send_handoff
from ..store.journal import Journal
from ..store.parents import has_parent
from ..store.paths import RunFolder
from ..system import tmux
from ..system.caller import Caller
from ..system.processes import WORKER_MODULE

_START_TIMEOUT = 30.0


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


def launch(caller: Caller, run: RunFolder, lock: int, *, awake: bool = False) -> None:
    """Return once the worker holds `lock`. Unless `awake`, it starts Pi only if there is work."""
    had_parent, state = has_parent(run.session), Journal(run).refresh()
    with storing(run.path):
        server, door = sockets.listen(run.worker_socket), sockets.listen(run.launch_socket)
    try:
        # -E and -P keep a stale PYTHONHOME, or a json.py in the folder, away from the worker.
        command = [sys.executable, "-E", "-P", "-m", WORKER_MODULE, run.path]
        pane = tmux.start_pane(caller, run.tmux_session, state.name or state.task, command)
        with _greet(door, pane.pid) as connection:
            handoff = Handoff(dict(caller.env), _umask(run), pane.socket, pane.prefix_key, awake, had_parent)
            send_handoff(connection, handoff, lock, server)
    except OSError as error:
        remove(run.worker_socket)
        raise RunError(
            f"the worker of {run.handle} did not start: {error}\nRun `subagent doctor` to find out why."
        ) from error
    finally:
        server.close()
        door.close()
        ring(run)
        remove(run.launch_socket)


def _greet(door: socket.socket, pid: int) -> socket.socket:
    """tmux reports success even if the command in the pane dies at once."""
    door.settimeout(0.1)
    deadline = time.monotonic() + _START_TIMEOUT
    while time.monotonic() < deadline:
        with suppress(TimeoutError):
            connection = door.accept()[0]
            connection.settimeout(_START_TIMEOUT)
            return connection
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            raise OSError("it ended at once") from None
    raise TimeoutError(f"it did not respond within {_START_TIMEOUT:g}s")


def _umask(run: RunFolder) -> int:
    """Read from a new file, since `os.umask` can only be read by changing it under other threads."""
    probe = f"{run.path}/umask"
    remove(probe)
    os.close(os.open(probe, os.O_CREAT | os.O_EXCL, 0o777))
    mode = os.stat(probe).st_mode
    os.unlink(probe)
    return ~mode & 0o777
