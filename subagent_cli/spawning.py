"""Creating a run: all of it, or nothing."""

import os
from contextlib import suppress

from .config import Config
from .core.errors import RunError, SubagentError
from .core.events import Event, Forked, GoalSet, Named, Ordered
from .launch import launch, worker_lock
from .ownership import claiming
from .preparing import Prepared
from .prerequisites import collect
from .queueing import line_up
from .store.files import entries, open_private, replace_file, storing, sync
from .store.journal import Journal
from .store.locks import is_held, locked
from .store.paths import Home, RunFolder, SessionFolder
from .store.settings import Settings, save_settings


def spawn(folder: SessionFolder, prepared: Prepared) -> RunFolder:
    if prepared.settings.idempotency_key is None:
        return _create(folder, prepared)

    from .idempotency import earlier_run
    from .resuming import resume

    with earlier_run(folder, prepared.settings) as run:
        if run is None:
            return _create(folder, prepared)
        state, has_worker = Journal(run).snapshot()
        if not (has_worker or state.tmux_socket or state.stopped):  # Its spawn was killed halfway.
            resume(run)
        return run


def _create(folder: SessionFolder, prepared: Prepared) -> RunFolder:
    settings = prepared.settings
    with storing(folder.home.path):
        run = folder.reserve()
    draft = run.draft
    try:
        if settings.repository:
            from . import worktrees

            settings = worktrees.in_worktree(run, settings)
        with storing(folder.path):
            os.mkdir(draft.path, 0o700)
            save_settings(draft, settings)  # First, so that `prune` finds the worktree of a spawn that is killed.
        if settings.repository:
            worktrees.create(run, settings, prepared.base)
        with worker_lock(draft) as lock:
            with storing(folder.path):
                _write(draft, settings, prepared)
                with claiming(folder.home, run.handle, settings), locked(folder.home.lock("spawn")):
                    _check_room(folder, prepared.config)
                    os.rename(draft.path, run.path)
                    collect(journal := Journal(run))  # If one has failed, the worker says so.
                    line_up(journal, settings)
                sync(folder.path)
            launch(run, lock)
    except BaseException:
        _discard(run, settings)
        raise
    return run


def _write(draft: RunFolder, settings: Settings, prepared: Prepared) -> None:
    events: list[Event] = [Named(prepared.name)]
    if settings.after:
        events.append(Ordered(settings.after))
    if prepared.goal:
        events.append(GoalSet(prepared.goal))
    history: list[bytes] = []
    if prepared.fork:
        from .pi.forking import fork_parent

        history = fork_parent(settings.cwd)
        events.append(Forked(len(history)))
    replace_file(draft.transcript, b"".join(history), durable=bool(history))
    os.close(open_private(draft.journal))
    Journal(draft).append(*events, prepared.task.accepted("prompt"))
    sync(draft.path)


def _check_room(folder: SessionFolder, config: Config) -> None:
    scopes: list[tuple[Home | SessionFolder, str, str, int, str]] = [
        (folder, "this session", "per_session", config.per_session, "list"),
        (folder.home, "this user", "per_user", config.per_user, "list --all-sessions"),
    ]
    stored = len(entries(f"{folder.home.path}/handles"))
    for scope, owner, key, limit, listing in scopes:
        live = [run for run in scope.runs() if is_held(run.worker_lock)] if stored > limit else []
        if len(live) >= limit:
            spare = sorted(live, key=lambda run: Journal(run).state.unfinished)[:3]
            raise RunError(
                f"{owner} has {len(live)} live subagents, and limits.{key} is {limit}\n"
                f"Stop some, as with `subagent stop {' '.join(run.handle for run in spare)}`; see `subagent {listing}`."
            )


def _discard(run: RunFolder, settings: Settings) -> None:
    from .lifecycle import stop
    from .removal import delete

    if os.path.isdir(run.path):
        with suppress(SubagentError):
            stop(run, None)
    delete(run, settings, force=True)
