"""Keeping only a worktree's result and its branch, and making the worktree again from those.

For as long as the ref `packed` is there, it is the child's work, and whatever is on disk counts for nothing.
"""

from collections.abc import Callable, Sequence

from . import copies
from .snapshot import changes, commit
from .worktree import Worktree, add_worktree, remove_worktree


def pack(worktree: Worktree) -> bool:
    """False if it holds something that a commit would not, and so stays as it is."""
    refs = worktree.refs()
    if "packed" not in refs:
        if any(name.startswith(("aside", "moving", "before-setup")) for name in refs):
            return False
        tree, branch = worktree.result_given(refs), worktree.git("symbolic-ref", "--quiet", "HEAD", ok=(0, 1))
        if branch != f"refs/heads/{worktree.branch}" or worktree.changed_submodules(tree):
            return False
        worktree.set_refs({"packed": commit(worktree.repository, tree, branch)})
    remove_worktree(worktree.repository, worktree.path)
    return True


def unpack(worktree: Worktree, copied: Sequence[str]) -> str:
    """Returns the commit whose files it now has. What the child had not committed is staged."""
    packed = worktree.refs()["packed"]
    remove_worktree(worktree.repository, worktree.path)
    head = worktree.head() or f"{packed}^"
    add_worktree(worktree.repository, worktree.path, head, worktree.branch, guarded=worktree.is_sandboxed)
    worktree.git("read-tree", "--reset", "-u", packed)
    worktree.disown(copies.copy(worktree.repository, copied, worktree.path))
    worktree.set_refs({"setup": None, "before-setup": None})
    return packed


def leave_on_branch(worktree: Worktree, message: Callable[[], str]) -> None:
    """Its run is being removed, and the work is still wanted."""
    git, packed = worktree.repository, worktree.refs()["packed"]
    remove_worktree(git, worktree.path)
    tip = worktree.head() or f"{packed}^"
    new = commit(git, packed, tip, message=message()) if changes(git, tip, packed) else tip
    git.set_refs({f"refs/heads/{worktree.branch}": new})
