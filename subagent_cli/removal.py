"""Deleting runs."""

import os
import shutil
import time
from contextlib import suppress

from .core import events as ev
from .core.errors import RunError, StorageError, SubagentError, UnknownRunError
from .family import descendants
from .lifecycle import controlling, end, stop
from .pi.leftovers import end_leftovers, end_worker
from .results import Removal
from .store import files
from .store.journal import Journal
from .store.paths import RunFolder, SessionFolder
from .store.settings import NewerFormatError, Settings, load_settings

_LONGEST_SPAWN = 24 * 3600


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
            end(run, by)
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
                return Removal(run.handle, None if force else _unspent_worktree(run))
            with controlling(run):
                return delete(run, load_settings(run), force=force) if is_stale() else None
    return None


def _unspent_worktree(run: RunFolder) -> str | None:
    if not (settings := load_settings(run)).worktree:
        return None
    from .worktrees import worktree_of

    return None if worktree_of(run, settings).is_spent() else settings.worktree


def delete(run: RunFolder, settings: Settings | None, *, force: bool) -> Removal:
    kept = run.worktree if os.path.exists(run.worktree) else None
    if settings and settings.worktree:
        from .worktrees import release

        kept = release(run, settings, force=force)
    with suppress(FileNotFoundError):
        os.rename(run.path, run.doomed)
    for path in (run.link, run.control_lock):
        files.remove(path)
    for path in (run.doomed, run.draft.path):
        shutil.rmtree(path, ignore_errors=True)
    return Removal(run.handle, kept)


def sweep(session: SessionFolder) -> None:
    """Delete what a killed `rm` or `spawn` left."""
    for name in files.entries(session.path):
        run, path = session.run(name[-6:]), f"{session.path}/{name}"
        if path == run.doomed:
            shutil.rmtree(path, ignore_errors=True)
        with suppress(OSError, SubagentError):
            if path == run.draft.path and os.stat(path).st_mtime + _LONGEST_SPAWN < time.time():
                delete(run, load_settings(run.draft) if os.path.exists(run.draft.settings) else None, force=True)
