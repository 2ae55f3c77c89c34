"""What the parent's model has yet to hear from one run, worked out from its journal."""

from collections.abc import Callable
from typing import NamedTuple

from ..core import events as ev
from ..core.settings import Settings
from ..core.state import phase
from ..store.journal import Journal

News = ev.TurnEnded | ev.Failed | ev.Cancelled | ev.Stopped | ev.WorkerStarted | ev.Questioned


class Announcement(NamedTuple):
    """The `id` goes into the parent's transcript with it, and so tells whether it has arrived."""

    id: str
    event: News
    wakes: bool
    warnings: tuple[str, ...] = ()
    changed: ev.Changed | None = None
    lands_on: str | None = None
    """The branch of its plan."""


def _loss(id: str) -> Announcement:
    return Announcement(id, ev.WorkerStarted(""), True)


class Inbox:
    def __init__(
        self, journal: Journal, settings: Settings, conversation: str, missed: Callable[[float], bool]
    ) -> None:
        self._missed = missed
        self.loss: Announcement | None = _loss(f"{journal.run.handle}@start")
        """What to report if the run turns out to be interrupted. One that waits without a pane has had no worker."""
        self.journal = journal
        self.reports: dict[str, Announcement] = {}
        self._session, self._conversation = settings.session, conversation
        self._lands_on = settings.order.from_branch
        self._ended_by: str | None = None
        self._questions: list[str] = []

    def refresh(self) -> None:
        handle = self.journal.run.handle
        for event, at, offset in self.journal.advance():
            if isinstance(event, ev.Collected) and event.by_agent and self._missed(at):
                continue
            self._read(event, f"{handle}:{event.turn}" if isinstance(event, ev.TurnEnded) else f"{handle}@{offset}")

    def _read(self, event: ev.Event, id: str) -> None:
        state, own_doing = self.journal.state, self._ended_by == self._session
        match event:
            case ev.Aborting():
                self._ended_by = event.by
            case ev.Stopped():
                self._ended_by = event.by
                if event.by != self._session and state.pending and not (state.turn or state.is_aborting):
                    self.reports[id] = Announcement(id, event, event.by != ev.PERSON)
            case ev.WorkerStarted():
                self.loss = _loss(id)
            case ev.Dismissed() if not event.by_hangup:
                self.loss = None
            case ev.TurnEnded() if not (own_doing and event.outcome == "aborted"):
                wakes = not event.by_person and self._ended_by != ev.PERSON
                self.reports[id] = Announcement(id, event, wakes, state.last.warnings, state.changed, self._lands_on)
            case ev.Cancelled() if not own_doing:
                self.reports[id] = Announcement(id, event, True)
            case ev.Failed():
                self.reports[id] = Announcement(id, event, True)
            case ev.Questioned():
                self.reports[id] = Announcement(id, event, True)
                self._questions.append(id)
            case ev.Resumed():
                self.loss = _loss(id)
                ended = [each.id for each in self.reports.values() if isinstance(each.event, ev.Failed | ev.Stopped)]
                self._drop(ended)
            case ev.Collected(turn=None, with_setbacks=False):
                self._drop_questions()
            case ev.Collected():
                # Whatever went wrong beside a turn, `wait` has said on stderr.
                others = [each.id for each in self.reports.values() if not isinstance(each.event, ev.TurnEnded)]
                self._drop([f"{self.journal.run.handle}:{event.turn}", *(others if event.with_setbacks else ())])
                self.loss = self.loss if event.turn else None
            case ev.Told() if event.conversation != self._conversation:
                self._drop(list(event.ids))  # For this conversation, its own transcript decides.
        if not state.open_question:
            self._drop_questions()
        if not state.is_aborting and phase(state, has_worker=True) != "stopped":
            self._ended_by = None

    def _drop_questions(self) -> None:
        self._drop(self._questions)
        self._questions = []

    def _drop(self, ids: list[str]) -> None:
        for id in ids:
            self.reports.pop(id, None)
