"""A run's conversation as events: the transcript for what was said, and the journal for where turns end."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import Any, Literal

from ..core import events as ev
from ..core.calls import listed
from ..core.entries import Delivered, Entry, Reply, Result, Typed
from ..core.errors import InputError, UnknownRunError
from ..core.state import needs_resume
from ..pi.transcript import Transcript
from ..results.log_events import Event, Message, Text, ToolCall, ToolResult
from ..results.turn import turn_of
from ..runtime.recorder import lost
from ..session.after import asking, questions_before
from ..session.feed import Feed
from ..session.stalls import Stalls
from ..session.steps import Idle, Steps
from ..store.journal import Journal
from ..store.paths import RunFolder
from ..store.settings import damaged, load_settings


class LogReader:
    """A reader's position in both files."""

    def __init__(self, run: RunFolder) -> None:
        self.journal = Journal(run, from_start=True)
        self.turns_when_idle = 0
        """How many turns had ended when the run was last given work while idle."""
        self._transcript = Transcript(run.transcript)
        self._line = self._reply_line = 0
        self._streamed = ""

    def read(self) -> Iterator[Event]:
        """What is new. The transcript is read only as far as the journal has got, which keeps the two in order."""
        before = self.journal.state
        for event, *_ in self.journal.advance():
            state = self.journal.state
            if state.unfinished and not before.unfinished:
                self.turns_when_idle = before.turns
            before = state
            if isinstance(event, ev.Forked):
                self._line = event.line
            elif words := _words_for(event):
                turn = state.turns + state.unfinished
                yield from self._entries(turn)
                yield Message(turn, "worker", words)
            elif isinstance(event, ev.TurnEnded):
                yield from self._entries(event.turn)
                self._streamed = ""
                yield turn_of(self.journal.run, state, event)
        yield from self._entries(self.journal.state.turns + 1)

    def hear(self, news: list[Any]) -> Iterator[Event]:
        """Like `read`, with the pieces of a streaming reply that the worker has sent."""
        for piece in (each for each in news if each["type"] == "text"):
            yield from self.read()
            # Its reply may be on disk by now, or a piece before it may have been dropped for a slow reader.
            if piece["line"] >= self._reply_line and piece["start"] == len(self._streamed):
                self._streamed += piece["text"]
                yield Text(self.journal.state.turns + 1, piece["text"])
        yield from self.read()

    def _entries(self, turn: int) -> Iterator[Event]:
        try:
            for line, entry in self._transcript.read(self._line):
                # The journal has no event for a result, nor for a note of the worker's within a turn.
                is_note = isinstance(entry, Delivered) and not entry.id and self.journal.state.turn
                if line > self.journal.state.line and not (is_note or isinstance(entry, Result)):
                    return
                self._line = line
                yield from self._events(turn, entry)
            if self._transcript.length() < self.journal.state.line:
                raise lost(self.journal.run, self._transcript.path, "its end")
        except OSError as error:
            raise damaged(self.journal.run, self._transcript.path, error.strerror) from error

    def _events(self, turn: int, entry: Entry) -> Iterator[Event]:
        match entry:
            case Delivered():
                self._streamed = ""
                is_typed = bool(entry.id and entry.id.startswith(ev.TYPED))
                source: Literal["sent", "worker"] = "sent" if entry.id else "worker"
                yield Message(turn, "typed" if is_typed else source, entry.text)
            case Typed():
                yield Message(turn, "typed", entry.text)
            case Result():
                yield ToolResult(turn, entry.tool, entry.text, entry.failed)
            case Reply():
                rest, self._streamed, self._reply_line = entry.text.removeprefix(self._streamed), "", self._line
                if rest:
                    yield Text(turn, rest)
                yield from (ToolCall(turn, *call) for call in entry.calls)


def _words_for(event: ev.Event) -> str | None:
    """For what has happened to the child, and is not in its conversation."""
    match event:
        case ev.CheckPassed():
            return f"check passed: {event.command}"
        case ev.ChangesAccepted():
            return f"the {event.by} accepted the changes to: {listed([each.path for each in event.changes])}"
        case ev.Reviewed():
            findings = "".join(f"\n- {each}" for each in event.findings)
            return f"review by {event.role}, on {event.model or 'no model'}: {event.verdict or 'no verdict'}{findings}"
        case ev.Intervened():
            return event.text
        case ev.Restarted():
            return "the run was restarted, since its process had been killed"
    return None


class Follower(LogReader):
    """A history that the run's worker keeps informed."""

    def __init__(self, run: RunFolder) -> None:
        super().__init__(run)
        self.handle = run.handle
        self.has_worker = True
        self.output = ""
        """The end of what its running tool has printed."""
        self.feed = Feed(text=True)

    def poll(self) -> Steps[Event]:
        """What is new, after a pause for news while there is a worker."""
        if has_worker := self.feed.expect(self.journal.run):
            yield Idle.of(self.feed)
        self.has_worker, news = has_worker, self.feed.wait(0).get(self.handle, [])
        yield from self.hear(news)
        outputs = [self.output, *(each["text"] for each in news if each["type"] == "output")]
        self.output = outputs[-1] if self.has_worker and self.journal.state.turn else ""

    def close(self) -> None:
        self.feed.close()


def log(
    run: RunFolder, tail: int | None, *, follow: bool, on_output: Callable[[str], None] = lambda _: None
) -> Steps[Event]:
    """`on_output` gets the running tool's output, or an empty text, whenever all events so far have been given."""
    if tail is not None and tail < 0:
        raise InputError("--tail must be 0 or more")
    with closing(Follower(run)) as history:
        yield from history.read() if tail is None else deque(history.read(), tail)
        with suppress(UnknownRunError):
            while follow and history.has_worker:
                on_output(history.output)
                yield from history.poll()


def current_events(run: RunFolder) -> Steps[Event]:
    with closing(Follower(run)) as history:
        past, stalls, settings = list(history.read()), Stalls(), load_settings(run)
        yield from (event for event in past if event.turn > history.turns_when_idle)
        while (state := history.journal.state).unfinished:
            if not history.has_worker and stalls.expects_restart(run, settings, state):
                history.feed.retry(run)
                yield Idle.of(history.feed)
            elif not history.has_worker and (refusal := needs_resume(state, run.handle, has_worker=False)):
                raise refusal
            if obstacle := stalls.obstacle(run, state):
                raise obstacle
            if questions := questions_before(run.session.home, run.handle, state):
                raise asking(questions)
            yield from history.poll()
