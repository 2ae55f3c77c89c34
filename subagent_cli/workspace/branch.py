"""Noticing that a folder has moved to another branch."""

import shutil

from .git import git, root_of

DETACHED = "a detached HEAD"


def branch_of(folder: str) -> str | None:
    """None outside a repository, or where git cannot tell."""
    if not root_of(folder) or not shutil.which("git"):
        return None
    result = git(folder, "symbolic-ref", "--quiet", "HEAD", ok=(0, 1, 128))
    if result:
        return result.removeprefix("refs/heads/")
    return DETACHED if git(folder, "rev-parse", "--quiet", "--verify", "HEAD", ok=(0, 1, 128)) else None


def drift(folder: str, recorded: str | None) -> str | None:
    """Words for a folder that has left the recorded branch."""
    if recorded and (now := branch_of(folder)) and now != recorded:
        return f"{folder} was on {recorded}, and is now on {now}"
    return None
