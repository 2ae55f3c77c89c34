"""Trees and commits, made without touching an index, a stash or a file."""

import os
import re
import shutil
import tempfile
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from ..core.calls import cut_patch
from ..core.changes import Change
from ..system.git import FullDiskError, Git, GitError, nul_separated, one_a_line

LINK, ABSENT = "120000", "000000"
_ID = re.compile("[0-9a-f]{40}|[0-9a-f]{64}")
_COMPARE = ("diff-tree", "-r", "--no-renames", "--ignore-submodules=none")
_COMPARISONS_KEPT = 128


@contextmanager
def scratch_index(git: Git, changes: Iterable[Change] = (), *, tree: str | None = None) -> Iterator[Git]:
    """git with an index of its own, which holds the tree, if any, with these changes made."""
    with tempfile.TemporaryDirectory() as scratch:
        git = git._replace(index_file=f"{scratch}/index").configured("index.sparse=false")
        if tree:
            git("read-tree", "--no-sparse-checkout", tree)
        stage(git, changes)
        yield git


def stage(git: Git, changes: Iterable[Change]) -> None:
    if lines := [f"{each.new_mode} {each.new_id}\t{each.path}" for each in changes]:
        git("update-index", "-z", "--index-info", input=nul_separated(lines))


def snapshot(checkout: Git, *, skips_trouble: bool = False) -> str:
    """The tree of all that git does not ignore in the user's checkout, as it is on disk."""
    root = checkout.folder
    with scratch_index(checkout) as git:
        # The real index knows the tracked files that are ignored, and spares hashing the unchanged ones.
        with suppress(FileNotFoundError):
            shutil.copy2(f"{checkout.own_folder()}/index", str(git.index_file))
        # These two marks make git overlook a file's changes. A sparse checkout uses the second for absent files.
        marks = [entry for entry in git.paths("ls-files", "-v") if entry[0] == "S" or entry[0].islower()]
        if marked := [entry[2:] for entry in marks if os.path.lexists(f"{root}/{entry[2:]}")]:
            for unmark in ("--no-assume-unchanged", "--no-skip-worktree"):
                git("update-index", unmark, "-z", "--stdin", input=nul_separated(marked))
        try:
            git("add", "--all", "--sparse", "--ignore-errors", ok=(0, 1) if skips_trouble else (0,))
        except FullDiskError:
            raise
        except GitError as error:
            raise GitError(
                f"{error}\nAdd that path to .gitignore or, if it is a repository with no commits, make a commit in it."
            ) from None
        return git("write-tree")


def tree_of(git: Git, commit: str) -> str:
    return trees_of(git, commit)[0]


def trees_of(git: Git, *names: str) -> list[str]:
    """Each names a commit or a tree."""
    if git.trees and all(name in git.trees for name in names):
        return [git.trees[name] for name in names]
    trees = git("rev-parse", *(f"{name}^{{tree}}" for name in names)).split()
    for name, tree in zip(names, trees, strict=True):
        note_tree(git, name, tree)
    return trees


def note_tree(git: Git, name: str, tree: str) -> None:
    """Spare `trees_of` a call to git. Only an id is noted, since any other name may move."""
    if git.trees is not None and _ID.fullmatch(name) and _ID.fullmatch(tree):
        git.trees[name] = git.trees[tree] = tree


def commit(git: Git, tree: str, *parents: str, message: str = "Work in progress") -> str:
    """Make a commit under our own identity. `tree` may be a commit too."""
    options = (word for parent in parents for word in ("-p", parent))
    return git("commit-tree", "--no-gpg-sign", *options, f"{tree}^{{tree}}", input=message.encode(errors="replace"))


def changes(git: Git, old: str, new: str) -> list[Change]:
    if old == new:
        return []
    known = git.compared if git.compared is not None and _ID.fullmatch(old) and _ID.fullmatch(new) else {}
    if (fields := known.get((old, new))) is None:
        if len(known) >= _COMPARISONS_KEPT:
            known.clear()
        fields = known[old, new] = git.paths(*_COMPARE, old, new)
    return [Change(path, *facts[1:].split()[:4]) for facts, path in zip(fields[::2], fields[1::2], strict=True)]


def compare_ahead(git: Git, pairs: Sequence[tuple[str, str]]) -> None:
    """Ask git at once about these pairs of ids, so that `changes` need not ask about each."""
    if git.compared is None or not pairs:
        return
    pairs = pairs[: _COMPARISONS_KEPT // 2]  # More would be forgotten before they are used.
    trees = trees_of(git, *(id for pair in pairs for id in pair))
    lines = [f"{old} {new}" for old, new in zip(trees[::2], trees[1::2], strict=True)]
    output = git.run(*_COMPARE, "-z", "--stdin", input=one_a_line(lines)).stdout
    found, fields = list[list[str]](), iter(os.fsdecode(output).split("\0"))
    for field in fields:
        *echoes, facts = field.split("\n")  # git repeats each line that it was given, before that pair's changes.
        found += ([] for _ in echoes)
        if facts:
            found[-1] += [facts, next(fields)]
    git.compared.clear()
    git.compared.update(zip(pairs, found, strict=True))


def changed_paths(git: Git, old: str, new: str) -> set[str]:
    return {change.path for change in changes(git, old, new)}


def shortened_patch(git: Git, old: str, new: str, longest: int) -> str:
    """The changes as a model is shown them: a list of the files, and as much of the patch as fits."""
    patch = (
        git.run("diff-tree", "-r", "--find-renames", "--stat=200", "--patch", old, new).stdout if old != new else b""
    )
    return cut_patch(patch[: 4 * longest + 1].decode(errors="replace"), longest)


def filters(git: Git, paths: Iterable[str], *options: str) -> dict[str, str]:
    """The paths that go through a filter on their way into git, each with the filter's name."""
    fields = git.paths("check-attr", *options, "--stdin", "filter", input=nul_separated(paths))
    named = zip(fields[::3], fields[2::3], strict=True)
    return {path: name for path, name in named if name not in ("unspecified", "unset")}


def patched(git: Git, tree: str, made: Iterable[Change]) -> str:
    """The tree with these changes made."""
    if not (made := list(made)):
        return tree
    with scratch_index(git, made, tree=tree) as scratch:
        return scratch("write-tree")


def removals_first(made: Iterable[Change]) -> list[Change]:
    """A file may come where a folder goes."""
    return sorted(made, key=lambda each: each.new_mode != ABSENT)


def with_files_of(git: Git, tree: str, other: str, paths: Container[str]) -> str:
    """The tree with these paths as they are in the other."""
    return patched(git, tree, (each for each in changes(git, tree, other) if each.path in paths))


def rewound(git: Git, now: str, before: str, after: str) -> str:
    """A tree that was cut off on its way from `before` to `after`, without those changes that it had got to."""
    differing = changed_paths(git, after, now)
    return patched(git, now, (each.undone for each in changes(git, before, after) if each.path not in differing))
