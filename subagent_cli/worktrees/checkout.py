"""Writing a merge into the user's working tree: all of it, or none.

A file is changed only if it is, byte for byte, what was merged against. Each is made aside and renamed into place, and
new names come before old ones go. So even a kill leaves each file old or new, and none under no name.
"""

import hashlib
import os
import shutil
import stat
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

from ..core.calls import listed
from ..core.changes import Change
from ..core.errors import RunError
from ..store.files import read_file
from ..system.git import Git
from . import lfs
from .swap import swap
from .trees import ABSENT, LINK, filters, scratch_index

_SAVED = "these files changed while `apply` ran"


class _Seen(NamedTuple):
    """The facts of a file that change when someone saves it."""

    inode: int
    mode: int
    size: int
    written: int


def refuse(cause: str, paths: Sequence[str], advice: str = "") -> None:
    if paths:
        raise RunError(f"nothing was applied: {cause}: {listed(paths)}{advice}")


def clear_aside(git: Git) -> str:
    """An empty place on the same disk as the working tree. What a killed apply left there is in git's objects too."""
    git_folder = git.own_folder()
    same_disk = os.stat(git_folder).st_dev == os.stat(git.folder).st_dev
    shutil.rmtree(aside := f"{git_folder if same_disk else git.folder}/.subagent-apply", ignore_errors=True)
    return aside


def write(git: Git, changes: Sequence[Change], aside: str) -> None:
    root = git.folder
    arriving = [change.path for change in changes if change.new_mode != ABSENT]
    leaving = [change.path for change in changes if change.new_mode == ABSENT]
    advice = "\nMove the ignored files away, or leave those paths out with --exclude."
    refuse("ignored files are in the way of", _obstacles(root, changes, leaving), advice)
    try:
        with ExitStack() as cleanup, ExitStack() as undo:
            cleanup.callback(shutil.rmtree, aside, ignore_errors=True)
            os.makedirs(aside)
            _check_out(git, changes, f"{aside}/new/")
            writer = _Writer(root, aside, _verified(git, changes, aside), undo)
            folders, files = {folder for path in arriving for folder in _folders_of(path)}, set(arriving)
            in_the_way = {path for path in leaving if path in folders or not files.isdisjoint(_folders_of(path))}
            for path in in_the_way:
                writer.remove(path)
            for folder in sorted(folders):
                writer.make_folder(folder)
            for path in arriving:
                writer.place(path)
            for path in (each for each in leaving if each not in in_the_way):
                writer.remove(path)
            refuse(_SAVED, writer.written_meanwhile())
            undo.pop_all()
    except OSError as error:
        raise RunError(f"nothing was applied: {error.filename2 or error.filename}: {error.strerror}") from error
    for folder in sorted({folder for path in leaving for folder in _folders_of(path)}, reverse=True):
        with suppress(OSError):
            os.rmdir(f"{root}/{folder}")


def _check_out(git: Git, changes: Sequence[Change], prefix: str) -> None:
    with scratch_index(git, (each for each in changes if each.new_mode != ABSENT)) as scratch:
        scratch("checkout-index", "--all", f"--prefix={prefix}")
        lfs.fill(scratch, prefix, [each.path for each in changes])


def _verified(git: Git, changes: Sequence[Change], aside: str) -> dict[str, _Seen | None]:
    """How each existing file looks, now that it is known to hold what git took it to hold and nothing more."""
    old = [change for change in changes if change.old_mode != ABSENT]
    seen = {change.path: _look(f"{git.folder}/{change.path}") for change in old}
    if absent := [change for change in old if not seen[change.path]]:
        marks = git("ls-files", "-tz").split("\0")
        sparse = {entry[2:] for entry in marks if entry.startswith("S")}
        refuse(_SAVED, [change.path for change in absent if change.path not in sparse])
        refuse(
            "these files are outside your sparse checkout, and so cannot be deleted from it",
            [change.path for change in absent if change.new_mode == ABSENT],
            "\nWiden the checkout with `git sparse-checkout add`, leave them out with --exclude, "
            "or use `subagent land`.",
        )
    converted = [each for each in old if seen[each.path] and not _is_blob(f"{git.folder}/{each.path}", each)]
    if converted:
        _check_out(git, [each.undone for each in converted], f"{aside}/ours/")
    differing = [each.path for each in converted if _text(git.folder, each) != _text(f"{aside}/ours", each)]
    if differing:
        cause = "a clean filter hides part of these files from git, such as a notebook's outputs"
        advice = "\nMove the hidden part out of each file, or leave the file out with --exclude."
        refuse(cause, list(filters(git, differing)), advice)
        refuse(_SAVED, differing)
    return seen


def _is_blob(path: str, change: Change) -> bool:
    data = _bytes(path, change)
    kind = "sha1" if len(change.old_id) == 40 else "sha256"
    return hashlib.new(kind, b"blob %d\0" % len(data) + data).hexdigest() == change.old_id


def _text(folder: str, change: Change) -> bytes:
    """git's settings may change line ends, which loses nothing."""
    return _bytes(f"{folder}/{change.path}", change).replace(b"\r\n", b"\n")


def _bytes(path: str, change: Change) -> bytes:
    if change.old_mode == LINK and os.path.islink(path):
        return os.fsencode(os.readlink(path))
    return read_file(path)


class _Writer:
    """Each step registers its undoing. A file that is replaced lives on aside until the end, to see a late write."""

    def __init__(self, root: str, aside: str, seen: dict[str, _Seen | None], undo: ExitStack) -> None:
        self._root, self._aside, self._seen, self._undo = root, aside, seen, undo
        self._old: dict[str, str] = {}

    def make_folder(self, folder: str) -> None:
        if not _is_folder(path := f"{self._root}/{folder}"):
            os.mkdir(path)
            self._undo.callback(_remove_if_empty, path)

    def remove(self, path: str) -> None:
        self._check(path)
        os.rename(f"{self._root}/{path}", self._keep(path))
        self._undo.callback(self._restore, path, None)

    def place(self, path: str) -> None:
        new, target = f"{self._aside}/new/{path}", f"{self._root}/{path}"
        if before := self._seen.get(path):
            after = os.lstat(new).st_mode
            if stat.S_ISREG(before.mode) and stat.S_ISREG(after):  # git knows only the executable bit.
                runnable = (before.mode & 0o111 or (before.mode & 0o444) >> 2) if after & 0o100 else 0
                os.chmod(new, stat.S_IMODE(before.mode) & ~0o111 | runnable)
            self._check(path)
            self._replace(path, new, target)
            return
        if _is_folder(target):  # Its files have left.
            for folder, _, _ in os.walk(target, topdown=False):
                os.rmdir(folder)
                self._undo.callback(os.makedirs, folder, exist_ok=True)
        try:
            _link(new, target)
        except FileExistsError:
            refuse(_SAVED, [path])
        self._undo.callback(self._restore, path, _look(target))

    def written_meanwhile(self) -> list[str]:
        return [path for path in self._old if self._was_written(path)]

    def _replace(self, path: str, new: str, target: str) -> None:
        """A swap keeps the very file that it displaces, even one that was saved since the last look."""
        os.replace(new, kept := self._keep(path))
        self._undo.callback(self._restore, path, _look(kept))
        if not swap(kept, target):
            os.replace(kept, new)
            _link(target, kept)
            self._check(path)
            os.replace(new, target)

    def _was_written(self, path: str) -> bool:
        now, then = _look(self._old[path]), self._seen[path]
        return bool(now and then and now[1:] != then[1:])

    def _keep(self, path: str) -> str:
        kept = self._old[path] = f"{self._aside}/old/{path}"
        os.makedirs(os.path.dirname(kept), exist_ok=True)
        return kept

    def _check(self, path: str) -> None:
        if _look(f"{self._root}/{path}") != self._seen[path]:
            refuse(_SAVED, [path])

    def _restore(self, path: str, ours: _Seen | None) -> None:
        """Whatever has been saved over our file since then stays."""
        target = f"{self._root}/{path}"
        if path in self._old and _look(self._old[path]) in (ours, None):  # Ours never got there.
            return
        if (now := _look(target)) == ours and path in self._old:
            os.rename(self._old[path], target)
        elif now == ours:
            os.unlink(target)
        elif path in self._old and self._was_written(path) and now != _look(self._old[path]):
            os.rename(self._old[path], f"{target}.saved")


def _link(source: str, target: str) -> None:
    """Give a file a second name, which must be free. Some disks, such as FAT, have no links."""
    try:
        os.link(source, target, follow_symlinks=False)
    except OSError:
        if os.path.lexists(target):
            raise
        shutil.copy2(source, target, follow_symlinks=False)


def _look(path: str) -> _Seen | None:
    try:
        facts = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return _Seen(facts.st_ino, facts.st_mode, facts.st_size, facts.st_mtime_ns)


def _obstacles(root: str, changes: Sequence[Change], leaving: Sequence[str]) -> list[str]:
    """The new paths at which something stands that no snapshot holds, such as an ignored file."""
    going = {f"{root}/{path}" for path in leaving}

    def is_blocked(path: str) -> bool:
        for parent in (f"{root}/{each}" for each in _folders_of(path)):
            if os.path.lexists(parent) and not _is_folder(parent):
                return parent not in going
        if not _is_folder(target := f"{root}/{path}"):
            return os.path.lexists(target)
        inside = (f"{folder}/{name}" for folder, folders, files in os.walk(target) for name in folders + files)
        return any(each not in going and not _is_folder(each) for each in inside)

    return [change.path for change in changes if change.old_mode == ABSENT and is_blocked(change.path)]


def _folders_of(path: str) -> list[str]:
    """The folders that hold this path, from the top down."""
    parts = path.split("/")
    return ["/".join(parts[:end]) for end in range(1, len(parts))]


def _remove_if_empty(folder: str) -> None:
    with suppress(OSError):
        os.rmdir(folder)


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)
