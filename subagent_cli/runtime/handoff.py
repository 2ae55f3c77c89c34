"""Passing a run from process to process: from a command to a new worker, and from either to the session's holder.

The environment holds API keys, so it is never stored, put on a command line or shown to tmux. The worker's lock
and its listening socket come along as open descriptors: the run is never seen without a worker in between.
"""

import json
import os
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from typing import NamedTuple

from ..store import sockets
from ..store.paths import RunFolder
from ..system import clock
from ..system.processes import wake_holder

START_TIMEOUT = 30.0


class Handoff(NamedTuple):
    environment: dict[str, str]
    umask: int
    tmux_socket: str
    prefix_key: str
    awake: bool
    had_parent: bool


def send_handoff(connection: socket.socket, handoff: Handoff, lock: int, server: socket.socket) -> None:
    socket.send_fds(connection, [b"\n"], [lock, server.fileno()])
    connection.sendall(sockets.encode(handoff))
    # On macOS, descriptors in transit can be lost if their sender closes them first.
    if not clock.is_readable(connection, START_TIMEOUT):
        raise TimeoutError(f"it did not respond within {START_TIMEOUT:g}s")
    if not connection.recv(1):
        raise ConnectionError("the process ended right after it started")


def receive_handoff(launcher: socket.socket) -> tuple[Handoff, int, socket.socket] | None:
    """None if the launching command is gone."""
    launcher.setblocking(True)
    with suppress(ConnectionError), launcher.makefile("rb") as stream:
        descriptors = socket.recv_fds(launcher, 1, 2)[1]
        if (line := stream.readline()).endswith(b"\n"):
            for descriptor in descriptors:
                os.set_inheritable(descriptor, False)
            launcher.sendall(b"\n")
            return Handoff(*json.loads(line)), descriptors[0], socket.socket(fileno=descriptors[1])
    return None


def release_launcher(launcher: socket.socket) -> None:
    """Tell the launcher to stop watching. While a plan's worker looks for the holder, nobody else would restart it."""
    with launcher, suppress(OSError):
        launcher.sendall(b"\n")


def await_release(worker: socket.socket) -> None:
    """Raise if the worker dies before `release_launcher`. A timeout is no error, since the worker has the run."""
    if clock.is_readable(worker, START_TIMEOUT) and not worker.recv(1):
        raise ConnectionError("the process ended right after it started")


SEATS = 256  # macOS has about 500 terminals.
_VERSION = b"5"  # A holder greets with this. One of another version is passed by.
_FULL = b"F"
_PROMPT_GREETING, _GREETING_TIMEOUT, _ANSWER_TIMEOUT, _OFFER_TIMEOUT = 2.0, 8.0, 60.0, 5.0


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
    needs_pane: bool = True
    """False for one of so many that it gets its pane only when it starts."""
    only_guards: bool = False
    """Its worker keeps the run, and the holder is to have it started again if that is killed."""
    lost_holder: bool = False
    is_second_hand: bool = False
    """A restart sends it for a worker that may not have found this holder yet. The worker's own offer outranks it."""


StartHolder = Callable[[int], None]
"""It starts the holder of that number, unless that is there."""


def offer_to_holder(run: RunFolder, what: Offer, descriptors: Sequence[int], start: StartHolder | None = None) -> bool:
    """False if no holder has taken the run, or ever will."""
    if not (connection := _greeted(run, start)):
        return False
    with connection, suppress(ConnectionError):
        # One that does not answer has the lock, and may yet take the run. If not, the run reads `interrupted`.
        return not _send_offer(connection, what, descriptors) or bool(connection.recv(1))
    return False


def tie_to_holder(run: RunFolder, what: Offer, start: StartHolder) -> socket.socket | None:
    """A connection that ends when the holder does."""
    if connection := _greeted(run, start):
        with suppress(OSError):
            if _send_offer(connection, what, []) and connection.recv(1):
                return connection
        connection.close()
    return None


def _greeted(run: RunFolder, start: StartHolder | None) -> socket.socket | None:
    """A connection to the first holder that is not full."""
    for number in count():
        if start:
            start(number)
        if not (connection := sockets.connect(run.session.holder_socket(number))):
            break
        if (greeting := _greeting(run, connection)) == _VERSION:
            connection.settimeout(_ANSWER_TIMEOUT)
            return connection
        connection.close()
        if greeting != _FULL:
            break
    return None


def _greeting(run: RunFolder, connection: socket.socket) -> bytes:
    if not clock.is_readable(connection, _PROMPT_GREETING):
        wake_holder(run.session)
    with suppress(OSError):
        if clock.is_readable(connection, _GREETING_TIMEOUT):
            return connection.recv(1)
    return b""


def _send_offer(connection: socket.socket, what: Offer, descriptors: Sequence[int]) -> bool:
    """Whether an answer has come."""
    with suppress(TimeoutError):
        socket.send_fds(connection, [b"\n"], descriptors)
        connection.sendall(sockets.encode(what))
        return clock.is_readable(connection, _ANSWER_TIMEOUT)
    return False


def receive_offer(connection: socket.socket) -> tuple[Offer, list[int]] | None:
    """None if its sender is gone. To take the run, call `accept_offer`."""
    descriptors: list[int] = []
    connection.settimeout(_OFFER_TIMEOUT)
    with suppress(OSError, ValueError, TypeError), connection.makefile("rb") as stream:
        connection.sendall(_VERSION)
        if not clock.is_readable(connection, _OFFER_TIMEOUT):
            return None
        descriptors = socket.recv_fds(connection, 1, 3)[1]
        what = Offer(*json.loads(stream.readline()))
        if what.only_guards or len(descriptors) == (3 if what.terminal else 2):
            return what._replace(handoff=Handoff(*what.handoff)), descriptors
    for descriptor in descriptors:
        os.close(descriptor)
    return None


def pass_on(connection: socket.socket) -> None:
    """Have its sender go to the next holder."""
    with suppress(OSError):
        connection.sendall(_FULL)


def accept_offer(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.sendall(b"\n")
