"""Running a check again without what the child has done to its measure."""

import os
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from functools import partial
from typing import Literal, NamedTuple

from ..core.calls import FailedCommand, listed
from ..core.changes import Change
from ..core.settings import Settings
from ..system.git import SUBMODULE, Git
from ..worktrees.trees import ABSENT, LINK, changes, patched, removals_first
from . import manifests
from .named import named_paths
from .protected import Protected, is_setting, is_test_case

_CODE = re.compile(r".*\.(py|[cm]?[jt]sx?|go|rs|rb|java|kt|cs|php|swift|scala|sh|bats|t|exs?|c|cc|cpp|dart|lua)")
# How the usual runners say that a test has failed, and that they lack tests or coverage.
_A_TEST_FAILED = re.compile(
    r"(?ma)\b[1-9]\d* (failed|failing|failures?|errors?)\b|\(failures=|^\W+fail [1-9]|^--- FAIL|^not ok"
    r"|Assertion\w*Error|^\s+\d+\) "
)
_LACKS_TESTS = re.compile(
    r"(?i)no tests? (ran|found|files|to run|matched)|ran 0 tests|\d deselected in|not found: |has no attribute 'test"
    r"|required test coverage|coverage (failure|threshold|for .* does not meet)"
)
_ANY_TROUBLE = re.compile(r"(?i)fail|error|exception|panic")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")

PUT_BACK = (
    "Put those files back as they were, and do the task without changing them. If the task cannot be done so, keep "
    "them, and begin your answer with the reason: a person will then decide."
)

Attempt = Callable[[Sequence[Change]], Generator[float, None, FailedCommand | None]]
"""It runs the check on the files with these changes made, and returns the failure, if any."""


class Made(NamedTuple):
    """What a child has made of the files in `root`. Both `base` and `tree` are known to `git`."""

    git: Git
    root: str
    base: str
    tree: str


class Touched(NamedTuple):
    """A child's changes to protected files, and the changes that lead from there to the files to check with."""

    changed: Sequence[Change] = ()
    old_tests: Sequence[Change] = ()
    old_settings: Sequence[Change] = ()
    new_tests: Sequence[Change] = ()
    new_data: Sequence[Change] = ()
    """The other new files among the tests."""

    def and_also(self, needed: "Dependence | None") -> list[Change]:
        return list(dict.fromkeys([*self.changed, *(needed.changes if needed else ())]))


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
    list_files = partial(git.paths, "ls-tree", "-r", "--name-only", made.base)
    protected = Protected(settings, made.root, check or "", folder, list_files, partial(_file_of, git, made.base))
    changed, old_tests, old_settings, new_tests, new_data = (list[Change]() for _ in Touched._fields)
    for change in found:
        kind = protected.kind(change.path, is_new=change.old_mode == ABSENT)
        if kind == "test" and change.old_mode == ABSENT:
            (new_tests if _CODE.fullmatch(change.path) else new_data).append(change)
        elif kind and (undone := _undone(git, change, protected) if kind == "setting" else change.undone):
            changed.append(change)
            (old_tests if kind != "setting" and is_test_case(change.path) else old_settings).append(undone)
    return Touched(changed, old_tests, old_settings, new_tests, new_data)


def dependence(touched: Touched, attempt: Attempt) -> Generator[float, None, Dependence | None]:
    """The old tests are tried alone first, since a new one may need a helper that the child has added to an old file.

    If none fails, the check may only lack the new ones, as for its coverage. Then it is enough to pass with those.
    """
    if not (touched.changed or touched.new_tests):
        return None
    originals = [*touched.old_tests, *touched.old_settings]
    without_new = [*originals, *(each.undone for each in touched.new_tests)]
    alone = yield from attempt([*without_new, *(each.undone for each in touched.new_data)])
    if alone and touched.new_data and not (yield from attempt(without_new)):  # An old test may need a new fixture.
        return None
    if not alone:
        return None
    kind = _kind_of(alone.output)
    if undoing := touched.old_settings if kind == "lack" else originals:
        failure = alone if undoing == without_new else (yield from attempt(undoing))
        if failure:
            return Dependence(touched.changed, (alone if kind == "failed" else failure).words)
    return Dependence(touched.new_tests, alone.words) if kind == "failed" and touched.new_tests else None


def _kind_of(output: str) -> Literal["failed", "lack", "unknown"]:
    plain = _COLOUR.sub("", output)
    if _LACKS_TESTS.search(plain) and not _A_TEST_FAILED.search(plain):
        return "lack"
    return "failed" if _A_TEST_FAILED.search(plain) or _ANY_TROUBLE.search(plain) else "unknown"


def swap_for(git: Git, tree: str, undoing: Sequence[Change]) -> list[Change]:
    """All that must change on disk. A file may stand where a folder was."""
    return changes(git, tree, patched(git, tree, removals_first(undoing)))


def obeyed(settings: Settings, root: str, ignored: Iterable[str]) -> list[str]:
    """Those of these ignored files that are settings, or scripts that the check names. Others may be what it builds."""
    named = named_paths(settings.verification.check or "", settings.cwd)
    return [
        path for path in ignored if is_setting(path) or (f"{root}/{path}" in named and path.endswith((".sh", ".py")))
    ]


def with_files(git: Git, tree: str, root: str, paths: Iterable[str]) -> str:
    """The tree with these files as they are in that folder."""
    return patched(git, tree, _hashed(git, root, paths))


def patch_of(git: Git, made: Sequence[Change]) -> bytes:
    empty = git("mktree")
    old, new = (patched(git, empty, side) for side in ([each.undone for each in made], made))
    return git.run("diff-tree", "-r", "--patch", "--binary", old, new).stdout


def _hashed(git: Git, root: str, paths: Iterable[str]) -> Iterator[Change]:
    for path in paths:
        if os.path.realpath(full := f"{root}/{path}") == full and os.path.isfile(full) and os.access(full, os.R_OK):
            id = git("hash-object", "-w", "--no-filters", "--", full)
            yield Change(path, ABSENT, "100755" if os.access(full, os.X_OK) else "100644", "0" * len(id), id)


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
