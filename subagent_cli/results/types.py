"""A run's status, as the library reports it. The command's JSON is this, field for field."""

from dataclasses import dataclass, field
from typing import Any, Literal

from ..core.events import Outcome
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


def status_of(run: RunFolder, settings: Settings, state: State, *, has_worker: bool) -> Status:
    fields = status_fields(run, settings, state, has_worker=has_worker)
    fields["usage"], fields["request"] = Usage(*state.usage), fields["request"] and Request(**fields["request"])
    return Status(**fields)
