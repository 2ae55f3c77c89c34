"""The ignored files that a child has made, which outlast the packing of its worktree in a folder of their own.

What a build leaves must go, or disk would grow with the items. So a large file is kept only if an answer names it.
"""

import os
import re
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ..store.files import MIB, entries, remove, remove_folder, replace_file
from .copies import matching
from .paths import is_within
from .worktree import Worktree

_ROOM, _BLOCK = MIB, 4096
_CACHES, _CACHE_MARKS = {"__pycache__", "node_modules"}, {"CACHEDIR.TAG", "pyvenv.cfg"}
_READY = "subagent-ready"


def mark_ready(worktree: Worktree) -> None:
    """All that is there now was checked out, copied or set up, and so can be made again."""
    replace_file(worktree.git.own_file(_READY), b"", durable=False)


def written_since_ready(worktree: Worktree, paths: Iterable[str], *, strictly: bool = False) -> dict[str, int]:
    """The plain files among these, with their sizes. The clock is coarse, so some may have the time of the mark."""
    since, found = 0, {}
    with suppress(FileNotFoundError):
        since = os.stat(worktree.git.own_file(_READY)).st_mtime_ns + strictly
    for path in paths:
        with suppress(FileNotFoundError, NotADirectoryError):
            if stat.S_ISREG((facts := os.lstat(f"{worktree.path}/{path}")).st_mode) and facts.st_ctime_ns >= since:
                found[path] = facts.st_size
    return found


def keep(worktree: Worktree, folder: str, answers: str) -> None:
    """An ignored folder is kept whole or not at all, since half of a build could pass for a finished one."""
    ignored = matching(worktree.git, "--exclude-standard")
    tops = {path: [*_files(worktree.path, path)] for path in ignored if os.path.dirname(path) not in ignored}
    sizes = written_since_ready(worktree, (path for files in tops.values() for path in files))
    made = {top: [path for path in files if path in sizes] for top, files in tops.items()}
    weights = {top: sum(max(sizes[path], _BLOCK) for path in files) for top, files in made.items()}
    room = _ROOM
    remove_folder(folder)
    for top in sorted(made, key=lambda top: (weights[top], top)):
        room -= weights[top]
        if room >= 0 or is_named(top, made[top], answers):
            _copy(worktree.path, made[top], folder)


def restore(worktree: Worktree, folder: str) -> None:
    """They replace what was copied or set up, as they did before."""
    _copy(folder, (path for top in entries(folder) for path in _files(folder, top)), worktree.path)


def is_named(top: str, files: Iterable[str], answers: str) -> bool:
    """A folder is named with its slash, so that the word `build` keeps none."""
    names = (f"{top}/", f"{os.path.basename(top)}/", *map(os.path.basename, files))
    return any(name in answers and re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", answers) for name in names)


def _files(root: str, path: str) -> Iterator[str]:
    if os.path.islink(full := f"{root}/{path}") or not os.path.isdir(full):
        yield path
    elif os.path.basename(path) not in _CACHES and not _CACHE_MARKS.intersection(names := entries(full)):
        for name in names:
            yield from _files(root, f"{path}/{name}")


def _copy(source: str, paths: Iterable[str], target: str) -> None:
    for path in paths:
        new = f"{target}/{path}"
        if is_within(os.path.realpath(os.path.dirname(new)), os.path.realpath(target)):  # A link could lead out.
            os.makedirs(os.path.dirname(new), exist_ok=True)
            remove(new)
            shutil.copy2(f"{source}/{path}", new, follow_symlinks=False)
