"""A run's worktree: giving it one, and bringing its changes back."""

import hashlib
import os
from contextlib import AbstractContextManager

from filelock import FileLock

from .core.errors import InputError, RunError
from .store.files import make_folder, storing
from .store.journal import Journal
from .store.paths import RunFolder
from .store.settings import Settings, load_settings, save_settings
from .workspace import checkout
from .workspace.branch import branch_of, drift
from .workspace.claims import Claim
from .workspace.git import git
from .workspace.snapshot import changes
from .workspace.worktree import Merge, Worktree

_NAMED = 20


def worktree_of(run: RunFolder, settings: Settings) -> Worktree:
    if not (settings.worktree and settings.repository):
        raise InputError(f"{run.handle} has no worktree; it works in {settings.cwd} itself")
    return Worktree(run.handle, settings.repository, settings.worktree)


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
        branch=Worktree(run.handle, root, path).branch,
        parent_claims=[(moved(folder), patterns) for folder, patterns in settings.parent_claims],
    )


def create(run: RunFolder, settings: Settings, base: str | None) -> None:
    tree = worktree_of(run, settings)
    with _exclusive(run, tree), storing(tree.path):
        make_folder(os.path.dirname(tree.path))
        tree.create(base)
        os.makedirs(settings.cwd, exist_ok=True)  # git keeps no empty or ignored folder.


def release(run: RunFolder, settings: Settings, *, force: bool) -> str | None:
    """Remove the worktree and its branch, unless they may hold work. Returns the path of one that is kept."""
    tree = worktree_of(run, settings)
    with _exclusive(run, tree):
        if not (force or tree.is_spent()):
            return tree.path
        tree.remove()
    return None


def apply(run: RunFolder, *, rebind: bool) -> list[str]:
    from .lifecycle import controlling

    with controlling(run):
        tree = worktree_of(run, settings := load_settings(run))
        with _exclusive(run, tree):
            _check_resting(run)
            if (moved := drift(tree.repository, settings.repository_branch)) and not rebind:
                raise RunError(f"{moved}\nSwitch back, or run `subagent apply --rebind {run.handle}`.")
            merge = tree.merge()
            _check_resting(run)
            _check_merge(tree, settings, merge)
            due = changes(tree.repository, merge.ours, merge.tree)
            _refuse("ignored files are in the way of", checkout.obstacles(tree.repository, due))
            checkout.write(tree.repository, merge.tree, due)
            git(tree.repository, "update-ref", tree.ref("applied"), merge.theirs)
        if moved:
            with storing(run.settings):
                save_settings(run, settings._replace(repository_branch=branch_of(tree.repository)))
    return [change.path for change in due]


def _exclusive(run: RunFolder, tree: Worktree) -> AbstractContextManager[object]:
    """One at a time for each working tree, so that no snapshot is taken in the middle of an apply."""
    name = f"tree-{hashlib.sha256(os.fsencode(tree.repository)).hexdigest()[:16]}"
    return FileLock(run.session.home.lock(name), mode=0o600)


def _check_resting(run: RunFolder) -> None:
    state = Journal(run).refresh()
    if state.turn or (state.pending and not (state.stopped or state.failure)):
        raise RunError(f"{run.handle} is in a turn; run `subagent wait {run.handle}` first, or stop it")


def _check_merge(tree: Worktree, settings: Settings, merge: Merge) -> None:
    made = changes(tree.repository, merge.base, merge.theirs)
    for claim in (Claim(*each) for each in settings.claims):
        outside = [change.path for change in made if not claim.covers(f"{tree.path}/{change.path}")]
        _refuse(f"{tree.handle} may write only {', '.join(claim.patterns)}, and changed", outside)
    _refuse("these have changed, and are repositories of their own", tree.changed_submodules(merge))
    advice = f"\nRead `subagent diff {tree.handle}`, and take what you want of it with `git apply`."
    _refuse(
        f"{tree.handle} reset or left its branch, and may undo your uncommitted work in",
        tree.dropped_work(merge),
        advice,
    )
    _refuse(f"the changes of {tree.handle} conflict in", merge.conflicts, f"\nIts version is in {tree.path}.")


def _refuse(cause: str, paths: list[str], advice: str = "") -> None:
    if paths:
        more = f" and {len(paths) - _NAMED} more" if len(paths) > _NAMED else ""
        raise RunError(f"nothing was applied: {cause}: {', '.join(paths[:_NAMED])}{more}{advice}")
