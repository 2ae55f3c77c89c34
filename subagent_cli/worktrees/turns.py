"""What is done with a worktree as its child begins to work, and as it ends a turn."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ..core.calls import listed
from ..core.errors import RunError
from . import branch, ignored_files, python, sharing
from .history import note_fetched
from .state import WorktreeState
from .supplies import read_supplies
from .worktree import Work, Worktree


def before_command(tree: Worktree) -> None:
    """A child that has wrecked its git folder may still run commands."""
    with suppress(RunError, OSError):
        if tree.repository.is_sandboxed:
            sharing.bring_in(tree.repository, tree.state().users_commits)
        note_fetched(tree.repository.childs_folder, tree.repository.support)
        sharing.show_branches(tree.repository, tree.storage, tree.handle, tree.branch)


def note_checkout(tree: Worktree) -> None:
    """The child may have checked out a branch that tracks a virtual environment."""
    repository = tree.repository
    with suppress(RunError, OSError):
        index, note = os.stat(f"{repository.childs_folder}/index"), os.stat(f"{repository.support}/tracked.json")
        if index.st_mtime_ns >= note.st_mtime_ns:
            python.note_tracked(repository.support, repository.childs, read_supplies(repository.support).has_folder_of)


def end_turn(tree: Worktree, work: Work, *, shows_commits: bool) -> None:
    """Note what the reflog alone knows, since the child may erase that, and keep its commits from the user's gc."""
    if not (history := work.history):
        return
    state, own = tree.state(), history.own_commits()
    stands_on = set(history.footing(history.head)) if history.head else set()
    borrowed = tree.storage.users_among(stands_on - {state.origin.start} - state.users_commits)
    tree.storage.change(tree.handle, WorktreeState.end_turn, work.delta.base, own, borrowed)
    known = state.users_commits | borrowed
    if own or history.aside:
        with suppress(RunError):
            trees = (f"{commit}^{{tree}}" for commit in known)
            tree.repository.make_whole(tree.repository.childs, {*tree.others(state) - {state.origin.start}, *trees})
    if history.head:
        sharing.bring_out(tree.repository, history.head, state.origin.start, known)
    if shows_commits and (own or state.own_commits):
        branch.show_commits(tree, work)


def out_of_reach(paths: Iterable[str]) -> str:
    names = ignored_files.named([re.sub(r"(?<=/\.git)/.*", "", path) for path in paths])
    has_repository = any("/.git" in name for name in names)
    advice = "; if a nested repository is a mistake, have it delete that .git" if has_repository else ""
    return f"no commit can hold its submodules, nested repositories or unreadable files: {listed(names)}{advice}"


def left_behind(work: Work) -> Iterator[str]:
    """Warnings, if the child has work that will not land."""
    if work.out_of_reach:
        yield out_of_reach(work.out_of_reach)
    if work.aside:
        names = sorted(name.removeprefix("refs/heads/").replace("refs/stash", "its stash") for name in work.aside)
        yield f"only its files count, and they lack the work that it has left in: {listed(names)}"
