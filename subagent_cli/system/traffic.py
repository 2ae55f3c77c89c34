"""How much some processes have moved over TCP. A slow transfer may use no CPU, and write nothing for minutes."""

import os
import socket
import struct
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ..store.files import entries

# Linux's sock_diag(7), and `tcpi_bytes_acked` and `tcpi_bytes_received` in its `tcp_info`.
_SOCK_DIAG, _BY_FAMILY, _DUMP, _ESTABLISHED, _INFO = 4, 20, 0x301, 1 << 1, 2
_HEADER, _INODE_AT, _ATTRIBUTES_AT, _COUNTS_AT = struct.Struct("=IHHII"), 84, 88, 120


def transferred(pids: Iterable[int]) -> dict[int, int] | None:
    """The bytes of each of their open connections, by its inode. None where the system does not tell."""
    if sys.platform != "linux":
        return None
    if not (inodes := {inode for pid in pids for inode in _sockets_of(pid)}):
        return {}
    try:
        every = [each for family in (socket.AF_INET, socket.AF_INET6) for each in _connections(family)]
    except OSError:
        return None
    return {inode: count for inode, count in every if inode in inodes}


def _sockets_of(pid: int) -> Iterator[int]:
    with suppress(OSError):
        for name in entries(f"/proc/{pid}/fd"):
            with suppress(OSError):
                if (target := os.readlink(f"/proc/{pid}/fd/{name}")).startswith("socket:["):
                    yield int(target[8:-1])


def _connections(family: int) -> Iterator[tuple[int, int]]:
    request = struct.pack("=BBBxI48x", family, socket.IPPROTO_TCP, 1 << (_INFO - 1), _ESTABLISHED)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _SOCK_DIAG) as kernel:
        kernel.send(_HEADER.pack(_HEADER.size + len(request), _BY_FAMILY, _DUMP, 1, 0) + request)
        while data := kernel.recv(1 << 16):
            while data:
                length, kind, *_ = _HEADER.unpack_from(data)
                if kind != _BY_FAMILY:  # The end, or an error.
                    return
                yield struct.unpack_from("=I", data, _INODE_AT)[0], _bytes_in(data[_ATTRIBUTES_AT:length])
                data = data[(length + 3) & ~3 :]


def _bytes_in(attributes: bytes) -> int:
    while attributes:
        length, kind = struct.unpack_from("=HH", attributes)
        if kind == _INFO and length >= 4 + _COUNTS_AT + 16:
            return int(sum(struct.unpack_from("=QQ", attributes, 4 + _COUNTS_AT)))
        attributes = attributes[(length + 3) & ~3 :]
    return 0
