"""When a Pi with nothing to do is put to sleep."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...store import line
from ...store.paths import RunFolder
from ...system import clock
from ...system.loop import Loop
from ..pane import Pane
from .background import background_jobs, cpu_seconds

if TYPE_CHECKING:
    from psutil import Process

_TIME_TO_ATTACH = 5.0
_LOOK_AGAIN = 1.0
_FIRST_WATCH, _LONGEST_WATCH = 2.0, 60.0
_BUSY = 0.02  # Of one core. A server that waits for requests stays below this.


class Sleep:
    def __init__(self, loop: Loop, pane: Pane, run: RunFolder, sleep_after: float | None) -> None:
        self._loop, self._pane, self._run, self._sleep_after = loop, pane, run, sleep_after
        self._idle_since: float | None = None
        self._spared_until = 0.0
        self._attended = False
        self._cpu: dict[Process, float] | None = None
        self._watch = _FIRST_WATCH

    def interrupt(self) -> None:
        self._idle_since, self._cpu, self._watch = None, None, _FIRST_WATCH

    def expect_visitor(self) -> None:
        """`attach` wakes Pi before it attaches."""
        self._spared_until = clock.now() + _TIME_TO_ATTACH

    def is_due(self, pi: int) -> bool:
        """While any run waits for a slot, every Pi without one is beyond the limit, and is due at once."""
        now = clock.now()
        self._idle_since = self._idle_since or now
        expired = self._sleep_after is not None and self._loop.passed(self._idle_since + self._sleep_after)
        if not (expired or line.anyone_waits(self._run.session)) or not self._loop.passed(self._spared_until):
            return False
        was_attended, self._attended = self._attended, self._pane.is_attached()
        if self._attended:
            self._spared_until = now + _LOOK_AGAIN
        elif was_attended:
            self._idle_since = now  # The visitor has just left.
        return not (self._attended or was_attended or self._may_have_work(pi))

    def _may_have_work(self, pi: int) -> bool:
        """A job is watched for a while. The longer it has worked, the longer it may pause, as for a download."""
        before, self._cpu = self._cpu, cpu_seconds(background_jobs(self._run, pi))
        if not self._cpu:
            return False
        if before is not None:
            used = sum(abs(seconds - before.get(job, 0.0)) for job, seconds in self._cpu.items())
            if used < _BUSY * self._watch:
                return False
            self._watch = min(2 * self._watch, _LONGEST_WATCH, max(self._sleep_after or _LONGEST_WATCH, _FIRST_WATCH))
        self._spared_until = clock.now() + self._watch
        self._loop.passed(self._spared_until)  # It wakes then.
        return True
