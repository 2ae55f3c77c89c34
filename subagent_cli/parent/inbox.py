"""What the parent's model has yet to hear from one run, worked out from its journal."""

from typing import NamedTuple

from ..core import events as ev
from ..store.journal import Journal


class Report(NamedTuple):
    """The `id` goes into the parent's transcript with it, and so tells whether it has arrived."""

    id: str
    event: ev.TurnEnded | ev.Failed | ev.Cancelled
    wakes: bool


class Inbox:
    def __init__(self, journal: Journal, session: str, conversation: str) -> None:
        self.journal = journal
        self.reports: dict[str, Report] = {}
        self._session, self._conversation = session, conversation
        self._ended_by: str | None = None

    def refresh(self) -> None:
        handle = self.journal.run.handle
        for event, _, offset in self.journal.advance():
            self._read(event, f"{handle}:{event.turn}" if isinstance(event, ev.TurnEnded) else f"{handle}@{offset}")

    def _read(self, event: ev.Event, id: str) -> None:
        state, own_doing = self.journal.state, self._ended_by == self._session
        match event:
            case ev.Aborting() | ev.Stopped():
                self._ended_by = event.by
            case ev.TurnEnded() if not (own_doing and event.outcome == "aborted"):
                self.reports[id] = Report(id, event, not event.by_person)
            case ev.Cancelled() if not own_doing:
                self.reports[id] = Report(id, event, True)
            case ev.Failed():
                self.reports[id] = Report(id, event, True)
            case ev.Resumed():
                self._drop([each.id for each in self.reports.values() if isinstance(each.event, ev.Failed)])
            case ev.Collected():
                # Whatever went wrong beside a turn, `wait` has said on stderr.
                others = [each.id for each in self.reports.values() if not isinstance(each.event, ev.TurnEnded)]
                self._drop([f"{self.journal.run.handle}:{event.turn}", *others])
            case ev.Told() if event.conversation != self._conversation:
                self._drop(list(event.ids))  # For this conversation, its own transcript decides.
        if not state.ending and not state.stopped:
            self._ended_by = None

    def _drop(self, ids: list[str]) -> None:
        for id in ids:
            self.reports.pop(id, None)
