"""Ports of a run's own, and making sure that no other run's server has answered a check."""

import os
import re
import socket
import sys
import time
import zlib
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from typing import TYPE_CHECKING, NamedTuple

from ..core.calls import FailedCommand
from ..core.errors import RunError
from ..store import locks
from ..store.files import read_file
from ..store.paths import Home, RunFolder
from ..store.sockets import poke
from ..system.processes import if_still_there, kill, run_of

if TYPE_CHECKING:
    from psutil import Process

_FIRST, _RANGES, _SIZE = 20_000, 1000, 10  # No system hands these out by itself.
_LOOK_EVERY = 0.1 if sys.platform == "linux" else 1.0
_ASK_EVERY = 0.5
_IN_USE = re.compile(r"(?i)in use|EADDRINUSE|already allocated|bind")


class Lease:
    """A range of ports, until `close` or the end of this process. A name gets the same range, if that is free."""

    def __init__(self, home: Home, name: str) -> None:
        favourite = zlib.crc32(name.encode())
        for step in range(_RANGES):
            self.port = _FIRST + (favourite + step) % _RANGES * _SIZE
            if (lock := locks.acquire(home.lock(f"port-{self.port}"), timeout=0)) is None:
                continue
            if all(map(_is_free, range(self.port, self.port + _SIZE))):
                os.ftruncate(lock, 0)
                os.write(lock, name.encode())
                self._lock = lock
                return
            os.close(lock)
        raise RunError(f"no {_SIZE} ports in a row are free between {_FIRST} and {_FIRST + _RANGES * _SIZE}")

    def close(self) -> None:
        os.close(self._lock)


class Listener(NamedTuple):
    """A process of another run, or of a `land`, that listens outside its own range."""

    port: int
    owner: str
    process: "Process"


def undisturbed(
    run: RunFolder,
    check: Callable[[], Generator[float, None, FailedCommand | None]],
    is_ours: Callable[[str], bool],
    say: Callable[[str], None],
) -> Generator[float, None, FailedCommand | None]:
    """The check's failure, if any, from a try in which no other run had the port that it may use.

    A check uses the same port each time, so a result counts once no one port was another run's in every try.
    It yields how many seconds may pass before it goes on.
    """
    lookout, suspects = _Lookout(run.session.home, is_ours), None
    while True:
        accepted, seen = _accepted(), {each.port for each in lookout.look()}
        with closing(check()) as running:
            try:
                while True:
                    yield min(next(running), _LOOK_EVERY)
                    seen.update(each.port for each in lookout.look())
            except StopIteration as end:
                failure: FailedCommand | None = end.value
        could_not_listen = failure and _IN_USE.search(failure.output)
        if accepted is not None and accepted == _accepted() and not could_not_listen:
            return failure
        seen.update(each.port for each in lookout.look())
        suspects = seen if suspects is None else suspects & seen
        if not suspects:
            return failure
        while listeners := [each for each in lookout.look() if each.port in suspects]:
            say(f"waiting for port {listeners[0].port}, which {listeners[0].owner} uses")
            for each in listeners:
                _ask_to_end(run, each)
            due = time.monotonic() + _ASK_EVERY
            while (left := due - time.monotonic()) > 0:
                yield left


class _Lookout:
    def __init__(self, home: Home, is_ours: Callable[[str], bool]) -> None:
        self._home, self._is_ours = home, is_ours
        self._sockets: set[bytes] | None = None
        self._found: list[Listener] = []

    def look(self) -> list[Listener]:
        """To find a socket's process is costly, so on Linux that is done only when the sockets have changed."""
        before, self._sockets = self._sockets, _listening_sockets()
        if self._sockets is None or self._sockets != before:
            listening = _listening() if self._sockets != set() else []
            self._found = [*filter(None, (self._foreign(port, process) for port, process in listening))]
        return self._found

    def _foreign(self, port: int, process: "Process") -> Listener | None:
        home, owner = self._home, run_of(process)
        if not owner or not (home.find(owner) or os.path.isdir(f"{home.trials}/{owner}")) or self._is_ours(owner):
            return None
        with suppress(FileNotFoundError):
            if read_file(home.lock(f"port-{port - port % _SIZE}")).decode() == owner:
                return None
        return Listener(port, owner, process)


def _ask_to_end(run: RunFolder, listener: Listener) -> None:
    """A worker ends the server once its child has no more use for it. One that was killed has left it behind."""
    home = run.session.home
    other = home.find(listener.owner)
    if not locks.is_held(other.worker_lock if other else home.lock(listener.owner)):
        kill([listener.process])
    elif other:
        poke(other, {"type": "free_port", "pid": listener.process.pid, "for": run.handle})


def _is_free(port: int) -> bool:
    with socket.socket() as probe, suppress(OSError):
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, sys.platform == "linux")
        probe.bind(("", port))
        return True
    return False


def _listening() -> list[tuple[int, "Process"]]:
    import psutil

    found = []
    if sys.platform == "linux":  # Elsewhere, only root may ask for all at once.
        for each in psutil.net_connections("tcp"):
            with if_still_there():
                if each.status == psutil.CONN_LISTEN and each.pid and each.laddr:
                    found.append((each.laddr.port, psutil.Process(each.pid)))
        return found
    for process in psutil.process_iter():
        with if_still_there():
            own = (each for each in process.net_connections("tcp") if each.status == psutil.CONN_LISTEN)
            found += [(each.laddr.port, process) for each in own]
    return found


def _listening_sockets() -> set[bytes] | None:
    """Their inodes, where the system lists them."""
    if not os.path.exists("/proc/net/tcp"):
        return None
    tables = b"".join(read_file(path) for path in ("/proc/net/tcp", "/proc/net/tcp6") if os.path.exists(path))
    return set(re.findall(rb" 0A \S+ \S+ \S+ +\d+ +\d+ (\d+)", tables))


def _accepted() -> bytes | None:
    """How many connections this machine has accepted. While that stays the same, no server has answered anyone."""
    with suppress(OSError, ValueError):
        names, values = (line.split() for line in read_file("/proc/net/snmp").splitlines() if line.startswith(b"Tcp:"))
        return values[names.index(b"PassiveOpens")]
    return None
