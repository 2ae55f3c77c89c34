"""The worktree of a run that is being spawned."""

from ..core.settings import Settings, Snapshot
from ..pi.environment import unattended
from ..store.paths import RunFolder
from ..store.settings import save_draft, save_settings
from ..system.caller import Caller
from . import runs
from .opening import worktree_of


def store_with_worktree(
    caller: Caller,
    run: RunFolder,
    settings: Settings,
    base: str | None,
    snapshots: dict[tuple[str, str | None], Snapshot],
) -> Settings:
    """Write the draft's settings, and make its worktree, or what it needs to get one later."""
    source, settings = (settings.in_worktree.repository, base), runs.moved_into_worktree(run, settings)
    is_item = settings.item is not None and not settings.order.build_on
    if has_snapshot := is_item or settings.order.from_branch:
        settings = _with_snapshot(settings, snapshots.get(source, Snapshot(runs.snapshot_name(run))))
    save_draft(run, settings)  # First, so that after a kill `prune` finds all.
    if has_snapshot and source not in snapshots:
        snapshots[source] = runs.take_snapshot(caller, run, settings, base)
        settings = _with_snapshot(settings, snapshots[source])
        save_settings(run.draft, settings, durable=False)
    if not settings.is_made_late:
        runs.create(caller, run, settings, base)
    elif not has_snapshot:  # By this, its repository is known until it starts.
        worktree_of(caller, run, settings).storage.reserve(run.handle)
    return settings


def warnings_of(caller: Caller, settings: Settings) -> list[str]:
    """A worktree that is still to be made or set up has its own in the run's notice."""
    if settings.in_worktree.setup or settings.is_made_late or settings.sandbox:
        return []
    return list(runs.mirror_of(settings).warnings(unattended(caller.env)))


def _with_snapshot(settings: Settings, snapshot: Snapshot) -> Settings:
    return settings._replace(worktree=settings.in_worktree._replace(snapshot=snapshot))
