"""Who may write where: gitignore patterns, from a folder."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import product, takewhile
from typing import TYPE_CHECKING, NamedTuple

from ..core.errors import InputError
from .checkout import unignored
from .git import Git
from .globs import common_path

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


@cache
def _spec(pattern: str) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec  # Most runs claim nothing.

    return GitIgnoreSpec.from_lines([pattern])


@cache
def _roots(folder: str, *patterns: str) -> list[str]:
    """Paths that end with a slash, and hold all that the patterns cover. Most claims are told apart by these alone."""
    found = []
    for pattern in (each for each in patterns if not each.startswith("!")):
        parts = pattern.strip("/").split("/") if "/" in pattern.rstrip("/") else []
        plain = takewhile(re.compile(r"(\\.|[^*?\[\\])+").fullmatch, parts)
        found.append(os.path.join(folder, *(re.sub(r"\\(.)", r"\1", part) for part in plain), ""))
    return found


class Claim(NamedTuple):
    folder: str
    patterns: Sequence[str]

    def covers(self, path: str) -> bool:
        """`path` is absolute, with its links resolved."""
        return bool(self.verdict(path))

    def verdict(self, path: str) -> bool | None:
        """What the last pattern that matches the path, or a folder of it, says. None if there is none.

        To git, `!tests/` after `**` would leave out that folder and none of its files.
        """
        parts = os.path.relpath(path, self.folder).split("/")
        if {"..", ".", ".git"} & set(parts):
            return None
        for pattern in reversed(self.patterns):
            if _spec(pattern.removeprefix("!")).match_file("/".join(parts)):
                return not pattern.startswith("!")
        return None

    def shared_path(self, other: "Claim", env: Mapping[str, str]) -> str | None:
        """A path that both cover, whether or not it exists."""
        roots = product(_roots(self.folder, *self.patterns), _roots(other.folder, *other.patterns))
        if not any(mine.startswith(theirs) or theirs.startswith(mine) for mine, theirs in roots):
            return None
        possible = (common_path(mine, theirs) for mine in self._globs() for theirs in other._globs())
        for paths in (filter(None, possible), self._files(env)):
            if found := next((path for path in paths if self.covers(path) and other.covers(path)), None):
                return found
        return None

    def examples(self) -> list[str]:
        """A path for each pattern."""
        return [path for glob in self._globs() if (path := common_path(glob, glob)) and self.covers(path)]

    def _globs(self) -> Iterator[list[str]]:
        """Each pattern as the parts of an absolute glob.

        To git, a plain name matches at any depth and may be a folder, so that `a.txt` and `b.txt` would share
        `a.txt/b.txt`. Here it stands at the top, and is a file if it has a suffix; `_files` finds the rest.
        """
        folder = [re.sub(r"([*?\[\\])", r"\\\1", part) for part in self.folder.split("/") if part]
        for pattern in (each for each in self.patterns if not each.startswith("!")):
            parts = pattern.strip("/").split("/")
            floats = "/" not in pattern.rstrip("/") and re.search(r"[*?\[]", pattern)
            glob = [*folder, *(["**"] if floats else []), *parts]
            if parts[-1] == "**":
                yield [*glob, "*"]
                continue
            if not pattern.endswith("/"):
                yield glob
            if pattern.endswith("/") or "." not in parts[-1] or os.path.isdir(os.path.join(self.folder, *parts)):
                yield [*glob, "**", "*"]

    def _files(self, env: Mapping[str, str]) -> Iterator[str]:
        yield from (f"{self.folder}/{name}" for name in unignored(Git(self.folder, env)))


def check_patterns(written: Sequence[str], folder: str, option: str, *, has_defaults: bool = False) -> list[str]:
    """`./src` and a full path would match nothing to git, and are taken as they were meant."""
    patterns = [re.sub(rf"^(!?)(?:\.|{re.escape(folder)})/", r"\1/", each.strip()) for each in written]
    for pattern in patterns:
        try:
            usable = pattern.isprintable() and any(each.include is not None for each in _spec(pattern).patterns)
        except (ValueError, re.error):
            usable = False
        if not usable or ".." in pattern.split("/"):
            raise InputError(f"{option} {pattern!r} is not a gitignore pattern for paths in {folder}")
    if not has_defaults and all(pattern.startswith("!") for pattern in patterns):
        raise InputError(
            f"{option} has only exceptions (patterns that start with `!`); add a pattern such as '**' before them"
        )
    return patterns
