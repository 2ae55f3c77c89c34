"""`flock` locks. The kernel frees one when its holders die, so a held lock means alive."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from ..core.errors import SubagentError
from .files import make_folder, open_private, storing


class BusyError(SubagentError):
    """Someone else kept the lock."""


@contextmanager
def exclusive(path: str, timeout: float = -1) -> Iterator[None]:
    """For a lock that may be held for long, and whose file may be deleted by its holder."""
    from filelock import FileLock, Timeout  # It costs as much to import as the rest of a command.

    lock = FileLock(path, mode=0o600)
    with storing(path):
        make_folder(os.path.dirname(path))
        try:
            lock.acquire(timeout, poll_interval=0.01)
        except Timeout:
            raise BusyError(f"another command holds the lock {path}") from None
    try:
        yield
    finally:
        lock.release()


def locked(path: str, *, shared: bool = False) -> AbstractContextManager[None]:
    return _holding(open_private(path), fcntl.LOCK_SH if shared else fcntl.LOCK_EX)


def locked_folder(path: str) -> AbstractContextManager[None]:
    return _holding(os.open(path, os.O_RDONLY), fcntl.LOCK_EX)


@contextmanager
def _holding(descriptor: int, kind: int) -> Iterator[None]:
    try:
        fcntl.flock(descriptor, kind)
        yield
    finally:
        os.close(descriptor)


def acquire(path: str, timeout: float) -> int | None:
    """A descriptor that holds the lock, or None. Even a free lock needs a timeout, since probes hold it briefly."""
    descriptor = open_private(path)
    deadline = time.monotonic() + timeout
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return descriptor
        except BlockingIOError:
            if time.monotonic() > deadline:
                os.close(descriptor)
                return None
            time.sleep(0.005)


def is_held(path: str) -> bool:
    """Whether someone holds the lock exclusively. Probes share it, and so never mistake each other for a holder."""
    return _refuses(path, fcntl.LOCK_SH)


def is_shared(path: str) -> bool:
    """Whether anyone holds the lock at all. Two such probes would see each other, so only one process may ask."""
    return _refuses(path, fcntl.LOCK_EX)


def _refuses(path: str, kind: int) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False
