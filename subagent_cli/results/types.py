"""What the library reports of a run. The command's JSON is these, field for field."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from ..core.durations import moment
from ..core.events import Outcome, TurnEnded
from ..core.failures import CauseKind, ErrorKind
from ..core.settings import Settings
from ..core.state import Phase, State
from ..store.paths import RunFolder
from .status import status_fields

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
    question: str | None = None
    paused_until: str | None = None
    pause_reason: str | None = None
    sandbox: bool = False
    task: str = ""
    repository: str | None = None
    ignored_files: list[str] = field(default_factory=list)
    landing: str | None = None
    """What `land` last made of its completed work: `landed`, `no changes` or `left out`."""
    item: str | None = None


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


@dataclass
class Removal:
    """A run that was deleted, with the path of its worktree and the name of its branch if those were kept."""

    handle: str
    kept_worktree: str | None = None
    kept_because: str | None = None
    kept_branch: str | None = None


class Applied(list[str]):
    """The paths that `apply` changed. What is `left_out`, by `exclude` or a merge driver, counts as not applied."""

    def __init__(
        self,
        paths: Iterable[str] = (),
        left_out: Iterable[str] = (),
        warnings: Iterable[str] = (),
        has_changes: bool = True,
    ) -> None:
        super().__init__(paths)
        self.left_out, self.warnings = list(left_out), list(warnings)
        self.has_changes = has_changes
        """False if the child has changed nothing at all."""


Delivery = Literal["prompted", "steered", "follow-up queued", "answered"]


def status_of(run: RunFolder, settings: Settings, state: State, *, has_worker: bool) -> Status:
    fields = status_fields(run, settings, state, has_worker=has_worker)
    fields["usage"], fields["request"] = Usage(*state.usage), fields["request"] and Request(**fields["request"])
    return Status(**fields)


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
