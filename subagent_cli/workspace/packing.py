"""Keeping only a worktree's result and its commits, and making the worktree again from those.

For as long as the ref `packed` is there, it is the child's work, and whatever is on disk is not. Its parent is the
child's last commit. The branch goes too, since with no worktree anyone could check it out and move it.
"""

from collections.abc import Callable, Sequence

from . import copies, leftovers
from .snapshot import ABSENT, changed_paths, changes, commit, filtered
from .worktree import Worktree, add_worktree, remove_worktree


def pack(worktree: Worktree, leftovers_folder: str, answers: str) -> bool:
    """False if it holds something that a commit would not, and so stays as it is."""
    refs, branch = worktree.refs(), f"refs/heads/{worktree.branch}"
    if "packed" in refs:
        rescue(worktree)
    else:
        if any(name.startswith(("aside", "moving", "before-setup")) for name in refs):
            return False
        if not _is_whole(worktree, tree := worktree.result_given(refs)):
            return False
        leftovers.keep(worktree, leftovers_folder, answers)
        worktree.set_refs({"packed": commit(worktree.repository, tree, branch)})
    remove_worktree(worktree.repository, worktree.path)
    worktree.repository.set_refs({branch: None})
    return True


def _is_whole(worktree: Worktree, tree: str) -> bool:
    """A clean filter may hide part of a file from git, such as a notebook's outputs."""
    git = worktree.git
    if git("symbolic-ref", "--quiet", "HEAD", ok=(0, 1)) != f"refs/heads/{worktree.branch}":
        return False
    through_filter = filtered(git, git("ls-tree", "-rz", "--name-only", tree).split("\0")[:-1])
    may_hide = leftovers.written_since_ready(worktree, through_filter, strictly=True)
    return not (git.commit_of("MERGE_HEAD") or may_hide or worktree.changed_submodules(tree))


def rescue(worktree: Worktree, written_from: str | None = None) -> str | None:
    """A kill can leave the folder of a packed worktree, and a person may write in it. Returns a branch that has that.

    It is not added to the child's work, since it may as well be from a set-up that was cut off.
    """
    refs, git = worktree.refs(), worktree.repository
    if not ("packed" in refs and worktree.exists and worktree.git.commit_of("HEAD")):
        return None
    packed = refs.pop("packed")
    packed, tree = written_from or packed, worktree.result_given(refs)
    written = {each.path for each in changes(git, packed, tree) if each.new_mode != ABSENT}
    if not written & changed_paths(git, f"{packed}^", tree):  # The checkout may have been cut off at that commit.
        return None
    branch = f"{worktree.branch}-found-{tree[:7]}"
    git.set_refs({f"refs/heads/{branch}": commit(git, tree, packed, message="Files found in a packed worktree")})
    return branch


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
