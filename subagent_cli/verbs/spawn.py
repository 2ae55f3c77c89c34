"""Creating runs: each one whole, or not at all."""

import resource
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from ..core.decisions import was_never_launched
from ..core.errors import RunError
from ..request.config import Config
from ..request.idempotency import check_same, spawning_with_keys
from ..request.resolve import Resolver
from ..runtime import head_start
from ..runtime.handoff import SEATS
from ..runtime.launch import read_umask
from ..session.family import check_reach
from ..session.slots import line_up_all
from ..store.files import entries, storing, sync, sync_all
from ..store.journal import Journal
from ..store.locks import is_held, locked
from ..store.paths import Home, RunFolder, SessionFolder
from ..system.caller import Caller
from .spawn_draft import Draft, Snapshots, SpawnRequest

__all__ = ["SpawnRequest", "Spawner", "spawn"]
_TOGETHER = 64


class Spawned(NamedTuple):
    run: RunFolder
    warnings: Sequence[str]


def spawn(caller: Caller, folder: SessionFolder, request: SpawnRequest) -> Spawned:
    try:
        [(_, spawned)] = Spawner(caller, folder, Resolver(caller, folder.home)).spawn([request])
    finally:
        head_start.give_up(caller)
    return spawned


class Spawner:
    """It serves one `spawn`, or all those of a plan. What it learns for one run, it keeps for the next."""

    def __init__(self, caller: Caller, folder: SessionFolder, resolver: Resolver, expected: int = 1) -> None:
        self._needs_panes = expected <= SEATS
        self._caller, self._folder, self._resolver = caller, folder, resolver
        self._snapshots: Snapshots = {}
        self._made: dict[str, Sequence[str]] = {}
        """What each run so far waits for."""

    @property
    def room(self) -> int:
        """How many to spawn together next. Each has its lock open meanwhile.

        It starts at one, so that the first starts at once. It goes on growing, since each lot reads the session's list.
        """
        made, (files, _) = len(self._made), resource.getrlimit(resource.RLIMIT_NOFILE)
        return min(made + 1, max(_TOGETHER, made // 8), files // 4)

    def spawn(self, requests: Sequence[SpawnRequest]) -> Generator[tuple[SpawnRequest, Spawned], None, None]:
        """Runs that are made together share their waits for the disk. One that is not yielded is not made."""
        wanted = [(request, self._resolver.prepare(*request[:4], is_survey=request.is_survey)) for request in requests]
        has_keys = any(resolved.settings.key for _, resolved in wanted)
        drafts, written = list[Draft](), list[str]()
        with ExitStack() as held:
            keyed = held.enter_context(spawning_with_keys(self._folder)) if has_keys else {}
            try:
                for request, resolved in wanted:
                    key = resolved.settings.key
                    run, theirs = keyed[key.text][0] if key and key.text in keyed else (None, resolved.settings)
                    if key and run and run != request.replaces:
                        check_same(key, run, theirs.key)
                        self._revive(run)
                        yield request, Spawned(run, resolved.warnings)
                    else:
                        drafts.append(Draft(self._caller, self._folder, request, resolved))
                        written += drafts[-1].store(self._snapshots)
                if drafts:
                    yield from self._start(drafts, written)
            except BaseException:
                unmade = [draft for draft in drafts if draft.run.handle not in self._made]
                for step in (Draft.let_go, Draft.discard):
                    for draft in unmade:
                        step(draft)
                raise

    def _revive(self, run: RunFolder) -> None:
        check_reach(self._caller, run)
        state, has_worker = Journal(run).snapshot()
        if was_never_launched(state, has_worker=has_worker):
            from .resume import resume  # A plain spawn needs none of that code.

            resume(self._caller, run, {})

    def _start(self, drafts: Sequence[Draft], written: Sequence[str]) -> Iterator[tuple[SpawnRequest, Spawned]]:
        """Their order in line is that of the drafts."""
        folder, peers = self._folder, self._made | {draft.run.handle: draft.settings.order.after for draft in drafts}
        with storing(folder.path):
            sync_all([folder.home.handles, *written])
            with locked(folder.home.lock("spawn")):
                _check_room(folder, self._resolver.config, len(drafts))
                published = [(draft.publish(peers), draft.settings) for draft in drafts]
            line_up_all(published)
            sync(folder.path)
        umask = read_umask(drafts[0].run)
        for draft in drafts:
            warnings = draft.launch(umask, needs_pane=self._needs_panes)
            self._made[draft.run.handle] = draft.settings.order.after
            yield draft.request, Spawned(draft.run, warnings)


def _check_room(folder: SessionFolder, config: Config, more: int) -> None:
    scopes: list[tuple[Home | SessionFolder, str, str, int, str]] = [
        (folder, "this session", "per_session", config.per_session, "list"),
        (folder.home, "this user", "per_user", config.per_user, "list --all-sessions"),
    ]
    stored = len(entries(folder.home.handles))
    for scope, owner, key, limit, listing in scopes:
        live = [run for run in scope.runs() if is_held(run.worker_lock)] if stored > limit else []
        if len(live) + more > limit:
            spare = sorted(live, key=lambda run: Journal(run).state.unfinished)[:3]
            raise RunError(
                f"{owner} has {len(live)} live subagents, and limits.{key} is {limit}\n"
                f"Stop some, as with `subagent stop {' '.join(run.handle for run in spare)}`; see `subagent {listing}`."
            )
