"""What the library reports. The command's JSON is these, field for field."""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from ..core.calls import summarize_call
from ..core.durations import format_duration
from ..core.events import Outcome, TurnEnded
from ..core.state import Phase, State, is_asleep, phase
from ..store.paths import RunFolder
from ..store.settings import Settings

# The classes are not frozen: `list` builds thousands, and freezing triples the cost. Each is a copy anyway.


@dataclass
class Usage:
    """Tokens by kind, and their cost in US dollars as Pi reports it."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost: float = 0.0

    @property
    def total_tokens(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write


@dataclass
class Request:
    """A tool call that waits to be approved or denied."""

    id: str
    tool: str
    input: dict[str, Any]


@dataclass
class Status:
    """A run at one moment."""

    handle: str
    name: str | None
    state: Phase
    age: str
    cwd: str
    model: str | None
    thinking: str | None
    pending: int
    session: str
    created_at: str
    tmux_session: str
    transcript: str
    turns: int
    outcome: Outcome | None
    activity: str | None
    activity_seconds: float
    turn_seconds: float
    quiet_seconds: float
    asleep: bool
    error: str | None
    notice: str | None
    usage: Usage
    role: str | None
    parent: str | None
    request: Request | None
    worktree: str | None
    branch: str | None
    goal: str | None
    goal_status: Literal["open", "done", "given_up"] | None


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

    @property
    def ok(self) -> bool:
        """What exit status 0 of `subagent wait` means."""
        return self.outcome == "completed" and not self.setbacks


@dataclass
class Removal:
    """A run that was deleted, with the path of its worktree if that was kept."""

    handle: str
    kept_worktree: str | None = None
    kept_because: str | None = None


class Applied(list[str]):
    """The paths that `apply` changed. What is `left_out`, by `exclude` or a merge driver, counts as not applied."""

    def __init__(self, paths: Iterable[str] = ()) -> None:
        super().__init__(paths)
        self.left_out: list[str] = []
        self.warnings: list[str] = []


@dataclass
class Landing:
    """What `land` did with one run: `landed`, `already landed`, `no changes`, or `left out` with an `error`."""

    handle: str
    name: str | None
    result: str
    branch: str
    commit: str | None
    error: str | None
    warnings: list[str]

    @property
    def ok(self) -> bool:
        return self.error is None


Delivery = Literal["prompted", "steered", "follow-up queued"]


def status_of(run: RunFolder, settings: Settings, state: State, *, has_worker: bool) -> Status:
    now, current = time.time(), phase(state, has_worker=has_worker)
    working = current in ("busy", "blocked", "starting", "queued")
    quiet = max(0.0, now - state.active_at)
    worked = (state.turn.worked + quiet * (current == "busy")) if state.turn else 0.0
    return Status(
        handle=run.handle,
        name=state.name,
        state=current,
        age=format_duration(now - settings.created_at),
        cwd=settings.cwd,
        model=state.model or settings.model_name,
        thinking=state.thinking or settings.thinking,
        pending=len(state.pending),
        session=settings.session,
        created_at=timestamp(settings.created_at),
        tmux_session=run.tmux_session,
        transcript=run.transcript,
        turns=state.turns,
        outcome=state.outcome,
        activity=_activity(state, current) if working else None,
        activity_seconds=round(max(0.0, now - state.activity_since), 1) if working else 0.0,
        turn_seconds=round(worked if state.unfinished else state.turn_seconds, 1),
        quiet_seconds=round(quiet, 1),
        asleep=is_asleep(state, has_worker=has_worker),
        error=state.error,
        notice=state.notice,
        usage=Usage(*state.usage),
        role=settings.role,
        worktree=settings.worktree,
        branch=settings.branch,
        goal=state.goal and state.goal.text,
        goal_status=state.goal and state.goal.status,
        parent=settings.parent,
        request=Request(*state.request[:3]) if state.request and current == "blocked" else None,
    )


def _activity(state: State, current: Phase) -> str | None:
    if current == "queued":
        return f"waiting for {', '.join(state.awaits) or 'a slot'}"
    if state.request:
        return f"asks to run {summarize_call(state.request.tool, state.request.input)}"
    return state.dialog or state.activity


def turn_of(run: RunFolder, name: str | None, ended: TurnEnded, setbacks: tuple[str, ...] = ()) -> Turn:
    data = json.loads(ended.text) if ended.is_json else None
    return Turn(
        run.handle,
        name,
        ended.turn,
        ended.outcome,
        ended.text,
        ended.error,
        ended.seconds,
        Usage(*ended.usage),
        setbacks,
        data,
    )


def timestamp(at: float) -> str:
    """ISO 8601 in UTC, which sorts as text."""
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(at))}.{int(at % 1 * 1e6):06d}Z"
