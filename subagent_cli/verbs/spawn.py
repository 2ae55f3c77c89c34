"""Creating a run: all of it, or nothing."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from typing import Any

from ..core.decisions import was_never_launched
from ..core.errors import RunError, SubagentError
from ..core.events import Event, Forked, GoalSet, Named, Ordered
from ..pi.environment import unattended
from ..pi.forking import empty_conversation, fork_parent
from ..request.config import Config
from ..request.idempotency import earlier_run
from ..request.payers import payers_for
from ..request.resolve import Prepared, Resolver
from ..store.budgets import save_payers
from ..store.files import entries, open_private, replace_file, storing, sync
from ..store.journal import Journal
from ..store.locks import is_held, locked
from ..store.model_choices import save_choices
from ..store.paths import Home, RunFolder, SessionFolder
from ..store.settings import Settings, save_settings
from ..supervision import worktrees
from ..supervision.after import collect
from ..supervision.claims import claiming
from ..supervision.family import check_reach
from ..supervision.launch import launch, worker_lock
from ..supervision.slots import line_up
from ..system.caller import Caller
from .resume import resume
from .rm import delete
from .stop import stop


def spawn(
    caller: Caller,
    folder: SessionFolder,
    prompts: Sequence[str],
    given: Mapping[str, Any],
    after: Sequence[RunFolder],
    build_on: Sequence[RunFolder],
) -> tuple[RunFolder, list[str]]:
    """The run, and what to warn of."""
    prepared = Resolver(caller, folder.home).prepare(prompts, given, after, build_on)
    with nullcontext() if prepared.settings.idempotency_key is None else earlier_run(folder, prepared.settings) as run:
        if run is None:
            return _create(caller, folder, prepared)
        check_reach(caller, run)
        state, has_worker = Journal(run).snapshot()
        if was_never_launched(state, has_worker=has_worker):
            resume(caller, run, {})
        return run, list(prepared.warnings)


def _create(caller: Caller, folder: SessionFolder, prepared: Prepared) -> tuple[RunFolder, list[str]]:
    settings = prepared.settings
    with storing(folder.home.path):
        run = folder.reserve()
    draft = run.draft
    try:
        if settings.repository:
            settings = worktrees.in_worktree(run, settings)
        with storing(folder.path):
            os.mkdir(draft.path, 0o700)
            save_settings(draft, settings)  # First, so that `prune` finds the worktree of a spawn that is killed.
        if settings.repository and not settings.build_on:
            worktrees.create(caller, run, settings, prepared.options["base"])
        with worker_lock(draft) as lock:
            with storing(folder.path):
                _write(caller, draft, settings, prepared)
                with claiming(caller, folder.home, run.handle, settings), locked(folder.home.lock("spawn")):
                    _check_room(folder, prepared.config)
                    os.rename(draft.path, run.path)
                    collect(journal := Journal(run))  # If one has failed, the worker says so.
                    line_up(journal, settings)
                sync(folder.path)
            launch(caller, run, lock)
    except BaseException:
        _discard(caller, run, settings)
        raise
    # A worktree that is still to be made or set up has its warnings in the run's notice.
    mirror = None if settings.setup or settings.build_on or settings.sandbox else worktrees.mirror_of(run, settings)
    return run, [*prepared.warnings, *(mirror.warnings(unattended(caller.env)) if mirror else ())]


def _write(caller: Caller, draft: RunFolder, settings: Settings, prepared: Prepared) -> None:
    events: list[Event] = [Named(prepared.options["name"])]
    if settings.after:
        events.append(Ordered(settings.after))
    if prepared.options["goal"]:
        events.append(GoalSet(prepared.options["goal"]))
    history: list[bytes] = []
    if prepared.options["fork"]:
        history = fork_parent(caller, settings.cwd)
        events.append(Forked(len(history)))
    elif settings.sandbox:
        history = empty_conversation(settings.cwd)
    if prepared.digest:
        replace_file(draft.digest, prepared.digest.encode(), durable=False)
    save_choices(draft, prepared.models)
    save_payers(draft, payers_for(caller, draft.session.home))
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


def _discard(caller: Caller, run: RunFolder, settings: Settings) -> None:
    if os.path.isdir(run.path):
        with suppress(SubagentError):
            stop(caller._replace(session=None), run)
    delete(caller, run, settings, force=True)
