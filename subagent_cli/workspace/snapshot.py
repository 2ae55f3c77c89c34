"""A working tree as a git tree, without touching its index, stash or files."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from .git import Git, GitError, nul_separated

SUBMODULE, ABSENT = "160000", "000000"


class Change(NamedTuple):
    path: str
    old_mode: str
    new_mode: str


@contextmanager
def scratch_index(git: Git) -> Iterator[Git]:
    """A copy of the index, which knows the tracked files that are ignored, and spares hashing the unchanged ones."""
    with tempfile.TemporaryDirectory() as scratch:
        with suppress(FileNotFoundError):
            shutil.copy2(os.path.join(git.folder, git("rev-parse", "--git-path", "index")), f"{scratch}/index")
        yield git._replace(index_file=f"{scratch}/index")


def snapshot(repository: Git, known: str | None = None) -> str:
    """The tree of all that git does not ignore, as it is on disk.

    The files of the commit `known` are in it for as long as they exist, so that untracking one is no deletion.
    """
    root = repository.folder
    with scratch_index(repository) as git:
        # These two marks make git overlook a file's changes. A sparse checkout uses the second for absent files.
        marks = [(entry[0], entry[2:]) for entry in git("ls-files", "-vz").split("\0")[:-1]]
        marked = [path for mark, path in marks if (mark == "S" or mark.islower()) and os.path.lexists(f"{root}/{path}")]
        for unmark in ("--no-assume-unchanged", "--no-skip-worktree") if marked else ():
            git("update-index", unmark, "-z", "--stdin", input=nul_separated(marked))
        try:
            git("add", "--all", "--sparse")
        except GitError as error:
            raise GitError(f"{error}\nHave git ignore that path, or give a repository there a commit.") from None
        tree = git("write-tree")
        gone = [each.path for each in changes(git, known, tree) if each.new_mode == ABSENT] if known else []
        if kept := [path for path in gone if os.path.isfile(full := f"{root}/{path}") and _is_direct(full)]:
            git("update-index", "--add", "-z", "--stdin", input=nul_separated(kept))
            return git("write-tree")
        return tree


def _is_direct(path: str) -> bool:
    return os.path.realpath(os.path.dirname(path)) == os.path.dirname(path)


def commit(git: Git, tree: str, parent: str, message: str) -> str:
    return git("commit-tree", "--no-gpg-sign", "-p", parent, "-m", message, tree)


def changes(git: Git, old: str, new: str) -> list[Change]:
    fields = git("diff-tree", "-r", "-z", "--no-renames", old, new).split("\0")[:-1]
    return [Change(path, *facts[1:].split()[:2]) for facts, path in zip(fields[::2], fields[1::2], strict=True)]
