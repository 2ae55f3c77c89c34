"""`flock` locks. The kernel frees one when its holders die, so a held lock means alive.

They are taken in this order. Each line names a lock, who holds it, and what that means.

- `parents.lock` (a parent that arrives; whoever dismisses its children): A new parent finds the children either
  dismissed or left alone.
- `locks/plan-…-minded` (a restart, which never waits for it): Only one stands in for killed holders.
- `locks/plan-…` (a lander): It alone acts on what is due. With `-waits`, the branch is checked out.
- `locks/batch-…` (whoever spawns a plan's tasks, or changes what is stored of it): A second start of a plan finds what
  the first has made.
- `keys.lock` (a `spawn` with a key): One key makes one run.
- `send.lock` (a `send` with a key): One key makes one message, whose id is the key's digest.
- `locks/land-…` (`land`): One queue at a time for each branch, with its scratch worktree.
- `locks/<handle>` (`stop`, `resume`, `abort`, `rm`, `apply`, and whatever wakes a run): Only its holder starts a
  worker, or does a missing worker's job.
- `locks/tree-…` (whatever makes, applies, packs or removes a worktree): No snapshot is taken in the middle of an apply.
- The user's `.git` (whoever changes a worktree's state, briefly): Reading and writing it are one step.
- `locks/spawn`, `locks/claims` (`spawn`; a command that gives a run work): Counting live runs, or checking path claims,
  and adding to them are one step.
- `worker.lock` (the worker, or the holder): The run is live. The launching command takes it and passes it on, so there
  is no gap.
- `locks/port-…` (a worker or `land`, which never waits for it): These ten ports are taken.
- `holder.lock` (the holder): No two listen on one socket. Nobody waits for this lock.
- `pi.lock` (Pi, which inherits it): The transcript is in use, even if Pi has outlived its worker.
- `journal.jsonl` (any writer, briefly): Deciding and appending are one step. A worker exits while holding this lock.
- `line.json.lock`, `pauses.json.lock`, `subtotal.json.lock`, `locks/budgets` (whoever changes that file, or a budget):
  Reading and writing it are one step.
- `first-try-….lock` (a worker, which never waits for it): This run is the first to try a model after a pause.
- `filling.lock`, `done.lock` (`batch` and `resume`, shared; a worker): More work is coming, so the session is not done;
  when runs end together, only one announces that the session is done.
- `parents/…` (each parent): The session has a parent.
- `announcer.lock` (one parent, which never waits for it): Only one parent is told of an answer.
- `wait.lock` (`wait`, shared): The answer is about to be printed, so no parent need be told of it.
- `claude-….lock` (a hook of Claude Code): Hooks that run together give a report once.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import count, takewhile

from ..core.errors import SubagentError
from .files import make_folder, open_private, storing
from .paths import SessionFolder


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


def has_holder(session: SessionFolder) -> bool:
    return any(map(is_held, takewhile(os.path.exists, map(session.holder_lock, count()))))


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
