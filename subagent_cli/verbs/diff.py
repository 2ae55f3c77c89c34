"""What a child has changed in its worktree."""

from ..store.paths import RunFolder
from ..store.settings import load_settings
from ..supervision.worktrees import worktree_of
from ..system.caller import Caller


def diff(caller: Caller, run: RunFolder, *, stat: bool) -> bytes:
    return worktree_of(caller, run, load_settings(run)).diff(stat=stat)
