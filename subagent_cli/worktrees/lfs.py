"""Git LFS keeps a pointer in git, and the contents beside it. Settings such as `--skip-smudge` leave the pointer."""

import os
import re
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress

from ..core.changes import Change
from ..store.files import read_file
from ..system.git import Git, config_matching
from .trees import ABSENT, filters, patched, scratch_index

_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\noid sha256:([0-9a-f]{64})\nsize \d+\n")
_LONGEST_POINTER = 1024


def folder_of(git: Git) -> str | None:
    """Where the contents are, if LFS is set up."""
    config = dict(config_matching(git, r"filter\.lfs\.(clean|process)|lfs\.storage"))
    storage = config.pop("lfs.storage", "lfs")
    return os.path.join(git.common_folder(), storage, "objects") if config else None


def fill(git: Git, root: str, paths: Collection[str]) -> list[str]:
    """Give the pointers among these files their contents, where the repository has them. Returns those."""
    if not (folder := folder_of(git)):
        return []
    filled = []
    for path in _in_lfs(git, paths):
        with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
            file = os.path.join(root, path)
            is_small = not os.path.islink(file) and os.path.getsize(file) < _LONGEST_POINTER
            if is_small and (contents := _contents(folder, read_file(file))):
                shutil.copyfile(contents, file)
                filled.append(path)
    return filled


def with_contents(git: Git, tree: str, made: Iterable[Change]) -> str:
    """The tree with contents in place of the pointers that these changes bring.

    `git apply` reads the old file through the filter, so a patch must start from the pointer.
    """
    if not (folder := folder_of(git)):
        return tree
    by_path = {each.path: each for each in made if each.new_mode != ABSENT}
    with scratch_index(git, tree=tree) as scratch:
        in_lfs = _in_lfs(scratch, by_path)
    real = []
    for change in map(by_path.__getitem__, in_lfs):
        if contents := _contents(folder, git.run("cat-file", "blob", change.new_id).stdout):
            real.append(change._replace(new_id=git("hash-object", "-w", "--no-filters", contents)))
    return patched(git, tree, real)


def has_any(git: Git, tree: str, paths: Collection[str]) -> bool:
    """Whether this tree's attributes put one of these in LFS."""
    if not folder_of(git):
        return False
    with scratch_index(git, tree=tree) as scratch:
        return bool(_in_lfs(scratch, paths))


def _in_lfs(git: Git, paths: Collection[str]) -> list[str]:
    """The index counts too, since the user's files may not have the child's `git lfs track` yet."""
    found = filters(git, paths) | filters(git, paths, "--cached")
    return [path for path, name in found.items() if name == "lfs"]


def _contents(folder: str, pointer: bytes) -> str | None:
    if not (found := _POINTER.fullmatch(pointer)):
        return None
    id = found[1].decode()
    return path if os.path.isfile(path := f"{folder}/{id[:2]}/{id[2:4]}/{id}") else None
