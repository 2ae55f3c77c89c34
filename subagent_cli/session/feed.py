"""Being woken by workers. A connection carries a line at each change, and ends when its worker does."""

import selectors
import socket
from contextlib import suppress
from typing import Any, Self

from ..store import sockets
from ..store.locks import is_held
from ..store.paths import RunFolder

_SLOW_TIMER = 2.0
_RUNS_A_SECOND = 500  # With more runs, a look at them all comes less often.
_CONNECT_RETRY = 0.01


class Feed:
    """With `text`, workers also pass on their model's words as they stream."""

    def __init__(self, *, text: bool = False) -> None:
        self._request = sockets.encode({"type": "follow", "text": text})
        self._selector = selectors.DefaultSelector()
        self._connections: dict[str, socket.socket] = {}
        self._unreachable: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for handle in list(self._connections):
            self.drop(handle)
        self._selector.close()

    def add(self, name: str, descriptor: int) -> None:
        """Also wake when this can be read, with `name` among the news."""
        self._selector.register(descriptor, selectors.EVENT_READ, (name, None))

    def discard(self, descriptor: int) -> None:
        self._selector.unregister(descriptor)

    def follow(self, run: RunFolder) -> bool:
        """Listen to the run's worker; False if it has none. Call this before reading the journal, to miss nothing."""
        if not is_held(run.worker_lock):
            return False
        if run.handle not in self._connections:
            if connection := sockets.connect(run.worker_socket):
                with suppress(OSError):
                    connection.send(self._request)
                self._connections[run.handle] = connection
                self._selector.register(connection, selectors.EVENT_READ, (run.handle, sockets.Lines()))
            else:
                self._unreachable.add(run.handle)  # Its lock is taken a moment before its socket exists.
        return True

    def follows(self, handle: str) -> bool:
        return handle in self._connections

    def expect(self, run: RunFolder) -> bool:
        """Like `follow`, but also true while a command may be replacing the worker."""
        if self.follow(run):
            return True
        if is_held(run.control_lock):
            self._unreachable.add(run.handle)
            return True
        return self.follow(run)

    def retry(self, run: RunFolder) -> None:
        """The run is among the next news, since it is about to get a worker."""
        self._unreachable.add(run.handle)

    def drop(self, handle: str) -> None:
        if connection := self._connections.pop(handle, None):
            self._selector.unregister(connection)
            connection.close()

    def fileno(self) -> int:
        """It can be read when there is news."""
        return self._selector.fileno()

    def patience(self, timeout: float | None = None) -> float:
        """How long a waiter may sleep without news."""
        longest = _CONNECT_RETRY if self._unreachable else max(_SLOW_TIMER, len(self._connections) / _RUNS_A_SECOND)
        return longest if timeout is None else max(0.0, min(timeout, longest))

    def block(self, seconds: float) -> None:
        """Until there is news, which is left for `wait`."""
        self._selector.select(seconds)

    def wait(self, timeout: float | None = None) -> dict[str, list[Any]]:
        """Block until there is news or some time has passed. Returns the handles with news, and what each said."""
        seconds = self.patience(timeout)
        news: dict[str, list[Any]] = {handle: [] for handle in self._unreachable}
        self._unreachable.clear()
        for key, _ in self._selector.select(seconds):
            handle, lines = key.data
            if lines is None:
                news[handle] = []
                continue
            try:
                data = self._connections[handle].recv(1 << 16)
            except OSError:
                data = b""
            news[handle] = lines.feed(data)
            if not data:
                self.drop(handle)
        return news
