"""Which files are a check's measure, and so are not for a child to change."""

import os
import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Literal

from ..core.settings import Settings
from ..system.claims import Claim
from .manifests import FOR_TESTS, SHARED
from .named import named_paths, words_in

Kind = Literal["test", "setting", "chosen"]
"""A file is `chosen` by `--protect`, or by being named in the check."""

_TEST_FOLDERS = r"(tests?|specs?|__tests__|__snapshots__|__mocks__|testdata|e2e|cypress|\w+[._]?Tests?)/"
_TEST_NAMES = (
    r"tests?([._-].*)?\.\w+|.*[._-](test|spec|unittest)s?\.\w+|.*(Tests?|Spec|[a-z0-9]IT)\.(java|kt|cs|php|swift|scala)"
    r"|run[_-]?tests?(\.\w+)?|.*\.(bats|t|snap|feature)"
)
_TEST = re.compile(rf"(.*/)?({_TEST_FOLDERS}.*|{_TEST_NAMES})", re.DOTALL)
_SETTING = re.compile(
    r"conftest\.py|\.?pytest\.(ini|toml)|\.coveragerc|noxfile\.py|(site|user)customize\.py"
    r"|(jest|vitest|vite|playwright|cypress|ava|eslint)\.(config|workspace|setup)\..*|karma\.conf\..*|bunfig\.toml"
    r"|\.(mocha|nyc|c8|tap|npm|yarn|eslint)rc(\..*)?|\.eslintignore|tsconfig.*\.json|\.rspec|phpunit\.xml.*|nextest\.toml"
    r"|\.?mypy\.ini|pyrightconfig\.json|\.?ruff\.toml|\.flake8|\.?pylintrc|\.golangci\..*"
    r"|(GNUm|[Mm])akefile|\.?[Jj]ustfile|Rakefile|Taskfile\.ya?ml"
)
_RUNNER = re.compile(r"run[_-]?tests?(\.\w+)?|.*\.(ba)?sh")
_SHADOWS = re.compile(r"(pytest|unittest|mypy)(\.py|/.*)")  # `python -m` finds these before the real ones.
_MAY_BE_NEW = re.compile(r"Makefile|justfile|tsconfig.*\.json|vite\.config\..*")  # A task may be to write one.
_RUNS_TESTS = re.compile(r"(?i)(?<![a-z])(test|spec|check|verify|lint|expect|golden)(s|ed)?(?![a-z])")
_TASK_FILES = {"package.json": r"npm|pnpm|yarn|bun", "Makefile": "make", "justfile": "just"}


def is_setting(path: str) -> bool:
    return bool(_SETTING.fullmatch(os.path.basename(path)))


def is_test_case(path: str) -> bool:
    """Whether it is among the tests, and is no script that runs them."""
    return bool(_TEST.fullmatch(path)) and not _RUNNER.fullmatch(os.path.basename(path))


def is_test_or_setting(path: str) -> bool:
    return bool(_TEST.fullmatch(path)) or is_setting(path)


class Protected:
    """Paths start from `root`, and the check is run in `folder`.

    `list_files` and `read` give the files as they were before the work. A new file that is neither a test nor a
    setting is judged without them.
    """

    def __init__(
        self,
        settings: Settings,
        root: str,
        check: str,
        folder: str,
        list_files: Callable[[], Iterable[str]],
        read: Callable[[str], bytes],
    ) -> None:
        self._root, self._check, self._cwd = root, check, folder
        self._list_files, self._read = list_files, read
        self._users = Claim(settings.cwd, settings.verification.protect)
        names = (each for each in settings.access.only_write if not re.search(r"^!|(?<!\\)[*?]|/$", each))
        self._claimed = Claim(settings.cwd, list(names))
        self._words = {os.path.relpath(path, root) for path in named_paths(check, folder)}
        self._globs = [word for word in self._words if "*" in word or "?" in word]

    @cached_property
    def _existing(self) -> set[str]:
        return set(self._list_files())

    @cached_property
    def _test_folders(self) -> set[str]:
        return {folder for path in self._existing if _TEST.fullmatch(path) for folder in _folders_of(path)}

    @property
    def has_tests(self) -> bool:
        return bool(self._test_folders)

    def kind(self, path: str, *, is_new: bool) -> Kind | None:
        """A file that is new has a kind too, since it may change what the old tests do."""
        name = os.path.basename(path)
        verdict = self._users.verdict(f"{self._root}/{path}")
        if verdict is False or (not verdict and self._is_claimed(path)):
            return None
        if not is_new and (verdict or path in self._scripts or (self._is_named(path) and name not in SHARED)):
            return "chosen"
        if is_new and path in self._words:
            return None  # The check needs it.
        if is_new and _SHADOWS.fullmatch(os.path.relpath(f"{self._root}/{path}", self._cwd)):
            return "setting"
        if name in SHARED or is_setting(path):
            return "setting" if self._has_effect(path) else None
        return "test" if _TEST.fullmatch(path) and self.has_tests else None

    def _has_effect(self, path: str) -> bool:
        """Whether this file of settings could bear on what was there before."""
        folder, name = os.path.split(path)
        if FOR_TESTS.search(name):
            return folder in self._test_folders
        if path in self._existing:
            return True
        is_old_folder = not folder or any(each.startswith(f"{folder}/") for each in self._existing)
        return is_old_folder and not _MAY_BE_NEW.fullmatch(name)

    def _is_named(self, path: str) -> bool:
        depth = path.count("/")
        return path in self._words or any(fnmatchcase(path, glob) and glob.count("/") == depth for glob in self._globs)

    def _is_claimed(self, path: str) -> bool:
        """Whether a claim names the file itself, and not a folder of it."""
        full = f"{self._root}/{path}"
        is_shared = os.path.basename(path) in SHARED  # It is claimed for the sake of its dependencies.
        return not is_shared and self._claimed.covers(full) and not self._claimed.covers(os.path.dirname(full))

    @cached_property
    def _scripts(self) -> set[str]:
        """The files that the check's scripts name in turn, if by their names they are part of it."""
        here = os.path.relpath(self._cwd, self._root)
        tasks = (name for name, programs in _TASK_FILES.items() if re.search(rf"\b({programs})\b", self._check))
        due = [*self._words, *(os.path.normpath(f"{here}/{name}") for name in tasks)]
        found = set[str]()
        for script in (each for each in due if each in self._existing):
            words = [word for word in words_in(self._read(script).decode(errors="replace")) if _RUNS_TESTS.search(word)]
            paths = {
                os.path.normpath(f"{at or '.'}/{word}") for at in (here, os.path.dirname(script)) for word in words
            }
            due += (new := {path for path in paths if path in self._existing} - found)
            found |= new
        return {path for path in found if not is_setting(path)}


def _folders_of(path: str) -> list[str]:
    return ["", *(path[: slash.start()] for slash in re.finditer("/", path))]
