"""What a launching command passes to the new worker, over a socket of its own.

The environment holds API keys, so it is never stored, put on a command line or shown to tmux. The worker's lock
and its listening socket come along as open descriptors: the run is never seen without a worker in between.
"""

import json
import os
import socket
from typing import NamedTuple

from . import sockets
from .paths import RunFolder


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
    if not connection.recv(1):
        raise ConnectionError("the process ended right after it started")


def receive_handoff(run: RunFolder) -> tuple[Handoff, int, socket.socket] | None:
    """None if the launching command is gone."""
    if (connection := sockets.connect(run.launch_socket)) is None:
        return None
    connection.setblocking(True)
    with connection, connection.makefile("rb") as stream:
        descriptors = socket.recv_fds(connection, 1, 2)[1]
        line = stream.readline()
        if not line.endswith(b"\n"):
            return None
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        connection.sendall(b"\n")
    return Handoff(*json.loads(line)), descriptors[0], socket.socket(fileno=descriptors[1])
