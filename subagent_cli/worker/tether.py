"""Noticing that the parent Pi is gone, where it was killed along with the process that would have said so."""

import time

from ..core import events as ev
from ..store import parents
from ..store.journal import Journal
from .loop import Loop

_LOOK_INTERVAL = 1.0
_GRACE = 1.5  # A parent whose watch has died starts another.


class Tether:
    """Only a worker that has seen a parent misses it, so a run that is resumed from a shell keeps going."""

    def __init__(self, loop: Loop, journal: Journal, *, had_parent: bool) -> None:
        self._loop, self._journal, self._had_parent = loop, journal, had_parent
        self._looked_at = 0.0
        self._missed_at: float | None = None

    def check(self) -> None:
        session = self._journal.run.session
        if self._had_parent and not self._loop.passed(self._looked_at + _LOOK_INTERVAL):
            return
        self._looked_at = time.monotonic()
        if parents.has_parent(session):
            self._had_parent, self._missed_at = True, None
        elif self._had_parent:
            self._missed_at = self._missed_at or self._looked_at
            if self._loop.passed(self._missed_at + _GRACE):
                with parents.doorway(session):
                    if not parents.has_parent(session):
                        self._journal.append(ev.Dismissed(ev.PARENT_LEFT))
