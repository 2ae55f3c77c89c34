"""Deleting a run."""

import os
import shutil
from contextlib import suppress

from ..core import decisions
from ..core.errors import RunError, StorageError, UnknownRunError
from ..store import files
from ..store.journal import Journal
from ..store.paths import RunFolder
from ..store.settings import NewerFormatError, Settings, load_settings
from ..supervision import worktrees
from ..supervision.control import controlling, end
from ..supervision.family import descendants
from ..supervision.results import Removal
from ..system.caller import Caller
from .stop import stop


def remove(caller: Caller, run: RunFolder, *, force: bool) -> Removal:
    with controlling(run):
        settings = None
        try:
            if not force:
                _stop_if_finished(caller, run)
            with suppress(StorageError):  # Ending it reports this.
                settings = load_settings(run)
            end(caller, run)
        except StorageError as error:
            if not force or isinstance(error, NewerFormatError):
                raise
        for member in descendants(run):
            with suppress(UnknownRunError):
                stop(caller, member)
        return delete(caller, run, settings, force=force)


def _stop_if_finished(caller: Caller, run: RunFolder) -> None:
    """One step, so that no message is accepted and then deleted."""
    load_settings(run)
    with (journal := Journal(run)).locked() as state:
        if state.unfinished:
            raise RunError(
                f"{run.handle} has unfinished work; let it finish, or run `subagent rm --force {run.handle}`"
            )
        journal.decide(decisions.stop, caller.session)


def delete(caller: Caller, run: RunFolder, settings: Settings | None, *, force: bool) -> Removal:
    kept = run.worktree if os.path.exists(run.worktree) else None
    if settings and settings.worktree:
        kept = worktrees.release(caller, run, settings, force=force)
    with suppress(FileNotFoundError):
        os.rename(run.path, run.doomed)
    for path in (run.link, run.control_lock):
        files.remove(path)
    for path in (run.doomed, run.draft.path):
        shutil.rmtree(path, ignore_errors=True)
    return Removal(run.handle, kept)
