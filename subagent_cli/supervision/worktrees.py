"""A run's worktree: giving it one, and taking it away."""

import os
from contextlib import AbstractContextManager

from ..core.errors import InputError
from ..store import locks
from ..store.files import make_folder, storing
from ..store.paths import RunFolder
from ..store.settings import Settings
from ..system.caller import Caller
from ..workspace.git import Git
from ..workspace.worktree import Worktree, branch_for


def worktree_of(caller: Caller, run: RunFolder, settings: Settings) -> Worktree:
    if not (settings.worktree and settings.repository):
        raise InputError(f"{run.handle} has no worktree; it works in {settings.cwd} itself")
    return Worktree(run.handle, Git(settings.repository, caller.env), settings.worktree)


def in_worktree(run: RunFolder, settings: Settings) -> Settings:
    """The settings with the run moved to the matching folder of a worktree, which is still to be made."""
    root, path = settings.repository, os.path.realpath(run.worktree)
    assert root

    def moved(folder: str) -> str:
        return path + folder.removeprefix(root) if f"{folder}/".startswith(f"{root}/") else folder

    return settings._replace(
        worktree=path,
        cwd=moved(settings.cwd),
        trusted_as=settings.trusted_as or settings.cwd,
        repository_branch=settings.branch,
        branch=branch_for(run.handle),
        parent_claims=[(moved(folder), patterns) for folder, patterns in settings.parent_claims],
    )


def create(caller: Caller, run: RunFolder, settings: Settings, base: str | None) -> None:
    tree = worktree_of(caller, run, settings)
    with exclusive(run, tree), storing(tree.path):
        make_folder(os.path.dirname(tree.path))
        tree.create(base)
        os.makedirs(settings.cwd, exist_ok=True)  # git keeps no empty or ignored folder.


def release(caller: Caller, run: RunFolder, settings: Settings, *, force: bool) -> str | None:
    """Remove the worktree and its branch, unless they may hold work. Returns the path of one that is kept."""
    tree = worktree_of(caller, run, settings)
    with exclusive(run, tree):
        if not (force or tree.is_spent()):
            return tree.path
        tree.remove()
    return None


def exclusive(run: RunFolder, tree: Worktree) -> AbstractContextManager[object]:
    """One at a time for each working tree, so that no snapshot is taken in the middle of an apply."""
    import hashlib  # It loads OpenSSL, and most runs have no worktree.

    name = f"tree-{hashlib.sha256(os.fsencode(tree.repository.folder)).hexdigest()[:16]}"
    return locks.exclusive(run.session.home.lock(name))
