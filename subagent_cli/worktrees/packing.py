"""Keeping only a worktree's work and its last commit, and making the worktree again from those."""

import os
from collections.abc import Sequence

from ..core.calls import listed
from ..core.errors import RunError
from ..store.files import remove_folder
from . import branch, ignored_files
from .state import Delta, Packed, WorktreeState
from .trees import ABSENT, changed_paths, changes, filters, with_files_of
from .worktree import Work, Worktree, has_lost_its_work

_READY = "ready"


def pack(tree: Worktree) -> bool:
    """False if it holds something that would be lost, and so stays as it is."""
    if (state := tree.state()).packed:
        rescue(tree)
    else:
        if state.move or state.running or not _is_whole(tree, work := tree.work_given(state)) or not work.head:
            return False
        ignored_files.set_aside(tree.path, work.ignored, tree.ignored_folder)
        packed = Packed(work.delta, work.head, len(changes(tree.git, *work.delta)))
        tree.storage.change(tree.handle, WorktreeState.pack, packed)
    clear(tree)
    return True


def clear(tree: Worktree) -> None:
    tree.repository.remove()
    tree.storage.withdraw(tree.handle)
    branch.delete(tree)


def unpack(tree: Worktree, copied: Sequence[str]) -> Packed:
    """Write its files. They do not count until `take_up`. What the child had not committed is staged."""
    state = tree.state()
    packed = state.packed
    assert packed
    tree.repository.remove()
    tree.storage.change(tree.handle, WorktreeState.begin_unpacking)
    tree.make(state, packed.head, packed.work.tree, copied)
    branch.move(tree, state.origin.commit)
    return packed


def take_up(tree: Worktree, unpacked: Packed) -> bool:
    """Let the files count again. False if `land --fix` has changed the work since they were written."""
    if tree.state().packed != unpacked:
        return False
    ignored_files.restore(tree)
    tree.storage.change(tree.handle, WorktreeState.end_unpacking)
    remove_folder(tree.ignored_folder)
    return True


def mark_ready(tree: Worktree) -> None:
    """All that is there now was checked out, copied or set up, and so can be made again."""
    with open(f"{tree.repository.support}/{_READY}", "wb"):
        pass


def rescue(tree: Worktree, unpacked: Packed | None = None) -> str | None:
    """A kill can leave the folder of a packed worktree, and a person may write in it. Returns a branch that has that.

    It is not added to the child's work, since it may as well be from a set-up that was cut off.
    """
    state, git = tree.state(), tree.git
    packed = unpacked or state.packed
    if not (packed and tree.exists and os.path.exists(f"{tree.repository.childs_folder}/config")):
        return None
    found = tree.work_given(state._replace(packed=None, running=None)).delta.tree
    if not (written := {each.path for each in changes(git, packed.work.tree, found) if each.new_mode != ABSENT}):
        return None
    work = Delta(packed.work.base, with_files_of(git, packed.work.tree, found, written))
    commit, is_whole = branch.as_one_commit(tree, work, "Files found in the folder of a finished run")
    if not is_whole and written & changed_paths(git, commit, work.tree):
        raise RunError(
            f"{tree.path} has changes that were made after its run had finished: {listed(sorted(written))}\n"
            "Copy what you want of them, delete that folder, and try again."
        )
    name = f"{tree.branch}-found-{work.tree[:7]}"
    if not git.commit_of(f"refs/heads/{name}"):
        branch.put(tree, name, commit, None)
    return name


def _is_whole(tree: Worktree, work: Work) -> bool:
    """A clean filter may hide part of a file from git, such as a notebook's outputs."""
    if work.aside or work.half_done or work.out_of_reach or work.withheld or not work.is_plain:
        return False
    if has_lost_its_work(tree, work):
        return False
    git = tree.repository.files._replace(index_file=tree.repository.index)
    ready = f"{tree.repository.support}/{_READY}"
    since = os.stat(ready).st_mtime_ns if os.path.exists(ready) else 0
    for path in filters(git, git.paths("ls-tree", "-r", "--name-only", work.delta.tree)):
        if os.path.lexists(file := f"{tree.path}/{path}") and os.lstat(file).st_ctime_ns > since:
            return False
    return True
