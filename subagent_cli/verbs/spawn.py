"""Creating a run: all of it, or nothing."""

import os
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, nullcontext, suppress
from typing import Any, NamedTuple

from ..core.decisions import was_never_launched
from ..core.errors import RunError, SubagentError
from ..core.events import Event, Forked, GoalSet, Named, Ordered
from ..core.order import Graph
from ..pi.environment import unattended
from ..pi.forking import empty_conversation, fork_parent
from ..request.config import Config
from ..request.idempotency import Keys
from ..request.payers import payers_for
from ..request.resolve import Prepared, Resolver
from ..store.budgets import save_payers
from ..store.files import entries, open_private, replace_file, storing, sync
from ..store.holding import SEATS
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
from ..supervision.slots import line_up_all
from ..system.caller import Caller
from .resume import resume
from .rm import delete
from .stop import stop

_WRITERS, _TOGETHER = 4, 32


class Order(NamedTuple):
    """What is asked for. `after` and `build_on` are the runs that those options name."""

    prompts: Sequence[str]
    given: Mapping[str, Any]
    after: Sequence[RunFolder]
    build_on: Sequence[RunFolder]
    item: str | None = None


class Spawned(NamedTuple):
    run: RunFolder
    warnings: Sequence[str]


def spawn(caller: Caller, folder: SessionFolder, order: Order) -> Spawned:
    [(_, spawned)] = Spawner(caller, folder, Resolver(caller, folder.home)).spawn([order])
    return spawned


class _Draft:
    """A run that is being made. It has `run` once it has a handle."""

    def __init__(self, order: Order, prepared: Prepared) -> None:
        self.order, self.prepared, self.settings = order, prepared, prepared.settings._replace(item=order.item)
        self.run: RunFolder | None = None


class Spawner:
    """It serves one `spawn`, or all those of a plan. What it learns for one run, it keeps for the next."""

    def __init__(self, caller: Caller, folder: SessionFolder, resolver: Resolver, expected: int = 1) -> None:
        self._can_stand = expected > SEATS
        self._caller, self._folder, self._resolver, self._keys = caller, folder, resolver, Keys(folder)
        self._snapshots: dict[tuple[str, str | None], Sequence[str]] = {}
        self._made: dict[str, Sequence[str]] = {}
        """What each run so far waits for."""

    def spawn(self, orders: Sequence[Order]) -> Generator[tuple[Order, Spawned], None, None]:
        """Runs that are made together share their waits for the disk. One that is not yielded is not made."""
        drafts = [_Draft(order, self._resolver.prepare(*order[:4])) for order in orders]
        has_keys = any(draft.settings.idempotency_key is not None for draft in drafts)
        with self._keys.locked() if has_keys else nullcontext():
            for draft in list(drafts):
                if run := self._keys.earlier_run(draft.settings):
                    check_reach(self._caller, run)
                    state, has_worker = Journal(run).snapshot()
                    if was_never_launched(state, has_worker=has_worker):
                        resume(self._caller, run, {})
                    drafts.remove(draft)
                    yield draft.order, Spawned(run, draft.prepared.warnings)
            try:
                yield from self._create(drafts)
            except BaseException:
                for draft in drafts:
                    if draft.run and draft.run.handle not in self._made:
                        _discard(self._caller, draft.run, draft.settings)
                raise

    def _create(self, drafts: Sequence[_Draft]) -> Iterator[tuple[Order, Spawned]]:
        """Some are stored while others are launched. Their order in line is that of the drafts."""
        if len(drafts) == 1:
            yield from self._launch(drafts, [self._store(drafts[0], None)])
            return
        from concurrent.futures import ThreadPoolExecutor  # A single spawn has no use for it.

        pool, stored = ThreadPoolExecutor(_WRITERS), []
        try:
            for draft in drafts:
                is_first = draft.order.item is not None and _source(draft) not in self._snapshots
                stored.append(pool.submit(self._store, draft, draft.settings.created_at))
                if is_first and draft.prepared.settings.repository:  # It takes the snapshot for the others.
                    stored[-1].result()
            for some in (slice(start, start + _TOGETHER) for start in range(0, len(drafts), _TOGETHER)):
                yield from self._launch(drafts[some], [each.result() for each in stored[some]])
        finally:
            pool.shutdown(cancel_futures=True)

    def _launch(self, drafts: Sequence[_Draft], runs: Sequence[RunFolder]) -> Iterator[tuple[Order, Spawned]]:
        caller, folder = self._caller, self._folder
        with ExitStack() as stack:
            locks = [stack.enter_context(ExitStack()) for _ in runs]
            held = [own.enter_context(worker_lock(run.draft)) for own, run in zip(locks, runs, strict=True)]
            with storing(folder.path):
                peers = self._made | {run.handle: each.settings.after for run, each in zip(runs, drafts, strict=True)}
                line_up_all(
                    [(self._publish(*each, peers), each[1].settings) for each in zip(runs, drafts, strict=True)]
                )
                sync(folder.path)
            for run, draft, own, lock in zip(runs, drafts, locks, held, strict=True):
                with own:
                    launch(caller, run, lock, can_stand=self._can_stand)
                self._made[run.handle] = draft.settings.after
                yield draft.order, Spawned(run, [*draft.prepared.warnings, *_warnings(caller, run, draft.settings)])

    def _store(self, draft: _Draft, at: float | None) -> RunFolder:
        caller, folder, source = self._caller, self._folder, _source(draft)
        with storing(folder.home.path):
            run = draft.run = folder.reserve()
        if draft.settings.repository:
            draft.settings = worktrees.in_worktree(run, draft.settings)
            if draft.order.item is not None and not draft.settings.build_on:
                snapshot = self._snapshots.get(source) or worktrees.take_snapshot(caller, run, *source)
                draft.settings = draft.settings._replace(snapshot=snapshot)
        settings = draft.settings
        with storing(folder.path):
            os.mkdir(run.draft.path, 0o700)
            save_settings(run.draft, settings)  # First, so that `prune` finds the worktree of a spawn that is killed.
        if settings.snapshot and source not in self._snapshots:
            self._snapshots[source] = worktrees.pin_snapshot(caller, settings)
        if settings.repository and not settings.is_made_late:
            worktrees.create(caller, run, settings, source[1])
        with storing(folder.path):
            _write(caller, run.draft, settings, draft.prepared, at)
        return run

    def _publish(self, run: RunFolder, draft: _Draft, peers: Graph) -> Journal:
        home = self._folder.home
        with claiming(self._caller, home, run.handle, draft.settings, peers), locked(home.lock("spawn")):
            _check_room(self._folder, draft.prepared.config)
            os.rename(run.draft.path, run.path)
            collect(journal := Journal(run))  # If one has failed, the worker says so.
        return journal


def _source(draft: _Draft) -> tuple[str, str | None]:
    return draft.settings.repository or "", draft.prepared.options["base"]


def _warnings(caller: Caller, run: RunFolder, settings: Settings) -> list[str]:
    """A worktree that is still to be made or set up has its warnings in the run's notice."""
    is_ready = not (settings.setup or settings.is_made_late or settings.sandbox)
    mirror = worktrees.mirror_of(run, settings) if is_ready else None
    return mirror.warnings(unattended(caller.env)) if mirror else []


def _write(caller: Caller, draft: RunFolder, settings: Settings, prepared: Prepared, at: float | None) -> None:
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
    Journal(draft).append(*events, prepared.task.accepted("prompt"), at=at)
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
