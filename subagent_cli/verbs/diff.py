"""What a child has changed in its worktree."""

import os
from collections.abc import Sequence

from ..core.errors import InputError
from ..core.values import check_text
from ..store.paths import RunFolder
from ..store.settings import load_settings
from ..supervision.worktrees import worktree_of
from ..system.caller import Caller
from ..workspace.paths import is_within


def diff(caller: Caller, run: RunFolder, paths: Sequence[str] = (), *, stat: bool) -> bytes:
    worktree = worktree_of(caller, run, load_settings(run))
    roots = [os.path.realpath(root) for root in (worktree.path, worktree.repository.folder)]
    return worktree.diff(stat=stat, paths=[_from_root(caller, check_text(path, "a path"), roots) for path in paths])


def _from_root(caller: Caller, written: str, roots: Sequence[str]) -> str:
    """As in git, a path starts from the caller's folder. Outside the repository, it starts from the top of that."""
    here = caller.folder()
    start = here if any(is_within(here, root) for root in roots) else roots[-1]
    path = os.path.normpath(os.path.join(start, caller.expand(written)))
    for form in (path, os.path.realpath(path)):
        for root in roots:
            if is_within(form, root):
                return f"./{os.path.relpath(form, root)}"  # With this, git reads no leading colon as an order.
    raise InputError(f"{written} is outside the repository {roots[-1]}")
