"""Which reports of a session's runs a conversation has yet to get."""

from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from contextlib import suppress

from ..core import events as ev
from ..core.errors import SubagentError
from ..results.types import Status
from ..session.stalls import Stalls
from ..store import locks
from ..store.journal import Journal
from ..store.paths import SessionFolder
from ..store.settings import load_settings
from .inbox import Announcement, Inbox


class Memory:
    """What a conversation is known to hold: its `reports`, and the `gaps` in which a kill lost what tools printed."""

    def __init__(self, reports: Iterable[str] = (), gaps: Sequence[Sequence[float]] = ()) -> None:
        self.reports, self.gaps = set(reports), gaps

    def missed(self, at: float) -> bool:
        return any(start <= at <= end for start, end in self.gaps)


class Announcer:
    def __init__(
        self, folder: SessionFolder, statuses: Mapping[str, Status], conversation: str, memory: Memory
    ) -> None:
        self._folder, self._statuses, self._conversation, self._memory = folder, statuses, conversation, memory
        self._inboxes: dict[str, Inbox | None] = {}
        self._stalls = Stalls()
        self.reviving: Container[str] = ()
        """The runs to which this process is about to give a worker."""

    def refresh(self, handles: Collection[str]) -> None:
        for handle in handles:
            with suppress(SubagentError):
                if handle not in self._statuses:
                    self._inboxes.pop(handle, None)
                    continue
                if handle not in self._inboxes:
                    settings = load_settings(run := self._folder.run(handle))
                    journal = Journal(run, from_start=True)
                    new = Inbox(journal, settings, self._conversation, self._memory.missed)
                    self._inboxes[handle] = new if settings.family.notify else None
                if inbox := self._inboxes[handle]:
                    inbox.refresh()

    def acknowledge(self, ids: Collection[str]) -> None:
        """Note that these reports have arrived. The journal records it for the session's other conversations."""
        new = set(ids) - self._memory.reports
        self._memory.reports |= new
        for inbox in filter(None, self._inboxes.values()):
            if told := sorted(new & inbox.reports.keys()):
                with suppress(SubagentError):
                    Journal(inbox.journal.run).append(ev.Told(told, self._conversation))

    def due(self) -> list[tuple[Status, Announcement]]:
        found = []
        for handle, inbox in list(self._inboxes.items()):
            # A `wait` that is running collects first. It journals that before it frees its lock.
            if inbox and self._unheard(inbox) and not locks.is_shared(inbox.journal.run.wait_lock):
                self.refresh([handle])
                found += [(self._statuses[handle], report) for report in self._unheard(inbox)]
        return found

    def _unheard(self, inbox: Inbox) -> list[Announcement]:
        reports = list(inbox.reports.values())
        if inbox.loss and self._is_lost(inbox.journal):
            reports.append(inbox.loss)
        return [report for report in reports if report.id not in self._memory.reports]

    def _is_lost(self, journal: Journal) -> bool:
        """Whether it is interrupted, and nobody is about to give it a worker."""
        run, status = journal.run, self._statuses.get(journal.run.handle)
        if not status or status.state != "interrupted" or run.handle in self.reviving:
            return False
        with suppress(SubagentError):
            if (settings := load_settings(run)).plan and self._stalls.expects_restart(run, settings, journal.state):
                return False
        return not (locks.is_held(run.worker_lock) or locks.is_held(run.control_lock))
