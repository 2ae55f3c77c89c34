"""Which parents a session has. Each holds the lock of a file of its own, so that a probe is never taken for one."""

import os
from contextlib import AbstractContextManager

from . import locks
from .files import entries, make_folder, remove, storing
from .paths import SessionFolder


def doorway(session: SessionFolder) -> AbstractContextManager[None]:
    """Held while a parent arrives, and while children are dismissed, so that a new parent finds them dismissed."""
    return locks.locked(f"{session.path}/parents.lock")


def has_parent(session: SessionFolder) -> bool:
    return any(locks.is_held(f"{session.parents}/{name}") for name in entries(session.parents))


def arrive(session: SessionFolder) -> int:
    """Be a parent of the session until the returned descriptor is closed."""
    with storing(session.parents):
        make_folder(session.parents)
        with doorway(session):
            for name in entries(session.parents):
                if not locks.is_held(f"{session.parents}/{name}"):
                    remove(f"{session.parents}/{name}")
            lock = locks.acquire(f"{session.parents}/{os.urandom(8).hex()}", timeout=float("inf"))
    assert lock is not None
    return lock
