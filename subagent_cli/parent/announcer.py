"""Getting each child's answers and usage into the parent's conversation, once.

Of several parents of a session, only the holder of a lock announces. The extension asks for reports at the moment
when it can store them, so none ever sits in a queue of Pi's, where Escape would drop it.
"""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

from ..core import events as ev
from ..core.errors import SubagentError
from ..core.usage import Tally
from ..pi.parent_transcript import ParentTranscript
from ..store import locks
from ..store.journal import Journal
from ..store.paths import SessionFolder
from ..store.settings import load_settings
from ..supervision.results import Status
from .inbox import Inbox, Report
from .wording import compose


class Announcer:
    def __init__(self, folder: SessionFolder, statuses: Mapping[str, Status], hello: Mapping[str, Any]) -> None:
        self._folder, self._statuses, self._hello = folder, statuses, hello
        self._lock: int | None = None
        self._transcript = ParentTranscript(None)
        self._inboxes: dict[str, Inbox | None] = {}

    def take_office(self) -> bool:
        """Whether this parent has just become the one that announces."""
        if self._lock is not None:
            return False
        self._lock = locks.acquire(f"{self._folder.path}/announcer.lock", timeout=0)
        if self._lock is not None:
            self._transcript = ParentTranscript(
                self._hello.get("transcript"), returning=self._hello.get("returning", False)
            )
            self._inboxes.clear()
        return self._lock is not None

    def resign(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def refresh(self, handles: Collection[str]) -> None:
        for handle in handles:
            with suppress(SubagentError):
                if handle not in self._statuses:
                    self._inboxes.pop(handle, None)
                    continue
                if handle not in self._inboxes:
                    settings = load_settings(run := self._folder.run(handle))
                    new = Inbox(
                        Journal(run, from_start=True),
                        settings.session,
                        self._hello["conversation"],
                        self._transcript.missed,
                    )
                    self._inboxes[handle] = new if settings.notify else None
                if inbox := self._inboxes[handle]:
                    inbox.refresh()

    def acknowledge(self, ids: Collection[str]) -> None:
        """These are in the conversation. The journal learns it for the sake of the session's other conversations."""
        new = set(ids) - self._transcript.reports
        self._transcript.reports |= new
        for inbox in filter(None, self._inboxes.values()):
            if told := sorted(new & inbox.reports.keys()):
                with suppress(SubagentError):
                    Journal(inbox.journal.run).append(ev.Told(told, self._hello["conversation"]))

    def due(self) -> list[tuple[Status, Report]]:
        found = []
        for handle, inbox in list(self._inboxes.items()) if self._lock is not None else ():
            # A `wait` that is running collects first. It journals that before it frees its lock.
            if inbox and self._unheard(inbox) and not locks.is_shared(inbox.journal.run.wait_lock):
                self.refresh([handle])
                found += [(self._statuses[handle], report) for report in self._unheard(inbox)]
        return found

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
        more = total.plus(self._transcript.counted.get(status.handle, Tally()), times=-1)
        if self._lock is not None and more.total_tokens > 0:
            self._transcript.counted[status.handle] = total
            yield {"handle": status.handle, "model": status.model or "", "usage": more._asdict()}

    def _unheard(self, inbox: Inbox) -> list[Report]:
        reports, run = list(inbox.reports.values()), inbox.journal.run
        interrupted = run.handle in self._statuses and self._statuses[run.handle].state == "interrupted"
        if inbox.loss and interrupted and not (locks.is_held(run.worker_lock) or locks.is_held(run.control_lock)):
            reports.append(inbox.loss)
        return [report for report in reports if report.id not in self._transcript.reports]
