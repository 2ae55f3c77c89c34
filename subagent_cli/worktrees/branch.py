"""The branch `subagent/<handle>` in the user's repository. It shows the child's commits, and is safe to push."""

from collections.abc import Iterable

from ..system.git import one_a_line
from . import lfs
from .merging import merge
from .state import Delta, WorktreeState
from .supplies import read_supplies
from .trees import changes, commit, with_files_of
from .worktree import Work, Worktree


def show_commits(tree: Worktree, work: Work) -> None:
    """Where those hold anything that is not the child's work, the branch has that work as one commit instead."""
    state, own = tree.state(), work.history.own_commits() if work.history else set()
    if not (own and work.head):
        move(tree, state.origin.commit)
    elif _may_share(tree, work.head) and not _has_more_than_work(tree, state, work, own):
        move(tree, work.head)
    else:
        message = "\n\n".join(own_messages(tree, work.head, [work.delta.base])) or f"The work of {tree.handle}"
        base, files = work.delta
        squashed, _ = as_one_commit(tree, Delta(base, with_files_of(tree.git, files, base, work.unclear)), message)
        if not (old := tip(tree)) or changes(tree.git, old, squashed):
            move(tree, squashed)


def as_one_commit(tree: Worktree, work: Delta, message: str) -> tuple[str, bool]:
    """The commit, and whether it holds all the work. A change that needs the user's uncommitted work is left out."""
    git, origin = tree.git, tree.state().origin
    if _may_share(tree, work.base):
        return commit(git, work.tree, work.base, message=message), True
    merged = merge(git, work.base, origin.commit, work.tree)
    left_out = {*merged.conflicts, *merged.dropped}
    files = with_files_of(git, merged.tree, origin.commit, left_out)
    return commit(git, files, origin.commit, message=message), not left_out


def own_messages(tree: Worktree, head: str, known: Iterable[str | None]) -> list[str]:
    """The messages of the child's commits, oldest first, down to the known ones.

    A rebase may have copied some of the user's, which keep their date and message.
    """
    log, start = ("log", "--reverse", "--no-merges", "--ignore-missing", "--format=%at %B"), tree.state().origin.start
    found = tree.git.paths(*log, head, *(f"^{each}" for each in (start, *known) if each), "--")
    users = {each.strip() for each in tree.git.paths(*log, start, f"^{head}", "--")} if found else set()
    return [each.partition(" ")[2] for each in map(str.strip, found) if each not in users]


def tip(tree: Worktree) -> str | None:
    return tree.git.commit_of(f"refs/heads/{tree.branch}")


def begin(tree: Worktree, commit: str) -> None:
    tree.git.set_refs({f"refs/heads/{tree.branch}": commit})


def move(tree: Worktree, new: str) -> bool:
    """Move the branch. Returns False, and leaves it, if the user has made it their own."""
    old, is_ours = _look(tree)
    if is_ours and old != new:
        tree.storage.change(tree.handle, WorktreeState.move_branch, old, new)
        put(tree, tree.branch, new, old)
    return is_ours


def put(tree: Worktree, name: str, new: str, old: str | None) -> None:
    with tree.storage.handing_over(new, tree.state().users_commits):
        tree.git("update-ref", "-m", "subagent", f"refs/heads/{name}", new, old or "")


def delete(tree: Worktree) -> None:
    old, is_ours = _look(tree)
    if old and is_ours:
        tree.git("update-ref", "-d", f"refs/heads/{tree.branch}", old)


def _look(tree: Worktree) -> tuple[str | None, bool]:
    """Its tip, and whether it is still ours: the user has neither checked it out nor moved it."""
    found = tree.git("for-each-ref", "--format=%(objectname) %(worktreepath)", f"refs/heads/{tree.branch}")
    old, _, checked_out = found.partition(" ")
    state = tree.read()  # With none, its making was cut off.
    return old or None, not old or ((not state or old in state.branch_tips) and not checked_out)


def _may_share(tree: Worktree, commit: str) -> bool:
    state = tree.state()
    return not state.origin.is_private and tree.storage.is_whole(commit, state.users_commits)


def _has_more_than_work(tree: Worktree, state: WorktreeState, work: Work, commits: Iterable[str]) -> bool:
    """Whether these commits touch a supplied file, or one in LFS, whose earlier contents the user would lack."""
    supplies = read_supplies(tree.repository.support)
    foreign = {*work.supplied, *supplies.copied, *supplies.made, *(each.change.path for each in state.by_products)}
    options = ("-r", "-m", "--root", "--name-only", "--no-commit-id", "--stdin")
    touched = tree.git.paths("diff-tree", *options, input=one_a_line(commits))
    return not foreign.isdisjoint(touched) or lfs.has_any(tree.git, work.delta.tree, touched)
