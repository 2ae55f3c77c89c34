"""What is on disk in a worktree: a tree of all that git would take, and a list of the rest."""

import os
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from ..store.files import entries
from ..system.git import SUBMODULE, Git, GitError, nul_separated
from .caches import caches_around, is_cache
from .repository import PrivateRepository
from .state import Signature
from .trees import ABSENT, changed_paths, changes, patched, scratch_index

Files = Mapping[str, Signature]
"""Paths from the top of a worktree. A cache stands as one, with a slash at its end."""


class Scan(NamedTuple):
    tree: str
    ignored: Files
    out_of_reach: Files
    """No commit can hold these either: they are in a submodule or a nested repository, or cannot be read."""
    unmerged: Sequence[str]

    @property
    def unseen(self) -> Files:
        return {**self.ignored, **self.out_of_reach}


def scan(repository: PrivateRepository, childs: Git, head: str, known: Sequence[str], *, has_index: bool) -> Scan:
    """`head` is the commit that the child is on. Unless it `has_index`, its git folder has nothing more to say.

    The files of the `known` trees are in it for as long as they exist, so that to untrack one is not to delete it.
    """
    root, staged = repository.path, _staged(childs) if has_index else {}
    with scratch_index(repository.files.configured("core.sparseCheckout=false")) as git:
        with suppress(FileNotFoundError):
            shutil.copy2(repository.index, str(git.index_file))
        git("read-tree", "--reset", head)
        _drop(git, [path for path, how in staged.items() if how == "D"])
        # git would enter a submodule, and obey what a sandboxed child has put there.
        differing = _statuses(git, "diff-files", f"--ignore-submodules={'all' if repository.is_sandboxed else 'dirty'}")
        if gone := {path for path, how in differing.items() if how == "D"}:
            _drop(git, gone.difference(_sparse(childs) if has_index else repository.left_out()))
        new = {*git.paths("ls-files", "--others", "--exclude-standard")}
        new -= in_new_caches(git, new, known[0])
        ignored = _ignored_by(childs, new) if has_index else set()
        wanted = (new - ignored) | (differing.keys() - gone)
        wanted |= {path for path, how in staged.items() if how in ("A", "U") and _is_file(f"{root}/{path}")}
        closed = {path for path in wanted if path.endswith("/") or not _is_readable(f"{root}/{path}")}
        tree = _add(git, wanted - closed)
        dropped = {each.path for other in known for each in changes(git, other, tree) if each.new_mode == ABSENT}
        if untracked := {path for path in dropped if _is_file(f"{root}/{path}")} - closed:
            tree = _add(git, untracked)
        if any(os.path.isdir(f"{root}/{path}") for path in differing):
            tree = _without_stale_submodules(git, head, known[0], tree)
        ignored -= untracked
        ignored.update(git.paths("ls-files", "--others", "--ignored", "--exclude-standard", "--directory"))
        closed.update(_in_submodules(repository, git, tree))
    return Scan(
        tree, files_under(root, ignored), files_under(root, closed), [path for path in staged if staged[path] == "U"]
    )


def files_under(root: str, tops: Iterable[str]) -> dict[str, Signature]:
    """The files and links at these paths or below them."""
    tops = {top.rstrip("/") for top in tops}
    in_caches = caches_around(root, tops, is_ignored=True)
    found: dict[str, Signature] = {f"{folder}/": () for folder in in_caches.values()}
    due = list(tops - in_caches.keys())
    while due:
        path = due.pop()
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            facts = os.lstat(full := f"{root}/{path}")
            if is_cache(full, is_ignored=True):
                found[f"{path}/"] = ()
            elif stat.S_ISDIR(facts.st_mode):
                due += [f"{path}/{name}" for name in entries(full)]
            elif stat.S_ISREG(facts.st_mode) or stat.S_ISLNK(facts.st_mode):
                found[path] = [facts.st_size, facts.st_mtime_ns]
    return found


def in_new_caches(git: Git, paths: Iterable[str], start: str) -> set[str]:
    """The paths in a cache that the project has forgotten to ignore. A folder that it tracks is no cache."""
    if not (found := caches_around(git.folder, paths, is_ignored=False)):
        return set()
    tracked = set(git.paths("ls-tree", "-rd", "--name-only", start))
    return {path for path, folder in found.items() if folder not in tracked}


def _staged(childs: Git) -> dict[str, str]:
    try:
        return _statuses(childs, "diff-index", "--cached", "--ignore-submodules", "HEAD", "--")
    except GitError:  # It has wrecked its index.
        return {}


def _statuses(git: Git, command: str, *options: str) -> dict[str, str]:
    fields = git.paths(command, "--name-status", "--no-renames", *options)
    return dict(zip(fields[1::2], fields[::2], strict=True))


def _sparse(childs: Git) -> Iterator[str]:
    return (entry[2:] for entry in childs.paths("ls-files", "-t") if entry[0] == "S")


def _ignored_by(childs: Git, paths: Collection[str]) -> set[str]:
    """The child has an `info/exclude` of its own."""
    if not (asked := nul_separated(f"./{path}" for path in paths if not path.endswith("/"))):
        return set()
    return {path[2:] for path in childs.paths("check-ignore", "--stdin", input=asked, ok=(0, 1, 128))}


def _drop(git: Git, paths: Collection[str]) -> None:
    if paths:
        git("update-index", "--force-remove", "-z", "--stdin", input=nul_separated(paths))


def _add(git: Git, paths: Collection[str]) -> str:
    if paths:
        git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", input=nul_separated(sorted(paths)))
    return git("write-tree")


def _without_stale_submodules(git: Git, head: str, start: str, tree: str) -> str:
    """A merge moves a submodule's entry, and leaves its folder where it was."""
    moved = [each for each in changes(git, head, tree) if each.old_mode == each.new_mode == SUBMODULE]
    if not moved:
        return tree
    new = changed_paths(git, start, tree)
    return patched(git, tree, (each.undone for each in moved if each.path not in new))


def _in_submodules(repository: PrivateRepository, git: Git, tree: str) -> Iterator[str]:
    """What a submodule holds beyond a commit that its remote has."""
    for entry in git.paths("ls-tree", "-rd", tree):
        if not entry.startswith(SUBMODULE):
            continue
        path = entry.partition("\t")[2]
        inner = git.at(f"{repository.path}/{path}")
        if repository.is_sandboxed or not os.path.exists(f"{inner.folder}/.git"):
            yield path
            continue
        changed = [each[3:] for each in inner.paths("status", "--porcelain", "--no-renames", "--untracked-files=all")]
        yield from (f"{path}/{name}" for name in changed)
        has_deleted = not all(os.path.lexists(f"{inner.folder}/{name}") for name in changed)
        if has_deleted or inner("rev-list", "-1", "--all", "--not", "--remotes", "--tags"):
            yield f"{path}/.git"


def _is_file(path: str) -> bool:
    """Whether it is a file or a link, with no link on the way to it."""
    is_direct = os.path.realpath(os.path.dirname(path)) == os.path.dirname(path)
    return is_direct and (os.path.islink(path) or os.path.isfile(path))


def _is_readable(path: str) -> bool:
    return os.path.islink(path) or os.access(path, os.R_OK) or not os.path.exists(path)
