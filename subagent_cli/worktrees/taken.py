"""How much of a worktree's work has been applied or landed. Work counts as landed only while a branch has it."""

import os
import zlib
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from ..core.commits import RUN_TRAILER
from ..system.git import Git, one_a_line
from .footing import nearest
from .merging import merge
from .origins import USERS_REFS
from .state import Delta, Landed, WorktreeState
from .trees import changed_paths, changes, snapshot, with_files_of
from .worktree import Work, Worktree

_FORM = ("log", f"--format=%H%x00%at %s%x00%(trailers:key={RUN_TRAILER},separator=%x20)")


class Summary(NamedTuple):
    """`taken` is None where the child has changed nothing."""

    files_changed: int
    taken: Literal["landed", "applied", "no"] | None


def base_after(git: Git, taken: Delta | None, work: Work) -> str:
    """The tree from which the work leads to just what is new since part of it was taken.

    What the child has taken back is new too, but not what it has left behind on another branch or in its stash.
    """
    if not taken:
        return work.delta.base
    base, tree = work.delta.base, taken.tree
    if taken.base != base:
        carried = merge(git, taken.base, base, taken.tree)
        tree = with_files_of(git, carried.tree, base, carried.conflicts)
        if git("rev-list", "-1", "--no-merges", taken.base, f"^{base}"):  # It has gone back in history.
            return nearest(git, work.delta.tree, [base, tree]).tree
    if left := work.history and work.history.left_paths:
        return with_files_of(git, tree, nearest(git, work.delta.tree, [base, tree]).tree, left)
    return tree


def note_landings(git: Git, landings: Sequence[tuple[Worktree, Landed]]) -> None:
    """A rebase keeps the date and the subject of its commit, so those are a name too."""
    if not landings:
        return
    lines = git(*_FORM, "--no-walk", "--stdin", input=one_a_line(landed.commit for _, landed in landings)).split("\n")
    lasting = {exact: name for exact, name, _ in map(_names, lines)}
    for tree, landed in landings:
        tree.storage.change(tree.handle, WorktreeState.begin_landing, landed, lasting[landed.commit])


def landed_in(git: Git, handle: str, state: WorktreeState, *revisions: str) -> Landed | None:
    """The newest of its landings that their history has."""
    if not state.landings:
        return None
    wanted = f"{RUN_TRAILER}: {handle}"
    lines = git(*_FORM, "-F", f"--grep={wanted}", *revisions, f"^{state.origin.start}", "--").split("\n")
    for exact, lasting, trailers in map(_names, filter(None, lines)):
        if wanted in trailers and (landed := state.landings.get(exact) or state.landings.get(lasting)):
            return landed
    return None


def on_branches(git: Git, states: Sequence[WorktreeState]) -> set[str]:
    """The commits of these worktrees' last landings that a branch of the user's still has."""
    if not (commits := {state.landed.commit for state in states if state.landed}):
        return set()
    found = git("cat-file", "--batch-check=%(objectname)", input=one_a_line(commits)).split("\n")
    commits.intersection_update(found)
    return commits - set(git("rev-list", "--stdin", "--not", *USERS_REFS, input=one_a_line(commits)).split())


def summary(tree: Worktree, state: WorktreeState, work: Work, held: Collection[str]) -> Summary:
    """`held` is from `on_branches`. As a rule, a packed worktree needs no call to git."""
    count = state.packed.files_changed if state.packed else len(changes(tree.git, *work.delta))

    def has_all(taken: Delta | None) -> bool:
        return bool(taken) and (taken == work.delta or not _new_since(tree.git, taken, work))

    if not count:
        return Summary(0, None)
    if has_all(_landed(tree, state, held)):
        return Summary(count, "landed")
    return Summary(count, "applied" if has_all(state.applied) else "no")


def is_all_taken(tree: Worktree, state: WorktreeState, work: Work) -> bool:
    """Whether each change is applied or landed, or is in the checkout anyway."""
    git = tree.git
    left = _new_since(git, state.applied, work)
    if landed := _landed(tree, state, on_branches(git, [state])):
        later = _new_since(git, landed, work)
        if not state.applied and later - left:
            return False  # It has taken back some of what landed.
        left &= later
    return not (left and left & changed_paths(git, snapshot(git), work.delta.tree))


def _new_since(git: Git, taken: Delta | None, work: Work) -> set[str]:
    return changed_paths(git, base_after(git, taken, work), work.delta.tree)


def _landed(tree: Worktree, state: WorktreeState, held: Collection[str]) -> Delta | None:
    if state.landed and state.landed.commit in held:
        return state.landed.work
    return (landed := landed_in(tree.git, tree.handle, state, *USERS_REFS)) and landed.work


def _names(line: str) -> tuple[str, str, str]:
    exact, lasting, trailers = line.split("\0")
    return exact, f"{zlib.crc32(os.fsencode(lasting)):08x}", trailers
