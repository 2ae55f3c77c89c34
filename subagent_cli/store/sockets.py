"""Unix sockets at paths of any length, carrying one JSON object a line."""

import json
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from .bell import ring
from .files import remove
from .paths import RunFolder

_LONGEST_PATH = 100  # macOS takes 103 bytes, Linux 107.


@contextmanager
def _short(path: str) -> Iterator[str]:
    """A way to the same place that fits a socket address. Changing folder instead would not be safe in threads."""
    if len(os.fsencode(path)) <= _LONGEST_PATH:
        yield path
        return
    link = f"/tmp/subagent-{os.urandom(8).hex()}"
    os.symlink(os.path.dirname(path), link)
    try:
        yield f"{link}/{os.path.basename(path)}"
    finally:
        os.unlink(link)


def listen(path: str) -> socket.socket:
    remove(path)
    server = socket.socket(socket.AF_UNIX)
    with _short(path) as address:
        server.bind(address)
    os.chmod(path, 0o600)
    server.listen(socket.SOMAXCONN)
    return server


def connect(path: str) -> socket.socket | None:
    """A connection that never blocks, or None if nobody listens."""
    client = socket.socket(socket.AF_UNIX)
    client.setblocking(False)
    try:
        with _short(path) as address:
            client.connect(address)
    except OSError:
        client.close()
        return None
    return client


def poke(run: RunFolder, request: dict[str, Any] | None = None) -> None:
    """Have the run's worker look at its journal, or if it has none, the watchers."""
    if client := connect(run.worker_socket):
        with client, suppress(OSError):
            client.send(encode(request or {"type": "poke"}))
    else:
        ring(run)


def encode(message: object) -> bytes:
    return json.dumps(message).encode() + b"\n"


class Lines:
    """Splits a stream on LF alone: JSON text may hold U+2028 and U+2029. What is no JSON object is passed over."""

    def __init__(self) -> None:
        self._rest = bytearray()

    def feed(self, data: bytes) -> list[dict[str, Any]]:
        self._rest += data
        if b"\n" not in data:
            return []
        *lines, self._rest = self._rest.split(b"\n")
        values = []
        for line in lines:
            with suppress(ValueError, RecursionError):
                values.append(json.loads(line))
        return [value for value in values if isinstance(value, dict)]
