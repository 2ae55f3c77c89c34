"""Writing a few files of a folder as git has them, and leaving the others alone."""

import os
from collections.abc import Sequence
from contextlib import suppress

from ..core.changes import Change
from ..store.files import remove
from ..system.git import Git
from .trees import ABSENT, scratch_index


def rewrite(git: Git, wanted: Sequence[Change]) -> None:
    """Make these changes to the files in git's folder."""
    for path in (f"{git.folder}/{each.path}" for each in wanted if each.new_mode == ABSENT):
        is_direct = os.path.realpath(os.path.dirname(path)) == os.path.dirname(path)
        if is_direct and (os.path.islink(path) or not os.path.isdir(path)):
            with suppress(NotADirectoryError):
                remove(path)
    if not (written := [each for each in wanted if each.new_mode != ABSENT]):
        return
    before = {path: _second(path) for path in (f"{git.folder}/{each.path}" for each in written)}
    with scratch_index(git, written) as scratch:
        scratch("checkout-index", "--force", "--all")
    # Python takes a file of the same size and the same second for the one that it has compiled.
    for path, old in before.items():
        if old is not None and 0 <= old - (_second(path) or 0) <= 2:
            os.utime(path, (old + 1, old + 1), follow_symlinks=False)


def _second(path: str) -> int | None:
    with suppress(OSError):
        return int(os.lstat(path).st_mtime)
    return None
