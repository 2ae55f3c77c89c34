"""Giving a worktree the ignored files that it needs to run, such as `.env`."""

import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..core.errors import RunError
from ..core.paths import is_within, moved
from ..store.files import read_text
from ..system.git import Git
from .python import rehome

_ALWAYS = ("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "CLAUDE.local.md")
CP = ("/bin/cp", "-pPR", "-c" if sys.platform == "darwin" else "--reflink=auto")
"""It makes clones, where the file system can."""


def included_patterns(root: str) -> list[str]:
    path = f"{root}/.worktreeinclude"
    lines = read_text(path).splitlines() if os.path.isfile(path) else []
    if any("\0" in line for line in lines):
        raise RunError(f"{path} is not UTF-8 text; save it as UTF-8")
    return [line.strip() for line in lines if line.strip() and not line.startswith("#")]


def matching(checkout: Git, *rules: str) -> set[str]:
    found = checkout("ls-files", "-z", "--others", "--ignored", "--directory", *rules).split("\0")[:-1]
    return {path.rstrip("/") for path in found}


def wanted(checkout: Git, patterns: Sequence[str], spared: str, *, included: bool) -> list[str]:
    """The ignored files and folders that the patterns name, or are `included` by the project, less `spared`."""

    def covered(path: str, tops: set[str]) -> bool:
        return path in tops or ("/" in path and covered(os.path.dirname(path), tops))

    ignored = matching(checkout, "--exclude-standard")
    # Inside an ignored folder, such as node_modules, these are someone else's.
    found = {path for path in ignored if os.path.basename(path) in _ALWAYS}
    if covered(own := ".claude/CLAUDE.md", ignored) and os.path.isfile(f"{checkout.folder}/{own}"):
        found.add(own)
    if patterns := [*(included_patterns(checkout.folder) if included else ()), *patterns]:
        named = matching(checkout, *(f"--exclude={pattern}" for pattern in patterns))
        found |= {path for path in named if covered(path, ignored)} | {path for path in ignored if covered(path, named)}
    tops = (path for path in found if not covered(os.path.dirname(path), found))
    return sorted(path for path in tops if not is_within(spared, f"{checkout.folder}/{path}"))


def copy(checkout: Git, paths: Sequence[str], worktree: str) -> list[str]:
    """Returns the files and folders that were copied. What the worktree has already stays."""
    root, by_folder = checkout.folder, defaultdict[str, list[str]](list)
    for path in (missing for each in paths for missing in _missing(root, worktree, each)):
        by_folder[os.path.dirname(path)].append(path)
    copied, files = [], []
    for folder, sources in by_folder.items():
        if not is_within(os.path.realpath(target := f"{worktree}/{folder}"), worktree):
            continue  # A link that the worktree has would lead the copy out of it.
        os.makedirs(target, exist_ok=True)
        for start in range(0, len(sources), 500):
            command = [*CP, *(f"{root}/{path}" for path in sources[start : start + 500]), target]
            if (result := subprocess.run(command, capture_output=True, env={"LC_ALL": "C"})).returncode:
                raise RunError(f"cannot copy into the worktree: {os.fsdecode(result.stderr).strip()[-400:]}")
        copied += sources
        files += [file for path in sources for file in _relinked(root, worktree, path)]
    for environment in (os.path.dirname(path) for path in files if os.path.basename(path) == "pyvenv.cfg"):
        rehome(f"{root}/{environment}", f"{worktree}/{environment}", root, worktree)
    return copied


def _missing(root: str, worktree: str, path: str) -> Iterator[str]:
    if not os.path.lexists(f"{worktree}/{path}"):
        yield path
    elif all(os.path.isdir(each) and not os.path.islink(each) for each in (f"{root}/{path}", f"{worktree}/{path}")):
        for name in os.listdir(f"{root}/{path}"):
            yield from _missing(root, worktree, f"{path}/{name}")


def _relinked(root: str, worktree: str, path: str) -> Iterator[str]:
    """Yields the files at a path. A link into the checkout now leads into the worktree; any other, where it did."""
    if os.path.islink(link := f"{worktree}/{path}"):
        written = os.readlink(link)
        meant = os.path.normpath(os.path.join(os.path.dirname(f"{root}/{path}"), written))
        if (target := moved(meant, root, worktree)) != os.path.normpath(os.path.join(os.path.dirname(link), written)):
            os.unlink(link)
            os.symlink(target, link)
    elif os.path.isdir(link):
        for entry in os.scandir(link):
            is_plain = entry.is_file(follow_symlinks=False)
            yield from [f"{path}/{entry.name}"] if is_plain else _relinked(root, worktree, f"{path}/{entry.name}")
        return
    yield path
