"""Questions about a folder that may be in a git checkout: its branch, and what git ignores there."""

import os
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from .git import Git, NoGitError, nearest_dot_git, nul_separated, root_of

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


def unignored(git: Git) -> list[str]:
    """The files in git's folder, from there. Outside a repository, that is all of them."""
    if root_of(git):
        return git("ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")[:-1]
    return [os.path.relpath(f"{at}/{name}", git.folder) for at, _, names in os.walk(git.folder) for name in names]


def ignored(paths: Iterable[str], git: Git) -> set[str]:
    """The paths that git ignores, or that lead through links to such a file or into a `.git`.

    A repository inside that of git's folder may itself be ignored there.
    """
    git = git._replace(env={**git.env, "GIT_ALLOW_PROTOCOL": "none"})  # A repository there may be a child's.
    root_at = cache(lambda folder: folder and root_of(git.at(folder)))
    found, top = set(), root_at(nearest_dot_git(git.folder))
    by_root: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for path in paths:
        folder, name = os.path.split(path)
        for form in {os.path.realpath(path), os.path.join(os.path.realpath(folder), name)}:
            if ".git" in form.split("/"):
                found.add(path)
                continue
            while root := root_at(nearest_dot_git(os.path.dirname(form))):
                by_root[root][f"./{os.path.relpath(form, root)}"].append(path)
                if not (form := root).startswith(f"{top}/"):
                    break
    for root, names in by_root.items():
        asked = nul_separated(names)
        for name in git.at(root)("check-ignore", "-z", "--stdin", input=asked, ok=(0, 1)).split("\0")[:-1]:
            found.update(names[name])
    return found
