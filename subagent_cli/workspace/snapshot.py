"""A working tree as a git tree, without touching its index, stash or files."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from .git import GitError, git, nul_separated

SUBMODULE, ABSENT = "160000", "000000"


class Change(NamedTuple):
    path: str
    old_mode: str
    new_mode: str


@contextmanager
def scratch_index(root: str) -> Iterator[str]:
    """A copy of the index, which knows the tracked files that are ignored, and spares hashing the unchanged ones."""
    with tempfile.TemporaryDirectory() as scratch:
        with suppress(FileNotFoundError):
            shutil.copy2(os.path.join(root, git(root, "rev-parse", "--git-path", "index")), f"{scratch}/index")
        yield f"{scratch}/index"


def snapshot(root: str, known: str | None = None) -> str:
    """The tree of all that git does not ignore, as it is on disk.

    The files of the commit `known` are in it for as long as they exist, so that untracking one is no deletion.
    """
    with scratch_index(root) as index:
        # These two marks make git overlook a file's changes. A sparse checkout uses the second for absent files.
        marks = [(entry[0], entry[2:]) for entry in git(root, "ls-files", "-vz", index=index).split("\0")[:-1]]
        marked = [path for mark, path in marks if (mark == "S" or mark.islower()) and os.path.lexists(f"{root}/{path}")]
        for unmark in ("--no-assume-unchanged", "--no-skip-worktree") if marked else ():
            git(root, "update-index", unmark, "-z", "--stdin", index=index, input=nul_separated(marked))
        try:
            git(root, "add", "--all", "--sparse", index=index)
        except GitError as error:
            raise GitError(f"{error}\nHave git ignore that path, or give a repository there a commit.") from None
        tree = git(root, "write-tree", index=index)
        gone = [each.path for each in changes(root, known, tree) if each.new_mode == ABSENT] if known else []
        if kept := [path for path in gone if os.path.isfile(full := f"{root}/{path}") and _is_direct(full)]:
            git(root, "update-index", "--add", "-z", "--stdin", index=index, input=nul_separated(kept))
            return git(root, "write-tree", index=index)
        return tree


def _is_direct(path: str) -> bool:
    return os.path.realpath(os.path.dirname(path)) == os.path.dirname(path)


def commit(root: str, tree: str, parent: str, message: str) -> str:
    return git(root, "commit-tree", "--no-gpg-sign", "-p", parent, "-m", message, tree)


def changes(root: str, old: str, new: str) -> list[Change]:
    fields = git(root, "diff-tree", "-r", "-z", "--no-renames", old, new).split("\0")[:-1]
    return [Change(path, *facts[1:].split()[:2]) for facts, path in zip(fields[::2], fields[1::2], strict=True)]
