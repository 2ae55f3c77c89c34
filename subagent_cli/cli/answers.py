"""Showing a wait, and its end, for `wait`, `send --wait` and `spawn --wait`."""

import sys
from typing import TYPE_CHECKING, Self

from ..results import Status, Turn
from . import output

if TYPE_CHECKING:
    from .views import LiveActivity


class Progress:
    """Says once that a child is blocked. On a terminal it also shows what each is doing."""

    def __init__(self) -> None:
        self._told: dict[str, str | None] = {}
        self._live: LiveActivity | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.clear()

    def __call__(self, status: Status) -> None:
        if status.state == "blocked" and self._told.get(status.handle) != status.activity:
            self._told[status.handle] = status.activity
            self.clear()
            output.hint(f"{status.handle} is blocked: {status.activity}\n{unblock_hint(status)}")
        if sys.stderr.isatty():
            from .views import LiveActivity

            self._live = self._live or LiveActivity()
            self._live.update(status)

    def clear(self) -> None:
        if self._live:
            self._live.close()


def unblock_hint(status: Status) -> str:
    return f"A person can answer with `subagent attach {status.handle}`."


def show_turn(turn: Turn, *, as_json: bool) -> int:
    """Print the answer, and what went wrong. Returns the exit status."""
    if as_json:
        output.emit(turn)
    elif turn.text or turn.outcome == "completed":
        output.result(turn.text)
    for setback in turn.setbacks:
        output.error(f"{turn.handle}: {setback}")
    if turn.outcome != "completed":
        output.error(f"{turn.handle}: turn {turn.turn} ended as {turn.outcome}: {turn.error}")
    if turn.outcome == "error":
        output.hint(f"Run `subagent resume {turn.handle}` to try again, with --model for another model.")
    return 0 if turn.ok else 1
