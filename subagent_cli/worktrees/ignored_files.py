"""The ignored files that a child has made. No commit can hold them, so they are kept until they are fetched."""

import filecmp
import os
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from ..core.calls import listed
from ..core.errors import RunError
from ..core.paths import is_within
from ..store.files import remove, remove_folder, storing
from .scan import Files, files_under
from .state import WorktreeState
from .supplies import read_supplies
from .worktree import Work, Worktree

_NAMED_ALONE, _MOST_NAMED = 20, 100


def unfetched(tree: Worktree, state: WorktreeState, work: Work) -> list[str]:
    """The ignored files that have not been fetched as they are now, and that the checkout does not have anyway."""
    source, checkout = _folder(tree, state), tree.git.folder
    new = (path for path, signature in work.ignored.items() if state.fetched.get(path) != signature)
    return sorted(path for path in new if not _is_same(f"{source}/{path}", f"{checkout}/{path}"))


def named(paths: Sequence[str]) -> list[str]:
    """The names to show for these files. Where they are many, their folders stand for them."""
    names = set(paths)
    for depth in reversed(range(1, max((path.count("/") for path in paths), default=0) + 1)):
        if len(names) > _NAMED_ALONE:
            names = {"/".join([*path.split("/")[:depth], ""]) if path.count("/") >= depth else path for path in paths}
    return sorted(names)[:_MOST_NAMED]


def fetch(tree: Worktree, is_excluded: Callable[[str], bool]) -> tuple[list[str], list[str]]:
    """Copy them into the checkout, or none. Returns those, and those that are left out.

    A file of the user's is replaced only if it is as it was when it was copied for the child, or last fetched.
    """
    state, work, checkout = tree.state(), tree.work(), tree.git.folder
    paths = unfetched(tree, state, work)
    left_out = [path for path in paths if is_excluded(path) or ".git" in path.lower().split("/")]
    paths = sorted(set(paths).difference(left_out))
    copied, users = read_supplies(tree.repository.support).copied, files_under(checkout, paths)

    def is_free(path: str) -> bool:
        is_replaceable = path in users and users[path] in (copied.get(path), state.fetched.get(path))
        return _has_room(checkout, path) and (is_replaceable or not os.path.lexists(f"{checkout}/{path}"))

    if in_the_way := [path for path in paths if not is_free(path)]:
        raise RunError(
            f"nothing was applied: you have other files in the place of: {listed(in_the_way)}\n"
            f"Move yours away, or leave those out with --exclude. The child's are in {_folder(tree, state)}."
        )
    with storing(checkout):
        for path in paths:
            _copy(f"{_folder(tree, state)}/{path}", f"{checkout}/{path}")
    tree.storage.change(tree.handle, WorktreeState.fetch, {path: work.ignored[path] for path in paths})
    return paths, left_out


def set_aside(source: str, files: Files, target: str) -> None:
    """Have the target hold just these files, which are about to be deleted from the source."""
    remove_folder(target)
    _link_all(source, files, target)


def restore(tree: Worktree) -> None:
    """They replace what was copied or set up, as they did before. A set-up that is run again must not reach these."""
    for path in tree.work_given(tree.state()).ignored:
        if is_within(os.path.realpath(os.path.dirname(new := f"{tree.path}/{path}")), tree.path):
            _copy(f"{tree.ignored_folder}/{path}", new)


def _link_all(source: str, paths: Iterable[str], target: str) -> None:
    for path in paths:
        os.makedirs(os.path.dirname(new := f"{target}/{path}"), exist_ok=True)
        try:
            os.link(f"{source}/{path}", new, follow_symlinks=False)
        except OSError:  # Some disks have no links.
            _copy(f"{source}/{path}", new)


def _copy(source: str, target: str) -> None:
    os.makedirs(folder := os.path.dirname(target), exist_ok=True)
    remove(draft := f"{folder}/.subagent-apply")
    shutil.copy2(source, draft, follow_symlinks=False)
    os.replace(draft, target)


def _folder(tree: Worktree, state: WorktreeState) -> str:
    return tree.ignored_folder if state.packed else tree.path


def _has_room(root: str, path: str) -> bool:
    """Whether each folder on the way to it is a real one, or is missing."""
    while path := os.path.dirname(path):
        if os.path.islink(folder := f"{root}/{path}") or os.path.isfile(folder):
            return False
    return True


def _is_same(one: str, other: str) -> bool:
    with suppress(OSError):
        if os.path.islink(one):
            return os.readlink(one) == os.readlink(other)
        return filecmp.cmp(one, other, shallow=False)
    return False
