"""Keeping only a worktree's result and its commits, and making the worktree again from those.

For as long as the ref `packed` is there, it is the child's work, and whatever is on disk counts for nothing. Its parent
is the child's last commit. The branch goes too, since with no worktree anyone could check it out and move it.
"""

from collections.abc import Callable, Mapping, Sequence

from . import copies
from .snapshot import changed_paths, changes, commit, filtered
from .worktree import Worktree, add_worktree, remove_worktree


def pack(worktree: Worktree) -> bool:
    """False if it holds something that a commit would not, and so stays as it is."""
    refs, branch = worktree.refs(), f"refs/heads/{worktree.branch}"
    if "packed" not in refs:
        if any(name.startswith(("aside", "moving", "before-setup")) for name in refs):
            return False
        if not _is_whole(worktree, refs, tree := worktree.result_given(refs)):
            return False
        worktree.set_refs({"packed": commit(worktree.repository, tree, branch)})
    remove_worktree(worktree.repository, worktree.path)
    worktree.repository.set_refs({branch: None})
    return True


def _is_whole(worktree: Worktree, refs: Mapping[str, str], tree: str) -> bool:
    """A clean filter may hide part of a file from git, such as a notebook's outputs."""
    git = worktree.git
    if git("symbolic-ref", "--quiet", "HEAD", ok=(0, 1)) != f"refs/heads/{worktree.branch}":
        return False
    changed = changed_paths(git, refs["start"], tree)
    return not (git.commit_of("MERGE_HEAD") or filtered(git, changed) or worktree.changed_submodules(tree))


def unpack(worktree: Worktree, copied: Sequence[str]) -> str:
    """Returns the commit whose files it now has. What the child had not committed is staged."""
    packed = worktree.refs()["packed"]
    remove_worktree(worktree.repository, worktree.path)
    add_worktree(worktree.repository, worktree.path, f"{packed}^", worktree.branch, guarded=worktree.is_sandboxed)
    worktree.git("read-tree", "--reset", "-u", packed)
    worktree.disown(copies.copy(worktree.repository, copied, worktree.path))
    worktree.set_refs({"setup": None, "before-setup": None})
    return packed


def leave_on_branch(worktree: Worktree, packed: str, message: Callable[[], str]) -> None:
    """Its run is being removed, and the work is still wanted."""
    git, tip = worktree.repository, f"{packed}^"
    remove_worktree(git, worktree.path)
    new = commit(git, packed, tip, message=message()) if changes(git, tip, packed) else tip
    git.set_refs({f"refs/heads/{worktree.branch}": new})
