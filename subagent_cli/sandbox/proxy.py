"""The one way out of a sandbox's network: an HTTP proxy, which runs in threads of the process that started it.

The first program in a sandbox listens on its loopback, hands that socket out to here, and then becomes the command.
"""

import re
import socket
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from ..store import sockets
from ..store.files import remove
from .environment import PROXY_PORT
from .hosts import address_of, allows, is_public, split_host

SOCKET = "/run/subagent-proxy"
LAUNCHER = f"""import _signal, _socket, os, sys
listener, out = _socket.socket(), _socket.socket(_socket.AF_UNIX)
listener.bind(("127.0.0.1", {PROXY_PORT}))
listener.listen(128)
out.connect("{SOCKET}")
rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, listener.fileno().to_bytes(4, sys.byteorder))
out.sendmsg([sys.argv[1].encode()], [rights])
for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
    _signal.signal(number, _signal.SIG_DFL)
os.execvp(sys.argv[2], sys.argv[2:])
"""
_REQUEST = re.compile(rb"(?:CONNECT ([!-~]+)|([A-Z]+) http://([^\s/?#]+)([!-~]*)) (HTTP/1\.[01])\r\n")
_HOP_BY_HOP = re.compile(rb"(?i)(proxy-[\w-]+|connection|keep-alive|host):")
_FORBIDDEN = "403 Refused by the sandbox"
_LONGEST_HEAD, _MOST_AT_ONCE, _PATIENCE = 1 << 16, 256, 30.0


class _Refusal(Exception):
    def __init__(self, status: str, text: str) -> None:
        self.status, self.text = status, text


class Proxy:
    def __init__(self, path: str, rules: Sequence[str]) -> None:
        self.path, self._rules = path, rules
        self._refusals: deque[str] = deque(maxlen=20)
        self._room = threading.Semaphore(_MOST_AT_ONCE)
        self._listeners: dict[bool, socket.socket] = {}
        remove(path)
        self._door = sockets.listen(path)
        _beside(self._take_listeners)

    def refusals(self) -> list[str]:
        """The proxy's refusals since it was last asked."""
        return list(dict.fromkeys(self._refusals.popleft() for _ in range(len(self._refusals))))

    def close(self) -> None:
        remove(self.path)
        for each in (self._door, *self._listeners.values()):
            _shut(each)

    def _take_listeners(self) -> None:
        """There is one sandbox for tools and one for a command, so each takes the place of the last of its kind."""
        while connection := _accepted(self._door):
            with connection, suppress(OSError, ValueError):
                connection.settimeout(_PATIENCE)
                kind, [descriptor], _, _ = socket.recv_fds(connection, 16, 1)
                if old := self._listeners.get(kind == b"tools"):
                    _shut(old)
                self._listeners[kind == b"tools"] = listener = socket.socket(fileno=descriptor)
                _beside(self._listen, listener)

    def _listen(self, listener: socket.socket) -> None:
        while connection := _accepted(listener):
            self._room.acquire()
            _beside(self._serve, connection)

    def _serve(self, client: socket.socket) -> None:
        try:
            with client, suppress(OSError):
                try:
                    self._forward(client)
                except _Refusal as refusal:
                    if refusal.status == _FORBIDDEN:
                        self._refusals.append(refusal.text)
                    _answer(client, refusal.status, refusal.text)
        finally:
            self._room.release()

    def _forward(self, client: socket.socket) -> None:
        client.settimeout(_PATIENCE)
        data = b""
        while b"\r\n\r\n" not in data and len(data) < _LONGEST_HEAD and (more := client.recv(_LONGEST_HEAD)):
            data += more
        head, _, rest = data.partition(b"\r\n\r\n")
        request = _REQUEST.match(data)
        target = request and split_host((request[1] or request[3]).decode(errors="replace"))
        if not (request and target) or target[0].startswith("*"):
            raise _Refusal("400 Bad Request", "this is the sandbox's proxy, for HTTP and CONNECT")
        try:
            server = self._connect(target[0], target[1] or (443 if request[1] else 80))
        except OSError as error:
            raise _Refusal("502 Bad Gateway", f"{target[0]} is allowed, but cannot be reached: {error}") from None
        with server:
            if request[1]:
                client.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
            else:
                first = b"%s /%s %s" % (request[2], request[4].removeprefix(b"/"), request[5])
                kept = [line for line in head.split(b"\r\n")[1:] if not _HOP_BY_HOP.match(line)]
                server.sendall(b"\r\n".join([first, b"Host: " + request[3], *kept, b"Connection: close", b"", b""]))
            server.sendall(rest)
            for each in (client, server):
                each.settimeout(None)
            sending = _beside(_pour, client, server)
            _pour(server, client)
            _shut(client, closing=False)
            sending.join()

    def _connect(self, host: str, port: int) -> socket.socket:
        """A name that is refused is not even looked up. One that is allowed is looked up once."""
        if not allows(self._rules, host, port):
            raise _Refusal(_FORBIDDEN, f"the sandbox refused the host {host}; `--allow-host {host}` would allow it")
        found = [str(each[4][0]) for each in socket.getaddrinfo(host.encode(), port, type=socket.SOCK_STREAM)]
        usable = [each for each in found if allows(self._rules, each, port) or _is_elsewhere(each)]
        if not usable:
            raise _Refusal(
                _FORBIDDEN,
                f"the sandbox refused the host {host}, which is this machine or a private address; "
                f"`--allow-host {found[0]}` would allow it",
            )
        for address in usable[:-1]:
            with suppress(OSError):
                return socket.create_connection((address, port), _PATIENCE)
        return socket.create_connection((usable[-1], port), _PATIENCE)


def _is_elsewhere(text: str) -> bool:
    """A public address may still be this machine's own, and then the way to it starts from itself. Nothing is sent."""
    if not ((address := address_of(text)) and is_public(address)):
        return False
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    with suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect((text, 9))
        return address_of(probe.getsockname()[0]) != address
    return True


def _beside(work: Callable[..., None], *arguments: Any) -> threading.Thread:
    (thread := threading.Thread(target=work, args=arguments, daemon=True)).start()
    return thread


def _accepted(listener: socket.socket) -> socket.socket | None:
    with suppress(OSError):
        return listener.accept()[0]
    return None


def _shut(connection: socket.socket, *, closing: bool = True) -> None:
    """This also wakes a thread that waits on it."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    if closing:
        connection.close()


def _pour(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def _answer(client: socket.socket, status: str, text: str) -> None:
    body = f"{text}\n".encode()
    client.sendall(f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode() + body)
