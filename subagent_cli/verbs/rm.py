"""Deleting a run."""

import os
from contextlib import suppress

from ..core import decisions
from ..core.errors import RunError, StorageError, UnknownRunError
from ..core.settings import Settings
from ..core.state import phase
from ..results.records import Removal
from ..runtime.control import controlling, end
from ..session.family import descendants
from ..session.spending import note_removal
from ..store import files, placeholders
from ..store.journal import Journal
from ..store.locks import is_held
from ..store.paths import RunFolder
from ..store.settings import NewerFormatError, load_settings
from ..system.caller import Caller
from ..worktrees.removal import UNAPPLIED, Kept, forget, release
from ..worktrees.worktree import branch_for
from .stop import stop


def remove(caller: Caller, run: RunFolder, *, force: bool, spare_work: bool = False) -> Removal:
    """With `spare_work`, even `force` keeps a worktree that may hold changes."""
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
        return delete(caller, run, settings, force=force and not spare_work)


def _stop_if_finished(caller: Caller, run: RunFolder) -> None:
    """Checking and stopping are one step, so that no message is accepted and then deleted."""
    way_out = f"abort {run.handle}` first" if load_settings(run).worktree else f"rm --force {run.handle}`"
    with (journal := Journal(run)).locked() as state:
        if state.has_work_to_lose:
            goes_on = phase(state, has_worker=is_held(run.worker_lock)) not in ("failed", "stopped", "interrupted")
            advice = "let it finish" if goes_on else "resume it"
            raise RunError(f"{run.handle} has unfinished work; {advice}, or run `subagent {way_out}")
        journal.decide(decisions.stop, caller.session)


def delete(caller: Caller, run: RunFolder, settings: Settings | None, *, force: bool) -> Removal:
    home, tree = run.session.home, None
    kept = Kept(UNAPPLIED, run.worktree, branch_for(run.handle)) if os.path.exists(run.worktree) else None
    if settings and settings.worktree:
        kept, tree = release(caller, run, settings, force=force)
    if kept and kept.worktree:
        with files.storing(home.kept), suppress(FileExistsError):
            files.make_folder(home.kept)
            os.symlink(os.path.relpath(run.session.path, home.kept), f"{home.kept}/{run.handle}")
    note_removal(run)
    placeholders.clear(run.path)
    _remove_outputs(run)
    with suppress(FileNotFoundError):
        os.rename(run.path, run.doomed)
    for path in (run.link, run.control_lock, run.launch_socket):
        files.remove(path)
    if settings and tree:
        forget(caller, home, tree, settings)
    for path in (run.doomed, run.draft.path):
        files.remove_folder(path)
    return removal(run, kept)


def _remove_outputs(run: RunFolder) -> None:
    noted = files.read_file(run.outputs) if os.path.exists(run.outputs) else b""
    for path in os.fsdecode(noted).split("\0")[:-1]:
        if os.path.basename(path).startswith("pi-"):
            with suppress(OSError):
                os.unlink(path)


def removal(run: RunFolder, kept: Kept | None) -> Removal:
    return Removal(run.handle, kept.worktree, kept.reason, kept.branch) if kept else Removal(run.handle)
