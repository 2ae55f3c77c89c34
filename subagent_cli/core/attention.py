"""Which runs a person should look at first."""

from collections.abc import Iterator, Mapping
from enum import IntEnum
from typing import Literal, NamedTuple

from .calls import summarize_call
from .durations import moment
from .events import Outcome
from .state import Phase, State, phase


class Urgency(IntEnum):
    ASKING = 0
    FAILED = 1
    WORKING = 2
    QUEUED = 3
    RESTING = 4


_BY_STATE: dict[Phase, Urgency] = {
    "blocked": Urgency.ASKING,
    "failed": Urgency.FAILED,
    "interrupted": Urgency.FAILED,
    "busy": Urgency.WORKING,
    "starting": Urgency.WORKING,
    "queued": Urgency.QUEUED,
}


def urgency(state: Phase, outcome: Outcome | None) -> Urgency:
    """A stop or an abort is somebody's own doing, and so is no failure."""
    if state == "idle" and outcome not in (None, "completed", "aborted"):
        return Urgency.FAILED
    return _BY_STATE.get(state, Urgency.RESTING)


class Notice(NamedTuple):
    event: Literal["blocked", "failed", "paused", "done"]
    text: str


def notices(before: State, state: State, handle: str) -> Iterator[Notice]:
    """What has come about between two states. A pause is told once, and only of a turn that has begun."""
    who = f"{state.name} ({handle})" if state.name else handle
    if state.turns > before.turns and state.last.outcome not in ("completed", "aborted"):
        yield Notice("failed", f"{who} ended as {state.last.outcome}: {state.last.cause}")
    if phase(state, has_worker=True) == "failed" != phase(before, has_worker=True):
        yield Notice("failed", f"{who} failed: {state.cause}")
    if (pause := state.pauses.current) and state.turn and not before.pauses.since:
        yield Notice("paused", f"{who} is paused until {moment(pause.until)} by {pause.reason}")
    if state.open_question and state.open_question != before.open_question:
        yield Notice("blocked", f"{who} asks: {state.open_question}")
    if (request := state.approvals.request) and request != before.approvals.request:
        yield Notice("blocked", f"{who} asks to run {summarize_call(request.tool, request.input)}")
    if state.process.dialog and state.process.dialog != before.process.dialog:
        yield Notice("blocked", f"{who} waits at a dialog: {state.process.dialog}")


def summary(session: str, counts: Mapping[str, int]) -> str:
    return f"{session} is done: {', '.join(f'{count} {ending}' for ending, count in sorted(counts.items()))}"
