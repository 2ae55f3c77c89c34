"""Deleting runs."""

import os
import shutil
import time
from contextlib import suppress

from .core import events as ev
from .core.errors import RunError, StorageError, UnknownRunError
from .family import descendants
from .lifecycle import controlling, end, stop
from .pi.leftovers import end_leftovers, end_worker
from .results import Removal
from .store import files
from .store.journal import Journal
from .store.paths import RunFolder
from .store.settings import NewerFormatError, Settings, load_settings


def remove(run: RunFolder, by: str | None, *, force: bool) -> Removal:
    with controlling(run):
        settings = None
        try:
            settings = load_settings(run)
            journal = Journal(run)
            with journal.locked() as state:
                if state.unfinished and not force:
                    raise RunError(
                        f"{run.handle} has unfinished work; let it finish, or run `subagent rm --force {run.handle}`"
                    )
                journal.append(ev.Stopped(by))
            end(journal, by)
        except StorageError as error:
            if not force or isinstance(error, NewerFormatError):
                raise
            end_worker(run)
            end_leftovers(run)
        for member in descendants(run):
            with suppress(UnknownRunError):
                stop(member, by)
        return delete(run, settings, force=force)


def prune(run: RunFolder, age: float, *, force: bool, dry_run: bool) -> Removal | None:
    """Delete the run if it has no worker, no unfinished work and no activity in `age` seconds."""

    def is_stale() -> bool:
        load_settings(run)
        state, has_worker = Journal(run).snapshot()
        return not has_worker and not state.unfinished and state.active_at + age <= time.time()

    with suppress(UnknownRunError):
        if is_stale():
            if dry_run:
                return Removal(run.handle)
            with controlling(run):
                return delete(run, load_settings(run), force=force) if is_stale() else None
    return None


def delete(run: RunFolder, settings: Settings | None, *, force: bool) -> Removal:
    """The folder is first moved aside, so that nobody finds half of a run."""
    kept = run.worktree if os.path.exists(run.worktree) else None
    if settings and settings.worktree:
        from .merging import release

        kept = release(run, settings, force=force)
    doomed = f"{run.session.path}/.old-{run.handle}"
    with suppress(FileNotFoundError):
        os.rename(run.path, doomed)
    for path in (run.link, run.control_lock):
        files.remove(path)
    shutil.rmtree(doomed, ignore_errors=True)
    return Removal(run.handle, kept)
