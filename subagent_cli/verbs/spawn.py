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
from ..request.idempotency import Keys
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


class Spawner:
    """It serves one `spawn`, or all those of a plan. What it learns for one run, it keeps for the next."""

    def __init__(self, caller: Caller, folder: SessionFolder, resolver: Resolver | None = None) -> None:
        self._caller, self._folder = caller, folder
        self._resolver, self._keys = resolver or Resolver(caller, folder.home), Keys(folder)
        self._snapshots: dict[tuple[str, str | None], Sequence[str]] = {}
        self._made: dict[str, Sequence[str]] = {}
        """What each run so far waits for."""

    def spawn(
        self,
        prompts: Sequence[str],
        given: Mapping[str, Any],
        after: Sequence[RunFolder],
        build_on: Sequence[RunFolder],
        item: str | None = None,
    ) -> tuple[RunFolder, list[str]]:
        """The run, and what to warn of."""
        caller, prepared = self._caller, self._resolver.prepare(prompts, given, after, build_on)
        settings = prepared.settings._replace(item=item)
        with nullcontext() if settings.idempotency_key is None else self._keys.earlier_run(settings) as run:
            if run is None:
                return self._create(prepared, settings)
            check_reach(caller, run)
            state, has_worker = Journal(run).snapshot()
            if was_never_launched(state, has_worker=has_worker):
                resume(caller, run, {})
            return run, list(prepared.warnings)

    def _create(self, prepared: Prepared, settings: Settings) -> tuple[RunFolder, list[str]]:
        caller, folder = self._caller, self._folder
        with storing(folder.home.path):
            run = folder.reserve()
        draft, source = run.draft, (settings.repository or "", prepared.options["base"])
        try:
            if settings.repository:
                settings = worktrees.in_worktree(run, settings)
            if settings.repository and settings.item is not None and not settings.build_on:
                snapshot = self._snapshots.get(source) or worktrees.take_snapshot(caller, run, *source)
                settings = settings._replace(snapshot=snapshot)
            with storing(folder.path):
                os.mkdir(draft.path, 0o700)
                save_settings(draft, settings)  # First, so that `prune` finds the worktree of a spawn that is killed.
            if settings.snapshot and source not in self._snapshots:
                self._snapshots[source] = worktrees.pin_snapshot(caller, settings)
            if settings.repository and not settings.is_made_late:
                worktrees.create(caller, run, settings, prepared.options["base"])
            self._publish(run, settings, prepared)
        except BaseException:
            _discard(caller, run, settings)
            raise
        self._made[run.handle] = settings.after
        # A worktree that is still to be made or set up has its warnings in the run's notice.
        is_ready = not (settings.setup or settings.is_made_late or settings.sandbox)
        mirror = worktrees.mirror_of(run, settings) if is_ready else None
        return run, [*prepared.warnings, *(mirror.warnings(unattended(caller.env)) if mirror else ())]

    def _publish(self, run: RunFolder, settings: Settings, prepared: Prepared) -> None:
        caller, folder = self._caller, self._folder
        with worker_lock(run.draft) as lock:
            with storing(folder.path):
                _write(caller, run.draft, settings, prepared)
                with claiming(caller, folder.home, run.handle, settings, self._made), locked(folder.home.lock("spawn")):
                    _check_room(folder, prepared.config)
                    os.rename(run.draft.path, run.path)
                    collect(journal := Journal(run))  # If one has failed, the worker says so.
                    line_up(journal, settings)
                sync(folder.path)
            launch(caller, run, lock)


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
