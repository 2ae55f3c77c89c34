"""Passing a run that only waits to its session's holder, over the holder's socket.

The lock goes along as an open descriptor, so the run is never seen without a process in between.
"""

import json
import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from . import sockets
from .handoff import Handoff
from .paths import RunFolder

SEATS = 256  # macOS has about 500 terminals.
_VERSION = b"3"  # A holder greets with this. A release with another format passes it by, and keeps its workers.
_GREETING_TIMEOUT, _ANSWER_TIMEOUT, _OFFER_TIMEOUT = 10.0, 60.0, 5.0


class Offer(NamedTuple):
    """`python` is the one to start its worker with. The rest is known only to a worker that has been running."""

    handle: str
    handoff: Handoff
    python: str
    terminal: str | None = None
    pane: str = ""
    server: str = ""
    had_pi: bool = False
    models: Sequence[str] | None = None
    """Its own and then its fallbacks, by their full names."""
    can_stand: bool = False
    """It is one of so many that its pane may come after the holder has taken them all."""


def offer(run: RunFolder, what: Offer, descriptors: Sequence[int]) -> bool:
    """False if no holder has taken the run, or ever will."""
    if not (connection := sockets.connect(run.session.holder_socket)):
        return False
    with connection, suppress(ConnectionError):
        connection.settimeout(_GREETING_TIMEOUT)
        try:
            if connection.recv(1) != _VERSION:
                return False
        except TimeoutError:
            return False
        connection.settimeout(_ANSWER_TIMEOUT)
        try:
            socket.send_fds(connection, [b"\n"], descriptors)
            connection.sendall(sockets.encode(what))
            return bool(connection.recv(1))
        except TimeoutError:  # It has the lock, and may yet take the run. If not, the run reads `interrupted`.
            return True
    return False


def receive(connection: socket.socket) -> tuple[Offer, list[int]] | None:
    """None if its sender is gone. To take the run, answer with `agree`."""
    descriptors: list[int] = []
    connection.settimeout(_OFFER_TIMEOUT)
    with suppress(OSError, ValueError, TypeError), connection.makefile("rb") as stream:
        connection.sendall(_VERSION)
        descriptors = socket.recv_fds(connection, 1, 3)[1]
        what = Offer(*json.loads(stream.readline()))
        if len(descriptors) == (3 if what.terminal else 2):
            return what._replace(handoff=Handoff(*what.handoff)), descriptors
    for descriptor in descriptors:
        os.close(descriptor)
    return None


def agree(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.sendall(b"\n")
