"""Finding a run's worktree. Its repository may have moved, and an earlier release may have made it."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress

from ..core import decisions
from ..core.errors import InputError, RunError, SubagentError
from ..core.events import IgnoredFiles
from ..core.paths import moved
from ..core.settings import Settings
from ..core.values import digest_of
from ..store import locks
from ..store.journal import Journal
from ..store.paths import Home, RunFolder
from ..store.settings import save_settings
from ..store.sockets import poke
from ..system.caller import Caller
from ..system.git import Git, root_of
from . import adoption, ignored_files
from .state import WorktreeState
from .storage import Storage
from .worktree import Work, Worktree, support_of

_LEAVE_TIMEOUT = 30.0


class MissingRepositoryError(RunError):
    """It is neither where it was, nor where the caller is."""


def worktree_of(caller: Caller, run: RunFolder, settings: Settings) -> Worktree:
    """For settings that `located` has returned."""
    worktree, bwrap = settings.in_worktree, settings.sandbox and settings.sandbox.bwrap
    assert worktree.git_folder
    storage = Storage(Git(worktree.repository, caller.env), worktree.git_folder)
    return Worktree(caller, run.handle, storage, worktree.path, run.ignored, bwrap)


def without_run(caller: Caller, storage: Storage, path: str) -> Worktree:
    """The worktree of a run that was removed. Its folder may be gone too."""
    state = adoption.state_of(storage, handle := os.path.basename(path))
    tree = Worktree(caller, handle, storage, path, path, "bwrap" if state and state.is_sandboxed else None)
    if state and not storage.has(handle):
        with exclusive(Home(os.path.dirname(os.path.dirname(path))), storage.git):
            adoption.adopt(tree, None)
    return tree


def kept_worktree(caller: Caller, path: str) -> Worktree:
    """Open a worktree that has outlived its run."""
    handle, places = os.path.basename(path), [path]  # That of an earlier release is linked to its repository.
    with suppress(OSError):
        git_folder = os.path.dirname(os.readlink(f"{support_of(path)}/user/objects"))
        places = [*(state.checkouts[-1:] if (state := Storage(Git(path, {}), git_folder).read(handle)) else ())]
    storage = _find(caller, handle, places, [handle])
    if storage.git.folder == path:
        first = storage.git.at(path)("worktree", "list", "--porcelain", "-z").partition("\0")[0]
        main = first.removeprefix("worktree ")
        storage = Storage(storage.git.at(main), storage.git_folder)
    return without_run(caller, storage, path)


def located(caller: Caller, run: RunFolder, settings: Settings, *, by_its_worker: bool = False) -> Settings:
    """The settings, with its repository where that is now. Call this before taking the `exclusive` lock."""
    if not (worktree := settings.worktree):
        raise InputError(f"{run.handle} has no worktree; it works in {settings.cwd} itself")
    before, is_old = worktree.repository, not worktree.git_folder
    names = [run.handle, *settings.order.lineage]
    if worktree.snapshot:
        names.append(worktree.snapshot.name)
    is_there = not is_old and os.path.lexists(f"{before}/.git")
    if is_there and any(map(worktree_of(caller, run, settings).storage.has, names)):
        return settings
    storage = _find(caller, run.handle, [before], names)
    settings = settings._replace(
        worktree=worktree._replace(repository=storage.git.folder, git_folder=storage.git_folder),
        trusted_as=settings.trusted_as and moved(settings.trusted_as, before, storage.git.folder),
    )
    tree = worktree_of(caller, run, settings)
    if worktree.snapshot:
        adoption.adopt_snapshot(storage, *worktree.snapshot)
    if not (by_its_worker or _see_out(run)) and is_old:
        if not adoption.state_of(storage, run.handle):
            return settings  # It only waits, and will get a worker of this version.
        raise RunError(
            f"{run.handle} is being run by an earlier version of subagent; let it finish, "
            f"or run `subagent stop {run.handle} && subagent resume {run.handle}`"
        )
    with exclusive(run.session.home, storage.git):
        work = adoption.adopt(tree, run.path) if is_old else None
        if tree.read():
            storage.change(run.handle, WorktreeState.relocate, before)
            storage.change(run.handle, WorktreeState.relocate, storage.git.folder)
            if os.path.isdir(tree.repository.support):
                tree.repository.borrow()
    if os.path.exists(run.settings):
        save_settings(run, settings)
        if work:
            note_ignored(Journal(run), tree, work)
    return settings


def note_ignored(journal: Journal, tree: Worktree, work: Work) -> None:
    """For `status`, which asks git nothing."""
    names = ignored_files.named(ignored_files.unfetched(tree, tree.state(), work))
    with journal.locked() as state:
        if names != list(state.ignored_files):
            journal.append(IgnoredFiles(names))


def exclusive(home: Home, checkout: Git) -> AbstractContextManager[object]:
    """The lock of a working tree, so that no snapshot is taken in the middle of an apply."""
    return locks.exclusive(home.lock(f"tree-{digest_of(checkout.folder)}"))


def knows_any(checkout: Git, handles: Sequence[str]) -> bool:
    """Whether one of these runs has its worktree from this repository."""
    with suppress(SubagentError):
        storage = Storage(checkout, checkout.common_folder())
        return any(map(storage.has, [*handles, *map("snapshot-{}".format, handles)])) or adoption.has_refs(
            storage, handles[:20]
        )
    return False


def _find(caller: Caller, handle: str, places: list[str], names: list[str]) -> Storage:
    """The repository that knows one of these names."""
    with suppress(InputError):
        places = [*places, caller.folder()]
    for place in filter(os.path.isdir, places):
        with suppress(SubagentError):
            if root := root_of(git := Git(place, caller.env)):
                storage = Storage(git.at(root), git.common_folder())
                if any(map(storage.has, names)) or adoption.has_refs(storage, names):
                    return storage
    raise MissingRepositoryError(
        f"the repository of {handle} is no longer{f' in {places[0]}' if len(places) > 1 else ' there'}; "
        "if it has moved, run this command from its new place"
    )


def _see_out(run: RunFolder) -> bool:
    """Have a worker that knows the old settings leave. False if it has work to do, and so stays."""
    if not locks.is_held(run.worker_lock):
        return True
    with (journal := Journal(run)).locked() as state:
        if state.is_active:
            return False
        journal.decide(decisions.dismiss, "its worktree has changed")
    poke(run)
    if (lock := locks.acquire(run.worker_lock, _LEAVE_TIMEOUT)) is not None:
        os.close(lock)
    return lock is not None
