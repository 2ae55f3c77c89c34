"""A relay on loopback between ssh and sshd, which can be cut."""

import select
import socket
import threading
from collections.abc import Callable
from contextlib import suppress


class Link:
    """It carries one connection at a time, and asks `is_due` before it passes anything on, and while nothing comes."""

    def __init__(self, target: int, is_due: Callable[[], bool]) -> None:
        self._target, self._is_due = target, is_due
        self._server = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._server.getsockname()[1]
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        while True:
            client, _ = self._server.accept()
            with suppress(ConnectionError), client, socket.create_connection(("127.0.0.1", self._target)) as server:
                self._relay({client: server, server: client})

    def _relay(self, other_end: dict[socket.socket, socket.socket]) -> None:
        while True:
            arrived = {end: end.recv(65536) for end in select.select(list(other_end), [], [], 0.1)[0]}
            if not all(arrived.values()) or self._is_due():
                return
            for end, data in arrived.items():
                other_end[end].sendall(data)
