"""Holding the open turn to its limits, and closing it. What outcome it gets is for `core.decisions` to say."""

import time

from ..core import decisions
from ..core.decisions import Work
from ..core.limits import Limits
from ..store.settings import Settings
from ..supervision.recorder import Recorder
from ..system.loop import Loop
from .activity import Activity
from .verifier import Verifier


class Turns:
    def __init__(self, loop: Loop, recorder: Recorder, settings: Settings, activity: Activity, verifier: Verifier):
        self.recorder, self.activity, self.verifier = recorder, activity, verifier
        self._loop, self._journal, self._settings = loop, recorder.journal, settings

    def work(self) -> Work:
        return self.recorder.work(self.activity.worked)

    def may_request(self) -> bool:
        """If a limit is reached, have the turn end."""
        limits, worked = self._settings.limits, self.activity.worked
        self._journal.decide(decisions.check_limits, limits, worked)
        return decisions.may_request(self._journal.state, limits, worked)

    def keep_time(self, *, child_works: bool) -> None:
        """Time is the only limit that ends a turn in the middle of a step."""
        running = self.verifier.running or (child_works and not self._journal.state.needs_person)
        self.activity.clock(running=running)
        limit = self._settings.max_time
        if running and limit and self._loop.passed(time.monotonic() + limit - self.activity.worked):
            self._journal.decide(decisions.check_limits, Limits(max_time=limit), self.activity.worked)

    def close_if_answered(self, *, may_verify: bool) -> None:
        """The child must not be working. Close the open turn if it has its answer, or go on verifying that."""
        if self._journal.state.turn:
            self._journal.decide(decisions.answer, self.work())
        if not decisions.awaits_verifying(self._journal.state, work := self.work()):
            self.verifier.cancel()
        elif may_verify and not self._journal.state.is_aborting:
            self.verifier.advance(work)
