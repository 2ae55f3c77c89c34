"""Noticing that a folder has moved to another branch."""

from .git import Git, NoGitError, nearest_dot_git

DETACHED = "a detached HEAD"


def branch_of(git: Git) -> str | None:
    """None outside a repository, or where git cannot tell."""
    try:
        if not nearest_dot_git(git.folder):
            return None
        if branch := git("symbolic-ref", "--quiet", "HEAD", ok=(0, 1, 128)):
            return branch.removeprefix("refs/heads/")
        return DETACHED if git("rev-parse", "--quiet", "--verify", "HEAD", ok=(0, 1, 128)) else None
    except NoGitError:
        return None


def drift(git: Git, recorded: str | None) -> str | None:
    """Words for a folder that has left the recorded branch."""
    if recorded and (now := branch_of(git)) and now != recorded:
        return f"{git.folder} was on {recorded}, and is now on {now}"
    return None
