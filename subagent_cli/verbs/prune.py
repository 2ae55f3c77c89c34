"""Deleting old runs, and what killed commands left."""

import os
import shutil
import time
from contextlib import suppress

from ..core.errors import SubagentError, UnknownRunError
from ..store import files
from ..store.journal import Journal
from ..store.paths import RunFolder, SessionFolder
from ..store.settings import load_settings
from ..supervision.control import controlling
from ..supervision.results import Removal
from ..supervision.worktrees import worktree_of
from ..system.caller import Caller
from .rm import delete

_LONGEST_SPAWN = 24 * 3600


def prune(caller: Caller, run: RunFolder, age: float, *, force: bool, dry_run: bool) -> Removal | None:
    """Delete the run if it has no worker, no unfinished work and no activity in `age` seconds."""

    def is_stale() -> bool:
        load_settings(run)
        state, has_worker = Journal(run).snapshot()
        return not has_worker and not state.unfinished and state.active_at + age <= time.time()

    with suppress(UnknownRunError):
        if is_stale():
            if dry_run:
                return Removal(run.handle, None if force else _unspent_worktree(caller, run))
            with controlling(run):
                return delete(caller, run, load_settings(run), force=force) if is_stale() else None
    return None


def _unspent_worktree(caller: Caller, run: RunFolder) -> str | None:
    settings = load_settings(run)
    return None if not settings.worktree or worktree_of(caller, run, settings).is_spent() else settings.worktree


def sweep(caller: Caller, session: SessionFolder) -> None:
    """Delete what a killed `rm` or `spawn` left."""
    for name in files.entries(session.path):
        run, path = session.run(name[-6:]), f"{session.path}/{name}"
        if path == run.doomed:
            shutil.rmtree(path, ignore_errors=True)
        with suppress(OSError, SubagentError):
            if path == run.draft.path and os.stat(path).st_mtime + _LONGEST_SPAWN < time.time():
                settings = load_settings(run.draft) if os.path.exists(run.draft.settings) else None
                delete(caller, run, settings, force=True)
