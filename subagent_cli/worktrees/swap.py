"""Exchanging two files' names in one step, which Python's library cannot do."""

import ctypes
import os

_LIBC = ctypes.CDLL(None)
_HERE, _EXCHANGE = -100, 2


def swap(one: str, other: str) -> bool:
    """False, with nothing changed, where one is missing or the disk cannot, as with NFS."""
    first, second = os.fsencode(one), os.fsencode(other)
    if hasattr(_LIBC, "renamex_np"):  # macOS
        return not _LIBC.renamex_np(first, second, _EXCHANGE)
    return hasattr(_LIBC, "renameat2") and not _LIBC.renameat2(_HERE, first, _HERE, second, _EXCHANGE)
