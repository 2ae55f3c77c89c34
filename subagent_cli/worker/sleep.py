"""When a Pi with nothing to do is put to sleep."""

import time

from ..store import line
from ..store.paths import SessionFolder
from ..system.loop import Loop
from .pane import Pane

_TIME_TO_ATTACH = 5.0
_LOOK_AGAIN = 1.0


class Sleep:
    def __init__(self, loop: Loop, pane: Pane, session: SessionFolder, sleep_after: float | None) -> None:
        self._loop, self._pane, self._session, self._sleep_after = loop, pane, session, sleep_after
        self._idle_since: float | None = None
        self._spared_until = 0.0
        self._attended = False

    def interrupt(self) -> None:
        self._idle_since = None

    def expect_visitor(self) -> None:
        """`attach` wakes Pi before it attaches."""
        self._spared_until = time.monotonic() + _TIME_TO_ATTACH

    def is_due(self) -> bool:
        """While any run waits for a slot, every Pi without one is beyond the limit, and is due at once."""
        now = time.monotonic()
        self._idle_since = self._idle_since or now
        expired = self._sleep_after is not None and self._loop.passed(self._idle_since + self._sleep_after)
        if not (expired or line.anyone_waits(self._session)) or not self._loop.passed(self._spared_until):
            return False
        was_attended, self._attended = self._attended, self._pane.is_attached()
        if self._attended:
            self._spared_until = now + _LOOK_AGAIN
        elif was_attended:
            self._idle_since = now  # The visitor has just left.
        return not (self._attended or was_attended)
