"""Giving `land`'s scratch worktree the packages that a child has installed, where no set-up would install them."""

import glob
import os
import re
import shutil
from collections.abc import Iterable

from ..store.files import entries, read_file
from . import copies, python
from .repository import PrivateRepository
from .worktree import Worktree

_MANIFEST = re.compile(
    r"(.*/)?(package\.json|pyproject\.toml|setup\.(py|cfg)|Pipfile|requirements[^/]*(/.*)?\.(txt|in))"
)
_NAMES_ITS_PLACE = re.compile(r".*\.pth|_+editable_.*\.py")


def changes_dependencies(paths: Iterable[str]) -> bool:
    return any(map(_MANIFEST.fullmatch, paths))


def lend(tree: Worktree, scratch: PrivateRepository) -> None:
    """What the scratch worktree has already stays."""
    if not tree.exists:
        return
    tracked = scratch.files._replace(index_file=scratch.index).paths("ls-files")
    projects = {"", *(os.path.dirname(path) for path in tracked if _MANIFEST.fullmatch(path))}
    wanted = (os.path.join(folder, name) for folder in projects for name in ("node_modules", *python.ENVIRONMENTS))
    paths = [path for path in wanted if _is_direct(os.path.dirname(f"{tree.path}/{path}"))]
    copies.copy(tree.git.at(tree.path), [path for path in paths if os.path.isdir(f"{tree.path}/{path}")], scratch.path)
    theirs, ours = (python.layer_folder(each.support) for each in (tree.repository, scratch))
    places = {theirs: ours, tree.path: scratch.path}
    for folder in glob.glob("lib/*/site-packages", root_dir=ours) + glob.glob("bin", root_dir=ours):
        if _is_direct(f"{theirs}/{folder}"):
            for name in set(entries(f"{theirs}/{folder}")) - set(entries(f"{ours}/{folder}")):
                if "_subagent_" not in name:
                    _copy(f"{theirs}/{folder}/{name}", f"{ours}/{folder}/{name}", places)


def _copy(source: str, target: str, places: dict[str, str]) -> None:
    """A script and an editable install name the place where they were made."""
    if os.path.isdir(source) and not os.path.islink(source):
        shutil.copytree(source, target, symlinks=True)
        return
    shutil.copy2(source, target, follow_symlinks=False)
    if os.path.islink(target):
        return
    if (data := read_file(target)).startswith(b"#!") or _NAMES_ITS_PLACE.fullmatch(os.path.basename(target)):
        for old, new in places.items():
            data = data.replace(os.fsencode(old), os.fsencode(new))
        with open(target, "wb") as file:
            file.write(data)


def _is_direct(folder: str) -> bool:
    """A sandboxed child's link must not have us fetch what it cannot read."""
    return os.path.realpath(folder) == folder
