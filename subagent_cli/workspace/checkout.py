"""Writing a merge into the user's working tree: all of it, or none."""

import os
import shutil
import stat
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import PurePath

from ..core.errors import RunError
from .git import Git, nul_separated
from .snapshot import ABSENT, Change


def obstacles(root: str, changes: Sequence[Change]) -> list[str]:
    """The new paths at which something stands that no snapshot holds, such as an ignored file."""
    leaving = {f"{root}/{change.path}" for change in changes if change.new_mode == ABSENT}

    def is_blocked(path: str) -> bool:
        for parent in (f"{root}/{each}" for each in reversed(PurePath(path).parents[:-1])):
            if os.path.lexists(parent) and not _is_folder(parent):
                return parent not in leaving
        if not _is_folder(target := f"{root}/{path}"):
            return os.path.lexists(target)
        inside = (f"{folder}/{name}" for folder, folders, files in os.walk(target) for name in folders + files)
        return any(each not in leaving and not _is_folder(each) for each in inside)

    return [change.path for change in changes if change.old_mode == ABSENT and is_blocked(change.path)]


def write(git: Git, tree: str, changes: Sequence[Change]) -> None:
    """Every file is made aside and then renamed into place, so even a kill leaves each either old or new."""
    root, git_folder = git.folder, git("rev-parse", "--absolute-git-dir")
    aside = git_folder if os.stat(git_folder).st_dev == os.stat(root).st_dev else root
    arriving = [change.path for change in changes if change.new_mode != ABSENT]
    leaving = [change.path for change in changes if change.new_mode == ABSENT]
    try:
        with tempfile.TemporaryDirectory(prefix=".subagent-", dir=aside) as scratch, ExitStack() as undo:
            staging = git._replace(index_file=f"{scratch}/index")
            staging("read-tree", tree)
            staging("checkout-index", f"--prefix={scratch}/new/", "-z", "--stdin", input=nul_separated(arriving))
            for number, path in enumerate(leaving):
                os.rename(f"{root}/{path}", old := f"{scratch}/gone-{number}")
                undo.callback(os.rename, old, f"{root}/{path}")
            for number, path in enumerate(arriving):
                _place(f"{scratch}/new/{path}", f"{root}/{path}", f"{scratch}/old-{number}", undo)
            undo.pop_all()
    except OSError as error:
        raise RunError(f"nothing was applied: {error.filename2 or error.filename}: {error.strerror}") from error
    for path in leaving:
        for folder in PurePath(path).parents[:-1]:
            with suppress(OSError):
                os.rmdir(f"{root}/{folder}")


def _place(new: str, target: str, old: str, undo: ExitStack) -> None:
    for folder in reversed(PurePath(target).parents):
        if not os.path.lexists(folder):
            os.mkdir(folder)
            undo.callback(os.rmdir, folder)
    if _is_folder(target):  # Its files have left.
        os.rename(target, old)
        undo.callback(os.rename, old, target)
    if not os.path.lexists(target):
        os.rename(new, target)
        undo.callback(os.unlink, target)
        return
    shutil.copy2(target, old, follow_symlinks=False)
    before, after = os.lstat(target).st_mode, os.lstat(new).st_mode
    if stat.S_ISREG(before) and stat.S_ISREG(after):  # git knows only the executable bit; the rest is the user's.
        runnable = (before & 0o111 or (before & 0o444) >> 2) if after & 0o100 else 0
        os.chmod(new, stat.S_IMODE(before) & ~0o111 | runnable)
    os.replace(new, target)
    undo.callback(os.replace, old, target)


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)
