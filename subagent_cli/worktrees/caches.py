"""What is plainly a cache or a folder of dependencies, and so is nobody's work."""

import os
import re
from collections.abc import Iterable
from functools import cache

_ALWAYS = re.compile(
    r"__pycache__|\.(pytest|mypy|ruff)_cache|\.(hypothesis|tox|nox|eggs|turbo|parcel-cache|sass-cache)|.*\.egg-info"
)
_IF_IGNORED = re.compile(
    r"node_modules|bower_components|\.(cache|gradle|terraform|pnpm-store|eslintcache|DS_Store)|.*\.(pyc|tsbuildinfo)"
)
# A tool leaves all the files of one row in a folder that it can make again.
_MARKS = (("CACHEDIR.TAG",), ("pyvenv.cfg", "bin/python"), ("conda-meta/history",))
_MARKS_BY_NAME = {
    "node_modules": ((".package-lock.json",), (".modules.yaml",), (".yarn-integrity",), (".yarn-state.yml",)),
}
_MARKS_IF_IGNORED = {"vendor": (("autoload.php",), ("modules.txt",), ("bundle",)), ".next": (("cache",),)}


def is_cache(path: str, *, is_ignored: bool) -> bool:
    """A project may hold a fixture with the name of a cache, so more is asked of what git does not ignore."""
    name = os.path.basename(path)
    if _ALWAYS.fullmatch(name) or (is_ignored and _IF_IGNORED.fullmatch(name)):
        return True
    rows = (*_MARKS, *_MARKS_BY_NAME.get(name, ()), *(_MARKS_IF_IGNORED.get(name, ()) if is_ignored else ()))
    return os.path.isdir(path) and any(all(os.path.lexists(f"{path}/{mark}") for mark in row) for row in rows)


def caches_around(root: str, paths: Iterable[str], *, is_ignored: bool) -> dict[str, str]:
    """For each of these paths that is in a cache, the outermost such folder."""

    @cache
    def around(folder: str) -> str | None:
        if not folder:
            return None
        if outer := around(os.path.dirname(folder)):
            return outer
        return folder if is_cache(f"{root}/{folder}", is_ignored=is_ignored) else None

    return {path: found for path in paths if (found := around(os.path.dirname(path)))}
