"""What announcing to a parent Pi adds: one of several announces, and children's usage goes into its footer.

The extension asks for reports at the moment when it can store them, so none ever sits in a queue of Pi's, where Escape
would drop it.
"""

import os
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ..core import events as ev
from ..core.usage import Tally
from ..pi.parent_transcript import ParentTranscript
from ..results.types import Status
from ..store import locks
from ..store.paths import SessionFolder
from .announcer import Announcer, Memory
from .inbox import Announcement
from .wording import compose


class PiAnnouncer(Announcer):
    def __init__(self, folder: SessionFolder, statuses: Mapping[str, Status], hello: Mapping[str, Any]) -> None:
        super().__init__(folder, statuses, hello["conversation"], Memory())
        self._hello, self._counted = hello, dict[str, Tally]()
        self._lock: int | None = None

    def take_office(self) -> bool:
        """Whether this parent has just become the one that announces."""
        if self._lock is not None:
            return False
        self._lock = locks.acquire(self._folder.announcer_lock, timeout=0)
        if self._lock is not None:
            stored = ParentTranscript(self._hello.get("transcript"), returning=self._hello.get("returning", False))
            self._memory, self._counted = Memory(stored.reports, stored.gaps), stored.counted
            self._inboxes.clear()
        return self._lock is not None

    def resign(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def due(self) -> list[tuple[Status, Announcement]]:
        return [] if self._lock is None else super().due()

    def message(self, hushed: Collection[str]) -> dict[str, Any]:
        """All that is due, as one message. The failure of a run in `hushed` is no news, and wakes nobody."""
        if not (due := self.due()):
            return {}
        wakes = any(
            each.wakes and not (isinstance(each.event, ev.Failed) and run.handle in hushed) for run, each in due
        )
        text, whole = compose(due), compose(due, whole=True)
        longer = {"whole": whole} if whole != text else {}
        return {"text": text, "ids": [report.id for _, report in due], "wakes": wakes, **longer}

    def uncounted(self, status: Status) -> Iterator[dict[str, Any]]:
        """What the run has used beyond what the parent's footer shows."""
        total = Tally(**vars(status.usage))
        more = total.plus(self._counted.get(status.handle, Tally()), times=-1)
        if self._lock is not None and more.total_tokens > 0:
            self._counted[status.handle] = total
            yield {"handle": status.handle, "model": status.model or "", "usage": more._asdict()}
