"""Following many runs at once, as they come, change and go. Nothing here changes a run."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Self

from ..core import events as ev
from ..core.errors import StorageError, UnknownRunError
from ..results.records import Removal
from ..results.turn import Turn, turn_of
from ..results.types import Status, status_of
from ..session.feed import Feed
from ..session.steps import Idle, Steps, blocking
from ..store.bell import Bell
from ..store.journal import Journal
from ..store.paths import Home, RunFolder
from ..store.settings import load_settings

_RESCAN = 5.0  # Backs up a command that was killed before it rang the bell.
_RUNS_A_SECOND = 200


Change = Status | Turn | Removal


class Watch:
    """Some runs, as they change. Iterate over it, or call `changes` and `wait` in turn."""

    def __init__(
        self,
        home: Home,
        scan: Callable[[], Sequence[RunFolder]],
        covers: Callable[[RunFolder], bool],
        on_damaged: Callable[[StorageError], None] | None = None,
    ) -> None:
        self.statuses: dict[str, Status] = {}
        self.feed = Feed()
        self._home, self._scan, self._covers, self._on_damaged = home, scan, covers, on_damaged
        self._bell = Bell(home)
        self.feed.add("bell", self._bell.descriptor)
        self._journals: dict[str, Journal] = {}
        self._had_worker: dict[str, bool] = {}
        self._damaged: set[str] = set()
        self._due: set[str] = set()
        self._scanned_at: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.feed.close()
        self._bell.close()

    def __iter__(self) -> Iterator[Change]:
        return blocking(self.steps())

    def steps(self) -> Steps[Change]:
        while True:
            yield from self.changes()
            yield Idle.of(self.feed)
            self.wait(0)

    def wait(self, timeout: float | None = None) -> set[str]:
        """Block until something may have changed. Returns the handles, and the names given to `feed.add`, with news."""
        news = {*self.feed.wait(timeout), *self._bell.rung()}
        self._due |= news
        return news

    def changes(self) -> list[Change]:
        """At first, the status of each run, oldest first. Then whatever happened since the last call."""
        first, patience = self._scanned_at is None, max(_RESCAN, len(self._journals) / _RUNS_A_SECOND)
        if self._scanned_at is None or time.monotonic() > self._scanned_at + patience:
            self._scanned_at = time.monotonic()
            self._due |= {*self._journals, *(run.handle for run in self._scan())}
        due, self._due = self._due, set()
        changes: list[Change] = []
        for handle in due:
            try:
                changes += self._look(handle, first)
            except UnknownRunError:
                self._journals.pop(handle, None)
                if self.statuses.pop(handle, None):
                    changes.append(Removal(handle))
            except StorageError as error:
                if self._on_damaged and handle not in self._damaged:
                    self._on_damaged(error)
                self._damaged.add(handle)
        return [*sorted(self.statuses.values(), key=lambda status: status.created_at)] if first else changes

    def _look(self, handle: str, first: bool) -> Iterator[Change]:
        if handle not in self._journals:
            if not (found := self._home.find(handle)) or not self._covers(found):
                return
            self._journals[handle] = Journal(found, from_start=not first)
        journal = self._journals[handle]
        run, settings = journal.run, load_settings(journal.run)
        # Work that passes from one worker to the next is not interrupted.
        follow = self.feed.expect if self._had_worker.get(handle) else self.feed.follow
        has_worker = follow(run)
        for event, *_ in journal.advance():
            state = journal.state
            if isinstance(event, ev.TurnEnded):
                yield turn_of(run, state, event)
            if state.activity.last_at:  # Until its task is read, a run is only a name.
                alive = has_worker or self._had_worker.get(handle) or handle not in self.statuses
                yield from self._note(status_of(run, settings, state, has_worker=alive))
        if has_worker != follow(run):
            yield from self._look(handle, first)
            return
        self._had_worker[handle] = has_worker
        yield from self._note(status_of(run, settings, journal.state, has_worker=has_worker))

    def _note(self, status: Status) -> Iterator[Status]:
        before, self.statuses[status.handle] = self.statuses.get(status.handle), status
        if not before or _timeless(before) != _timeless(status):
            yield status


def _timeless(status: Status) -> Status:
    return replace(status, age="", activity_seconds=0.0, turn_seconds=0.0, quiet_seconds=0.0)
