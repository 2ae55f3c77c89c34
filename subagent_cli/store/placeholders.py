"""Holding the place of a file or folder that a sandbox must not make. It goes once no sandbox needs it."""

import fcntl
import os
from contextlib import suppress

from .files import open_private, read_file

_MARK = "reserved-by-subagent"


def hold(path: str, aside: str, *, is_file: bool) -> int | None:
    """Returns a descriptor that keeps it there, or None where the path is the user's own."""
    while True:
        if not os.path.lexists(path):
            _make(path, aside, is_file=is_file)
        if not _is_placeholder(path):
            return None
        with suppress(FileNotFoundError):
            fcntl.flock(descriptor := os.open(path, os.O_RDONLY), fcntl.LOCK_SH)
            if os.fstat(descriptor).st_nlink:
                _note(aside, path)
                return descriptor
            os.close(descriptor)  # Another sandbox has just let go of it.


def clear(aside: str) -> None:
    """Remove those that were noted there, and that nobody holds."""
    with suppress(OSError):
        for entry in sorted(set(os.fsdecode(read_file(f"{aside}/placeholders")).split("\0")[:-1]), reverse=True):
            with suppress(OSError):
                _remove(entry.rstrip("/"), is_parent=entry.endswith("/"))


def _make(path: str, aside: str, *, is_file: bool) -> None:
    parent = path
    while not os.path.lexists(parent := os.path.dirname(parent)):
        _note(aside, f"{parent}/")
    with suppress(FileExistsError):
        os.makedirs(os.path.dirname(path) if is_file else f"{path}/{_MARK}", exist_ok=True)
        if is_file:
            with open(path, "xb") as file:
                file.write(_text_of(path))


def _remove(path: str, *, is_parent: bool) -> None:
    if is_parent:
        os.rmdir(path)
    elif _is_placeholder(path):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if os.path.isfile(path):
                os.unlink(path)
            else:
                os.rmdir(f"{path}/{_MARK}")
                os.rmdir(path)
        finally:
            os.close(descriptor)


def _is_placeholder(path: str) -> bool:
    if os.path.realpath(path) != path:
        return False
    is_small = os.path.isfile(path) and os.path.getsize(path) == len(_text_of(path))
    return os.path.isdir(f"{path}/{_MARK}") or (is_small and read_file(path) == _text_of(path))


def _text_of(path: str) -> bytes:
    """An empty file of that kind, to whichever program reads it meanwhile."""
    is_json = path.endswith(".json")
    return (f'{{"mcpServers": {{}}, "note": "{_MARK}"}}\n' if is_json else f"# {_MARK}\n").encode()


def _note(aside: str, path: str) -> None:
    with open(open_private(f"{aside}/placeholders", os.O_WRONLY | os.O_APPEND), "wb") as file:
        file.write(os.fsencode(path) + b"\0")
