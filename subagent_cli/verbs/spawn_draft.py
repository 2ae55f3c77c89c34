"""A run that is being made. It is written under another name, and exists from the moment that it gets its own."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from ..core.errors import SubagentError
from ..core.events import Accepted, Event, Forked, GoalSet, Named, Ordered
from ..core.order import Graph
from ..core.settings import Snapshot
from ..pi.forking import empty_conversation, fork_parent
from ..request.resolve import Resolved
from ..runtime import head_start
from ..runtime.launch import launch, worker_lock
from ..session.after import collect
from ..session.claims import claiming
from ..session.payers import payers_for
from ..store.budgets import add_guest
from ..store.files import open_private, replace_file, storing
from ..store.journal import Journal
from ..store.paths import RunFolder, SessionFolder
from ..store.settings import save_draft
from ..system.caller import Caller

Snapshots = dict[tuple[str, str | None], Snapshot]
"""The snapshots of a plan's items, by their repository and base."""


class SpawnRequest(NamedTuple):
    """What is asked for. `after` and `build_on` are the runs that those options name."""

    prompts: Sequence[str]
    given: Mapping[str, Any]
    after: Sequence[RunFolder]
    build_on: Sequence[RunFolder]
    item: str | None = None
    replaces: RunFolder | None = None
    """A stopped run with the same key that never began. What was sent to that one goes to this."""
    squash: str | None = None
    branch: str | None = None
    """That of its plan."""
    awaits_landing: bool = False
    is_survey: bool = False


class Draft:
    """Making one claims its handle. Then come `store`, `publish` and `launch`, or at any point `discard`."""

    def __init__(self, caller: Caller, folder: SessionFolder, request: SpawnRequest, resolved: Resolved) -> None:
        family = resolved.settings.family._replace(payers=payers_for(caller, folder.home))
        order = resolved.settings.order._replace(awaits_landing=request.awaits_landing)
        if resolved.settings.worktree and (request.awaits_landing or not order.build_on):
            order = order._replace(from_branch=request.branch)
        self.request = request
        self.settings = resolved.settings._replace(item=request.item, squash=request.squash, family=family, order=order)
        self._caller, self._resolved, self._held = caller, resolved, ExitStack()
        with storing(folder.home.path):
            self.run = folder.reserve(head_start.handle_in(folder))

    def store(self, snapshots: Snapshots) -> list[str]:
        """Returns the paths that must reach the disk before it is published."""
        run = self.run
        if self.settings.worktree:
            from ..worktrees.drafts import store_with_worktree  # Other runs need none of that code.

            self.settings = store_with_worktree(self._caller, run, self.settings, self._resolved.base, snapshots)
        else:
            save_draft(run, self.settings)
        with storing(run.session.path):
            self._write(run.draft)
        return [run.draft.settings, run.draft.journal, run.draft.path]

    def publish(self, peers: Graph) -> Journal:
        run = self.run
        self._lock = self._held.enter_context(worker_lock(run.draft))
        with claiming(self._caller, run, self.settings, peers):
            os.rename(run.draft.path, run.path)
            self._journal = Journal(run)
            if self.settings.order.after:
                # The worker says so if one has failed, and looks at those that were spawned just now.
                collect(self._journal, {*self.settings.order.after} - peers.keys())
        return self._journal

    def launch(self, umask: int, *, needs_pane: bool) -> list[str]:
        """Returns its warnings."""
        with self._held:
            launch(self._caller, self.run, self._lock, umask=umask, needs_pane=needs_pane)
        if not self.settings.worktree:
            return [*self._resolved.warnings]
        from ..worktrees.drafts import warnings_of

        return [*self._resolved.warnings, *warnings_of(self._caller, self.settings)]

    def let_go(self) -> None:
        self._held.close()

    def discard(self) -> None:
        from . import rm, stop  # A spawn that succeeds needs none of that code.

        if os.path.isdir(self.run.path):
            with suppress(SubagentError):
                stop.stop(self._caller._replace(session=None), self.run)
        rm.delete(self._caller, self.run, self.settings, force=True)

    def _write(self, draft: RunFolder) -> None:
        settings, resolved = self.settings, self._resolved
        events: list[Event] = [Named(resolved.name)]
        if settings.order.after:
            events.append(Ordered(settings.order.after))
        if resolved.goal:
            events.append(GoalSet(resolved.goal))
        history: list[bytes] = []
        if resolved.fork:
            history = fork_parent(self._caller, settings.cwd)
            events.append(Forked(len(history)))
        elif settings.sandbox:
            history = empty_conversation(settings.cwd)
        for name in settings.family.payers:
            add_guest(draft.session.home.session(name), draft.handle)
        replace_file(draft.transcript, b"".join(history), durable=bool(history))
        os.close(open_private(draft.journal))
        sent = _sent_to(self.request.replaces) if self.request.replaces else []
        Journal(draft).append(*events, resolved.task.accepted("prompt"), *sent, durable=False)


def _sent_to(run: RunFolder) -> list[Event]:
    """Its goal, and its waiting messages beyond the task."""
    state = (journal := Journal(run)).refresh()
    _task, *later = (event for event, *_ in journal.records() if isinstance(event, Accepted))
    waiting = {message.id for message in state.pending}
    messages = [each._replace(kind="steer") if each.kind == "prompt" else each for each in later if each.id in waiting]
    return [*([GoalSet(state.goal.text)] if state.goal else []), *messages]
