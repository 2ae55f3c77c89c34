"""Running a check again without what the child has done to its measure."""

import os
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from ..core.calls import listed
from ..core.changes import Change
from ..core.settings import Settings
from ..system.git import SUBMODULE, Git
from ..worktrees.trees import ABSENT, LINK, changes, patched, removals_first
from . import manifests
from .protected import Protected, is_setting

_CODE = re.compile(r".*\.(py|[cm]?[jt]sx?|go|rs|rb|java|kt|cs|php|swift|scala|sh|bats|t|exs?|c|cc|cpp|dart|lua)")
# How the usual runners say that an assertion has failed, and not that tests or coverage are lacking.
_A_TEST_FAILED = re.compile(
    r"(?ma)\b[1-9]\d* (failed|failing|failures?)\b|\(failures=|^\W+fail [1-9]|^--- FAIL|^not ok"
    r"|Assertion\w*Error|^\s+\d+\) "
)

Attempt = Callable[[Sequence[Change]], Generator[float, None, str | None]]
"""It runs the check on the files with these changes undone, and returns the failure, if any."""


class Made(NamedTuple):
    """What a child has made of the files in `root`. Both `base` and `tree` are known to `git`."""

    git: Git
    root: str
    base: str
    tree: str


class Touched(NamedTuple):
    """A child's changes to protected files. `undoing` leads from those to the files to check with."""

    changed: Sequence[Change] = ()
    undoing: Sequence[Change] = ()
    new_tests: Sequence[Change] = ()


class Dependence(NamedTuple):
    """The check passes only with these changes. Without them, it has this failure."""

    changes: Sequence[Change]
    failure: str

    @property
    def reason(self) -> str:
        return f"it passes only with its changes to protected files: {paths_of(self.changes)}\nWithout, {self.failure}"


def paths_of(made: Iterable[Change]) -> str:
    return listed([each.path for each in made])


def find_touched(made: Made, settings: Settings, check: str | None, folder: str) -> Touched:
    """`folder` is where the check is run."""
    git = made.git
    if not (found := [each for each in changes(git, made.base, made.tree) if SUBMODULE not in each[1:3]]):
        return Touched()
    existing = set(git.paths("ls-tree", "-r", "--name-only", made.base))
    protected = Protected(settings, made.root, check or "", folder, existing, partial(_file_of, git, made.base))
    changed, undoing, new_tests = [], [], []
    for change in found:
        kind = protected.kind(change.path)
        if kind == "test" and change.old_mode == ABSENT:
            if _CODE.fullmatch(change.path):
                new_tests.append(change)
        elif kind and (undone := _undone(git, change, protected) if kind == "setting" else change.undone):
            changed.append(change)
            undoing.append(undone)
    return Touched(changed, undoing, new_tests)


def dependence(touched: Touched, attempt: Attempt) -> Generator[float, None, Dependence | None]:
    """The old tests are tried alone first, since a new one may need a helper that the child has added to an old file.

    A check may also need the new tests, as for its coverage. Then it is enough that it passes with those.
    """
    removals = [each.undone for each in touched.new_tests]
    if not (touched.changed or removals) or not (alone := (yield from attempt([*touched.undoing, *removals]))):
        return None
    if touched.changed:
        failure = (yield from attempt(touched.undoing)) if removals else alone
        if failure:
            return Dependence(touched.changed, alone if _A_TEST_FAILED.search(alone) else failure)
    return Dependence(touched.new_tests, alone) if _A_TEST_FAILED.search(alone) else None


def swap_for(git: Git, tree: str, undoing: Sequence[Change]) -> list[Change]:
    """All that must change on disk. A file may stand where a folder was."""
    return changes(git, tree, patched(git, tree, removals_first(undoing)))


def with_ignored(git: Git, root: str, tree: str, paths: Iterable[str]) -> str:
    """The tree with those of these ignored files that a runner would obey."""
    return patched(git, tree, _hashed(git, root, filter(is_setting, paths)))


def patch_of(git: Git, made: Sequence[Change]) -> bytes:
    empty = git("mktree")
    old, new = (patched(git, empty, side) for side in ([each.undone for each in made], made))
    return git.run("diff-tree", "-r", "--patch", "--binary", old, new).stdout


def _hashed(git: Git, root: str, paths: Iterable[str]) -> Iterator[Change]:
    for path in paths:
        if os.path.realpath(full := f"{root}/{path}") == full and os.path.isfile(full) and os.access(full, os.R_OK):
            id = git("hash-object", "-w", "--no-filters", "--", full)
            yield Change(path, ABSENT, "100644", "0" * len(id), id)


def _undone(git: Git, change: Change, protected: Protected) -> Change | None:
    """None if the change to this file of settings is harmless."""
    name, read = os.path.basename(change.path), partial(_content, git)
    if change.new_mode in (ABSENT, LINK) or name not in (*manifests.SHARED, "conftest.py"):
        return change.undone
    old, new = None if change.old_mode == ABSENT else read(change.old_id), read(change.new_id)
    if name == "conftest.py":
        return None if manifests.only_adds_fixtures(old, new) else change.undone
    if not manifests.changes_settings(name, old, new, has_tests=protected.has_tests):
        return None
    if old is None:
        return change.undone
    return change.undone._replace(
        new_id=git("hash-object", "-w", "--stdin", input=manifests.with_old_settings(old, new))
    )


def _file_of(git: Git, tree: str, path: str) -> bytes:
    return _content(git, f"{tree}:{path}")


def _content(git: Git, name: str) -> bytes:
    return git.run("cat-file", "blob", name, ok=(0, 128)).stdout
