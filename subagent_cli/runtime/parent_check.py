"""Noticing that the parent, a Pi or another run, is gone, where the process that would have said so was killed."""

from ..core import decisions
from ..core.settings import Settings
from ..session.family import is_over
from ..store import parents
from ..store.journal import Journal
from ..system import clock
from ..system.loop import Loop

_LOOK_INTERVAL = 1.0
_GRACE = 1.5  # A parent whose watch has died starts another.


class ParentCheck:
    """Only a worker that has seen a parent misses it, so a run that is resumed from a shell keeps going."""

    def __init__(self, loop: Loop, journal: Journal, settings: Settings, *, had_parent: bool) -> None:
        self._settings = settings
        self._loop, self._journal, self.had_parent = loop, journal, had_parent
        self._looked_at = 0.0
        self._missed_at: float | None = None

    def is_due(self, has_parent: bool) -> bool:
        """Whether `check` would find news of a parent Pi. This spares the holder a look for each run."""
        return not self._settings.family.outlive_parent and (has_parent != self.had_parent or bool(self._missed_at))

    def check(self) -> None:
        session = self._journal.run.session
        due = self._looked_at + _LOOK_INTERVAL
        if not (self._loop.passed(due) if self.had_parent else clock.now() >= due):
            return
        self._looked_at = clock.now()
        if self._settings.family.parent and is_over(session.home.find(self._settings.family.parent)):
            self._journal.decide(decisions.stop, None)
        if self._settings.family.outlive_parent:
            return
        if parents.has_parent(session):
            self.had_parent, self._missed_at = True, None
        elif self.had_parent:
            self._missed_at = self._missed_at or self._looked_at
            if self._loop.passed(self._missed_at + _GRACE):
                with parents.doorway(session):
                    if not parents.has_parent(session):
                        self._journal.decide(decisions.dismiss, "its parent left")
