"""Waiting for sockets, signals and deadlines. asyncio would double the memory of an idle worker."""

import os
import selectors
import signal
import socket
import time
from collections.abc import Callable
from typing import Any

from ..store import sockets
from . import clock

_BACKLOG_LIMIT = 1 << 20


class Loop:
    def __init__(self, *, has_terminal: bool = True) -> None:
        # On macOS, only select() can watch a process's own terminal. It cannot go past descriptor 1023.
        needs_select = has_terminal and os.uname().sysname == "Darwin"
        self._selector = selectors.SelectSelector() if needs_select else selectors.DefaultSelector()
        self._deadline = float("inf")
        self._alarms, alarm = os.pipe()
        os.set_blocking(alarm, False)
        signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
        self.watch(self._alarms, lambda: os.read(self._alarms, 4096))

    def watch(self, descriptor: int, action: Callable[[], object], *, writing: bool = False) -> None:
        self.ignore(descriptor)
        events = selectors.EVENT_READ | selectors.EVENT_WRITE if writing else selectors.EVENT_READ
        self._selector.register(descriptor, events, action)

    def ignore(self, descriptor: int) -> None:
        if descriptor in self._selector.get_map():
            self._selector.unregister(descriptor)

    def wake_at(self, moment: float) -> None:
        """Have the next `wait` end at this moment of the wall clock."""
        if moment != float("inf"):
            self.passed(clock.now() + moment - time.time())

    def passed(self, deadline: float) -> bool:
        """Whether a moment on the `clock` has come. If not, the next `wait` ends then."""
        if clock.now() >= deadline:
            return True
        self._deadline = min(self._deadline, deadline)
        return False

    def wait(self, longest: float) -> None:
        timeout = max(0.0, min(longest, self._deadline - clock.now()))
        self._deadline = float("inf")
        for key, _ in self._selector.select(timeout):
            if self._selector.get_map().get(key.fd) is key:
                key.data()


class Peer:
    """A connection to the worker: the bridge, a waiter, or a command that came to wake it. It never blocks."""

    def __init__(
        self, loop: Loop, connection: socket.socket, on_message: Callable[["Peer", dict[str, Any]], None]
    ) -> None:
        self.closed = False
        self._loop, self._connection, self._on_message = loop, connection, on_message
        self._lines, self._unsent, self._writing = sockets.Lines(), bytearray(), False
        connection.setblocking(False)
        loop.watch(connection.fileno(), self.serve)

    def send(self, message: dict[str, Any]) -> None:
        self._unsent += sockets.encode(message)
        self._flush()

    def offer(self, message: dict[str, Any]) -> None:
        """Send, unless the peer has stopped reading."""
        if len(self._unsent) < _BACKLOG_LIMIT:
            self.send(message)

    def serve(self) -> None:
        self._flush()
        if self.closed:
            return
        try:
            data = self._connection.recv(1 << 16)
            messages = self._lines.feed(data)
        except BlockingIOError:
            return
        except OSError:
            data, messages = b"", []
        for message in messages:
            if not self.closed:
                self._on_message(self, message)
        if not data:
            self.close()

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            self._loop.ignore(self._connection.fileno())
            self._connection.close()

    def _flush(self) -> None:
        if self.closed or not self._unsent:
            return
        try:
            del self._unsent[: self._connection.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._unsent.clear()  # What the peer wrote before it left is still to be read.
        if self._writing != bool(self._unsent):
            self._writing = bool(self._unsent)
            self._loop.watch(self._connection.fileno(), self.serve, writing=self._writing)
