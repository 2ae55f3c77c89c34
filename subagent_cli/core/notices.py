"""What is worth telling someone who is away."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from .calls import summarize_call
from .durations import moment
from .state import State, phase


class Notice(NamedTuple):
    event: Literal["blocked", "failed", "paused", "done"]
    text: str


def notices(before: State, state: State, handle: str) -> Iterator[Notice]:
    """What has come about between two states. A pause is told once, and only of a turn that has begun."""
    who = f"{state.name} ({handle})" if state.name else handle
    if state.turns > before.turns and state.outcome not in ("completed", "aborted"):
        yield Notice("failed", f"{who} ended as {state.outcome}: {state.turn_error}")
    if phase(state, has_worker=True) == "failed" != phase(before, has_worker=True):
        yield Notice("failed", f"{who} failed: {state.error}")
    if state.pause and state.turn and not before.paused_since:
        yield Notice("paused", f"{who} is paused until {moment(state.pause.until)} by {state.pause.reason}")
    if state.open_question and state.open_question != before.open_question:
        yield Notice("blocked", f"{who} asks: {state.open_question}")
    if state.request and state.request != before.request:
        yield Notice("blocked", f"{who} asks to run {summarize_call(state.request.tool, state.request.input)}")
    if state.dialog and state.dialog != before.dialog:
        yield Notice("blocked", f"{who} waits at a dialog: {state.dialog}")


def summary(session: str, fates: Mapping[str, int]) -> str:
    return f"{session} is done: {', '.join(f'{count} {fate}' for fate, count in sorted(fates.items()))}"
