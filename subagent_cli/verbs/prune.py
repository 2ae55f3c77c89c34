"""Deleting old runs, and what killed commands left."""

import os
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress

from ..core.errors import RunError, SubagentError, UnknownRunError
from ..store import files
from ..store.journal import Journal
from ..store.paths import Home, RunFolder, SessionFolder, is_handle
from ..store.settings import load_settings
from ..supervision import worktrees
from ..supervision.control import controlling
from ..supervision.results import Removal
from ..supervision.trials import sweep_trials
from ..system.caller import Caller
from ..workspace.git import Git
from ..workspace.worktree import Worktree
from .rm import delete, removal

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
                settings = load_settings(run)
                reason = settings.worktree and worktrees.reason_to_keep(caller, run, settings, force=force)
                return removal(run, settings.worktree, reason or None, is_item=settings.item is not None)
            with controlling(run):
                return delete(caller, run, load_settings(run), force=force) if is_stale() else None
    return None


def kept_worktrees(home: Home, session: SessionFolder | None) -> list[str]:
    """Those that have outlived their runs, of one session or of all. The first release did not note whose they were."""
    found = []
    for handle in sorted(filter(is_handle, files.entries(f"{home.path}/worktrees"))):
        is_ours = not session or os.path.realpath(f"{home.kept}/{handle}") == os.path.realpath(session.path)
        if is_ours and not os.path.lexists(f"{home.handles}/{handle}"):
            found.append(os.path.realpath(f"{home.path}/worktrees/{handle}"))
    return found


def delete_kept(caller: Caller, home: Home, path: str) -> None:
    handle, repository = os.path.basename(path), Git(path, caller.env)
    if other := worktrees.user_of(home, path, handle):
        raise RunError(f"{path} was not deleted, since {other} works in it")
    with suppress(SubagentError):  # Its repository may be gone.
        repository = repository.at(repository.common_folder() if os.path.lexists(f"{path}/.git") else path)
    (tree := Worktree(handle, repository, path)).remove()
    worktrees.forget(home, tree)
    files.remove(f"{home.kept}/{handle}")


def sweep(caller: Caller, home: Home, sessions: Sequence[SessionFolder]) -> None:
    """Delete what a killed `rm`, `spawn` or `land` left."""
    sweep_trials(caller, home)
    for name in (each for each in files.entries(f"{home.path}/worktrees") if each.startswith(".old-")):
        shutil.rmtree(f"{home.path}/worktrees/{name}", ignore_errors=True)
    for session in sessions:
        for name in files.entries(session.path):
            run, path = session.run(name[-6:]), f"{session.path}/{name}"
            with suppress(OSError, SubagentError):
                if path == run.doomed and not home.find(run.handle):
                    delete(caller, run, load_settings(run._replace(path=path)), force=False)
                if path == run.draft.path and os.stat(path).st_mtime + _LONGEST_SPAWN < time.time():
                    settings = load_settings(run.draft) if os.path.exists(run.draft.settings) else None
                    delete(caller, run, settings, force=True)
            if path == run.doomed:
                shutil.rmtree(path, ignore_errors=True)
