"""Where a new branch starts."""

from collections.abc import Sequence
from functools import cache

from ..core.calls import listed
from ..core.errors import InputError
from ..worktrees.runs import WorktreeRun
from .branch import Branch


def first_commit(branch: Branch, runs: Sequence[WorktreeRun]) -> str | None:
    """The newest of those that the runs started from, or have rebased on."""
    git, heads, rewritten = branch.git, set[str](), dict[str, str | None]()
    users = cache(lambda folder: git.at(folder).commit_of("HEAD"))
    merge_base = cache(lambda one, other: git("merge-base", one, other, ok=(0, 1, 128)).split())

    @cache
    def successor(name: str, commit: str) -> str | None:
        """The tip of the user's branch, if that has lost the commit. To start from it would bring it back."""
        tip = git.commit_of(f"refs/heads/{name}")
        return tip if tip and not git.descends(tip, commit) else None

    for own in runs:
        if state := (tree := own.tree).read():
            made, commit = own.settings and own.settings.in_worktree, state.first_commit or state.origin.commit
            if own.settings and own.settings.order.from_branch and made and made.snapshot:
                commit = made.snapshot.commit  # Its plan's branch had other runs' work by then.
            heads.add(commit)
            if made and made.follows_branch and made.repository_branch:
                rewritten[commit] = rewritten.get(commit) or successor(made.repository_branch, commit)
            if (childs := tree.head()) and (theirs := users(tree.git.folder)):
                heads.update(merge_base(childs, theirs))
    heads = {rewritten.get(commit) or commit for commit in heads}
    newest = git("merge-base", "--independent", *heads).split() if heads else [None]
    if len(newest) > 1:
        raise InputError(
            f"these runs started from commits that have diverged, {listed([str(each)[:10] for each in newest])}; "
            f"first run `git branch {branch.name} COMMIT` with the commit to start from"
        )
    return newest[0]
