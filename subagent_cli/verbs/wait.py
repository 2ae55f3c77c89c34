"""Waiting for answers. Nothing here starts a run, and all that it records is that an answer was collected."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from itertools import takewhile
from typing import TYPE_CHECKING, TypeVar

from ..core import events as ev
from ..core.calls import named
from ..core.durations import format_duration
from ..core.errors import InputError, Question, QuestionError, RunError, StorageError, SubagentError, WaitTimeoutError
from ..core.state import State, needs_resume
from ..results.turn import Turn, turn_of
from ..results.types import Status, status_of
from ..session.after import asking, questions_before
from ..session.feed import Feed
from ..session.stalls import Stalls
from ..session.steps import Idle, Steps
from ..store.bell import ring
from ..store.files import check_room, enough_files
from ..store.journal import Journal
from ..store.locks import locked
from ..store.paths import RunFolder
from ..store.settings import NewerFormatError, load_settings, name_in, salvage
from ..system.caller import Caller

if TYPE_CHECKING:
    from pydantic import BaseModel

_Result = TypeVar("_Result")
Progress = Callable[[Status], None]
# A claim keeps a parent from being told of an answer that `wait` prints. Each takes a descriptor.
_MOST_CLAIMS = 4096


class Wait:
    """A wait for everything that a run has accepted to be answered."""

    def __init__(self, journal: Journal, caller: Caller) -> None:
        self.journal, self.run = journal, journal.run
        self._settings = load_settings(journal.run)
        self._collects = caller.session == self._settings.session and self._settings.family.notify
        self._collects &= not caller.collects_itself
        self.collects_at_the_end = bool(caller.env.get("CLAUDECODE"))
        """Claude Code gives its model nothing of a command that the person interrupts."""
        self._by_agent = caller.is_model
        self._claim = ExitStack()
        self._has_worker = True

    def claim(self) -> None:
        """Keep a parent Pi from announcing what this wait is about to collect."""
        if self._collects:
            with suppress(OSError):
                self._claim.enter_context(locked(self.run.wait_lock, shared=True))

    def release(self, result: Turn | SubagentError | None = None) -> None:
        turn = result.turn if isinstance(result, Turn) else None
        if self._collects and (isinstance(result, RunError) or turn not in (None, self.journal.state.collected)):
            with suppress(SubagentError):
                whole = turn is None or type(self) is Wait  # The other kinds print one turn and nothing beside it.
                self.journal.append(ev.Collected(turn, whole, self._by_agent))
        elif self._collects and isinstance(result, QuestionError) and self.journal.state.open_question:
            with suppress(SubagentError):
                self.journal.append(ev.Collected(None, False, self._by_agent))
        self._claim.close()
        if self._collects:
            ring(self.run)

    def begin(self) -> Turn | None:
        self.journal.refresh()
        return self._answer()

    def on_record(self, record: ev.Record) -> Turn | None:
        """Each record is looked at, since the run may be idle only for a moment."""
        return self._answer()

    def status(self) -> Status:
        return status_of(self.run, self._settings, self.journal.state, has_worker=self._has_worker)

    def look(self, feed: Feed, stalls: Stalls) -> Turn | None:
        has_worker = self._has_worker = feed.expect(self.run)
        for record in self.journal.advance():
            if turn := self.on_record(record):
                return turn
        if not has_worker and not feed.expect(self.run):
            if stalls.expects_restart(self.run, self._settings, self.journal.state):
                feed.retry(self.run)
                return None
            if self.journal.state.is_active:
                check_room(self.run.path)  # A worker that had no room could not record that either.
            raise needs_resume(self.journal.state, self.run.handle, has_worker=False) or RunError(
                f"{self.run.handle} is not running, and has no message left to answer"
            )
        return None

    def _answer(self) -> Turn | None:
        state = self.journal.state
        if state.unfinished:
            return None
        if state.answer_offset is None:
            cause = "; ".join(each.text for each in state.setbacks) or f"{self.run.journal} holds no message"
            raise RunError(f"{self.run.handle} has no answer: {cause}")
        ended = self.journal.event_at(state.answer_offset)
        assert isinstance(ended, ev.TurnEnded)
        setbacks = tuple(each.text for each in state.setbacks if each.turn != ended.turn)
        return turn_of(self.run, state, ended, setbacks)


class NumberedWait(Wait):
    """A wait for one turn, past or still to come."""

    def __init__(self, journal: Journal, caller: Caller, number: int) -> None:
        super().__init__(journal, caller)
        self._number = number

    def begin(self) -> Turn | None:
        if self._number < 1:
            raise InputError("turns are numbered from 1")
        if self._number <= self.journal.refresh().turns:
            past = Journal(self.run, from_start=True)
            for event, *_ in past.advance():
                if isinstance(event, ev.TurnEnded) and event.turn == self._number:
                    return turn_of(self.run, past.state._replace(name=self.journal.state.name), event)
            raise RunError(f"turn {self._number} of {self.run.handle} is missing from {self.run.journal}")
        self._check_possible()
        return None

    def on_record(self, record: ev.Record) -> Turn | None:
        if not (turn := self._turn(record)):
            self._check_possible()
        return turn

    def _turn(self, record: ev.Record) -> Turn | None:
        if isinstance(record.event, ev.TurnEnded) and record.event.turn == self._number:
            return turn_of(self.run, self.journal.state, record.event)
        return None

    def _check_possible(self) -> None:
        if not (state := self.journal.state).unfinished:
            raise InputError(f"{self.run.handle} has no turn {self._number}; it has had {state.turns}")


class MessageWait(Wait):
    """A wait for the turn that takes one message. The journal must be at that message."""

    def __init__(self, journal: Journal, caller: Caller, message: str) -> None:
        super().__init__(journal, caller)
        self._message, self._taken = message, False

    def begin(self) -> Turn | None:
        return None

    def on_record(self, record: ev.Record) -> Turn | None:
        match record.event:
            case ev.Taken(id=self._message):
                self._taken = True
            case ev.Cancelled(ids, reason) if self._message in ids:
                raise RunError(f"the message to {self.run.handle} was cancelled: {reason}")
            case ev.TurnEnded() if self._taken:
                return turn_of(self.run, self.journal.state, record.event)
        return None


def as_they_end(
    waits: Sequence[Wait], timeout: float | None, progress: Progress | None, *, in_order: bool = False
) -> Steps[tuple[Wait, Turn | SubagentError]]:
    """Yield each wait as it ends, with its turn or with why it has none. Only what is yielded counts as collected.

    With `in_order`, one is held back until those before it have ended, or there is no more to wait for.
    """
    deadline = None if timeout is None else time.monotonic() + timeout
    remaining, begun, news, stalls = list(waits), set(), None, Stalls()
    ended: dict[Wait, Turn | SubagentError] = {}
    with enough_files(), Feed() as feed, ExitStack() as claims:
        for wait in waits[:_MOST_CLAIMS]:
            wait.claim()
        for wait in waits:
            claims.callback(wait.release)
        while True:
            for wait in [each for each in remaining if each not in ended and (not news or each.run.handle in news)]:
                result: Turn | SubagentError | None
                try:
                    result = (None if wait in begun else wait.begin()) or wait.look(feed, stalls)
                except SubagentError as error:
                    result = error
                begun.add(wait)
                if result:
                    ended[wait] = result
                if progress and (len(waits) > 1 or not result):
                    progress(wait.status())
            late = deadline is not None and time.monotonic() >= deadline
            ended.update(_stuck([wait for wait in remaining if wait not in ended], stalls))
            questions = _questions([wait for wait in remaining if wait not in ended])
            due = [wait for wait in remaining if wait in ended]
            if in_order and not (late or questions):
                due = list(takewhile(lambda wait: wait in ended, remaining))
            for wait in due:
                remaining.remove(wait)
                if wait.collects_at_the_end:
                    claims.callback(wait.release, ended[wait])
                else:
                    wait.release(ended[wait])
                yield wait, ended.pop(wait)
            if not remaining:
                return
            if questions:
                for wait in remaining:
                    wait.release(asking(questions))
                raise asking(questions)
            if late:
                raise WaitTimeoutError("timed out: " + "; ".join(_doing(wait.status()) for wait in remaining))
            yield Idle.of(feed, None if deadline is None else deadline - time.monotonic())
            news = feed.wait(0)


def _stuck(waits: Sequence[Wait], stalls: Stalls) -> dict[Wait, SubagentError]:
    """Those that wait for an interrupted run, once none of the others can move either."""
    if not all(wait.journal.state.order.awaits or wait.journal.state.open_question for wait in waits):
        return {}
    found: dict[Wait, SubagentError] = {}
    for wait in waits:
        if error := stalls.obstacle(wait.run, wait.journal.state):
            found[wait] = error
        elif not questions_before(wait.run.session.home, wait.run.handle, wait.journal.state):
            return {}
    return found


def _questions(waits: Sequence[Wait]) -> list[Question]:
    """The questions on which these waits depend, if every wait depends on one."""
    if not all(wait.journal.state.order.awaits or wait.journal.state.open_question for wait in waits):
        return []
    found = []
    for wait in waits:
        if not (own := questions_before(wait.run.session.home, wait.run.handle, wait.journal.state)):
            return []
        found += own
    return found


def until_answered(wait: Wait, timeout: float | None, progress: Progress | None) -> Steps[Turn]:
    for step in as_they_end([wait], timeout, progress):
        if isinstance(result := step if isinstance(step, Idle) else step[1], SubagentError):
            raise result
        yield result


def numbered(
    caller: Caller, run: RunFolder, number: int, timeout: float | None, progress: Progress | None
) -> Steps[Turn]:
    """One turn. Damage elsewhere in the run does not hide it."""
    try:
        yield from until_answered(NumberedWait(Journal(run), caller, number), timeout, progress)
    except NewerFormatError:
        raise
    except StorageError:
        events = salvage(run)
        if not (ended := [event for event in events if isinstance(event, ev.TurnEnded) and event.turn == number]):
            raise
        yield turn_of(run, State(name_in(events)), ended[0])


def typed(turn: _Result, answer_type: "type[BaseModel] | None") -> _Result:
    """A model's own validators say more than its JSON Schema, and may still refuse the answer."""
    if answer_type and isinstance(turn, Turn) and turn.data is not None:
        try:
            turn.data = answer_type.model_validate_json(turn.text)
        except ValueError as error:
            turn.outcome, turn.error, turn.data = "check_failed", str(error), None
    return turn


def _doing(status: Status) -> str:
    who, since = named(status.handle, status.name), format_duration(status.activity_seconds)
    return f"{who} is still {status.state} ({status.activity or status.state} for {since})"
