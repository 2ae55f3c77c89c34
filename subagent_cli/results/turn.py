"""A turn, as the library reports it. The command's JSON is this, field for field."""

import json
from dataclasses import dataclass
from typing import Any

from ..core.durations import moment
from ..core.events import Outcome, TurnEnded
from ..core.failures import CauseKind, ErrorKind
from ..core.state import State
from ..store.paths import RunFolder
from .types import Usage


@dataclass
class Turn:
    """A turn that has ended.

    `setbacks` says what else went wrong since the run was last idle: a turn before this one that did not complete,
    or a message that was cancelled.
    """

    handle: str
    name: str | None
    turn: int
    outcome: Outcome
    text: str
    error: str | None
    seconds: float
    usage: Usage
    setbacks: tuple[str, ...] = ()
    data: Any = None
    model: str | None = None
    error_kind: ErrorKind | None = None
    retry_at: str | None = None
    warnings: tuple[str, ...] = ()
    cause: CauseKind | None = None

    @property
    def ok(self) -> bool:
        """What exit status 0 of `subagent wait` means."""
        return self.outcome == "completed" and not self.setbacks


def turn_of(run: RunFolder, state: State, ended: TurnEnded, setbacks: tuple[str, ...] = ()) -> Turn:
    """`state` is one in which that turn was the last to have ended."""
    cause = ended.cause
    return Turn(
        run.handle,
        state.name,
        ended.turn,
        ended.outcome,
        ended.text,
        cause and str(cause),
        ended.seconds,
        Usage(*ended.usage),
        setbacks,
        json.loads(ended.text) if ended.is_json else None,
        state.last.model,
        cause.error_kind if cause and ended.outcome == "error" else None,
        moment(cause.retry_at) if cause and cause.retry_at else None,
        state.last.warnings,
        cause and cause.kind,
    )
