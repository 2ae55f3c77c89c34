"""Trees and commits, made without touching an index, a stash or a file."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from .git import Git, GitError, nul_separated

SUBMODULE, LINK, ABSENT = "160000", "120000", "000000"


class Change(NamedTuple):
    path: str
    old_mode: str
    new_mode: str
    old_id: str
    new_id: str

    @property
    def undone(self) -> "Change":
        return Change(self.path, self.new_mode, self.old_mode, self.new_id, self.old_id)


@contextmanager
def scratch_index(git: Git, changes: Iterable[Change] = (), *, tree: str | None = None) -> Iterator[Git]:
    """git with an index of its own, which holds the tree, if any, with these changes made."""
    import tempfile  # It would add to the memory of every worker.

    with tempfile.TemporaryDirectory() as scratch:
        git = git._replace(index_file=f"{scratch}/index")
        if tree:
            git("read-tree", "--no-sparse-checkout", tree)
        if lines := [f"{each.new_mode} {each.new_id}\t{each.path}" for each in changes]:
            git("update-index", "-z", "--index-info", input=nul_separated(lines))
        yield git


def snapshot(repository: Git, known: str | None = None) -> str:
    """The tree of all that git does not ignore, as it is on disk.

    The files of the commit `known` are in it for as long as they exist, so that untracking one is no deletion.
    """
    import shutil  # It would add to the memory of every worker.

    root = repository.folder
    with scratch_index(repository) as git:
        # The real index knows the tracked files that are ignored, and spares hashing the unchanged ones.
        with suppress(FileNotFoundError):
            shutil.copy2(os.path.join(root, repository("rev-parse", "--git-path", "index")), str(git.index_file))
        # These two marks make git overlook a file's changes. A sparse checkout uses the second for absent files.
        marks = [entry for entry in git("ls-files", "-vz").split("\0")[:-1] if entry[0] == "S" or entry[0].islower()]
        marked = [entry[2:] for entry in marks if os.path.lexists(f"{root}/{entry[2:]}")]
        for unmark in ("--no-assume-unchanged", "--no-skip-worktree") if marked else ():
            git("update-index", unmark, "-z", "--stdin", input=nul_separated(marked))
        try:
            # git would enter a submodule, and obey what a sandboxed child has put there.
            spared = (f":(exclude,literal){path}" for path in (submodules(git) if git.guards else ()))
            git("add", "--all", "--sparse", "--", *spared)
        except GitError as error:
            raise GitError(
                f"{error}\nAdd that path to .gitignore or, if it is a repository with no commits, make a commit in it."
            ) from None
        tree = git("write-tree")
        gone = [each.path for each in changes(git, known, tree) if each.new_mode == ABSENT] if known else []
        if kept := [path for path in gone if os.path.isfile(full := f"{root}/{path}") and _is_direct(full)]:
            git("update-index", "--add", "-z", "--stdin", input=nul_separated(kept))
            return git("write-tree")
        return tree


def submodules(git: Git) -> list[str]:
    """Those that the index has."""
    entries = git("ls-files", "--stage", "-z").split("\0")
    return [entry.partition("\t")[2] for entry in entries if entry.startswith(SUBMODULE)]


def _is_direct(path: str) -> bool:
    return os.path.realpath(os.path.dirname(path)) == os.path.dirname(path)


def commit(git: Git, tree: str, *parents: str, message: str = "Work in progress") -> str:
    """One for our own refs. `tree` may be a commit too."""
    options = (word for parent in parents for word in ("-p", parent))
    return git("commit-tree", "--no-gpg-sign", *options, f"{tree}^{{tree}}", input=message.encode(errors="replace"))


def changes(git: Git, old: str, new: str) -> list[Change]:
    fields = git("diff-tree", "-r", "-z", "--no-renames", old, new).split("\0")[:-1] if old != new else []
    return [Change(path, *facts[1:].split()[:4]) for facts, path in zip(fields[::2], fields[1::2], strict=True)]


def changed_paths(git: Git, old: str, new: str) -> set[str]:
    return {change.path for change in changes(git, old, new)}


def filtered(git: Git, paths: Iterable[str]) -> list[str]:
    """Those that go through a filter on their way into git."""
    fields = git("check-attr", "-z", "--stdin", "filter", input=nul_separated(paths)).split("\0")[:-1]
    return [path for path, name in zip(fields[::3], fields[2::3], strict=True) if name not in ("unspecified", "unset")]


def patched(git: Git, tree: str, made: Iterable[Change]) -> str:
    """The tree with these changes made."""
    if not (made := list(made)):
        return tree
    with scratch_index(git, made, tree=tree) as scratch:
        return scratch("write-tree")


def rewound(git: Git, now: str, before: str, after: str) -> str:
    """A tree that was cut off on its way from `before` to `after`, without those changes that it had got to."""
    differing = changed_paths(git, after, now)
    return patched(git, now, (each.undone for each in changes(git, before, after) if each.path not in differing))
