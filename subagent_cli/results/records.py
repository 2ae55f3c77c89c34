"""What the library reports of landings, removals, budgets and the like. The command's JSON is these, field for field.

They are apart from `types.py`, since each takes time to define, and the quick commands need none.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from ..core.events import Outcome
from ..core.state import Phase


@dataclass
class Grant:
    """A call that `approve --remember` has allowed."""

    id: str
    session: str
    folder: str
    only_in_worktrees: bool
    call: str
    expires_at: str


@dataclass
class Acceptance:
    """The `files` whose changes were accepted, and the handles of the runs that were `resumed` since they waited."""

    handle: str
    files: list[str]
    resumed: list[str]
    warnings: list[str]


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


@dataclass
class Budget:
    """A session's budget, if it has one, and what it has spent, in US dollars."""

    session: str
    budget: float | None
    spent: float
    warnings: list[str]


@dataclass
class Need:
    """Runs that need a person for one `cause`, with its own `message` and the `command` that helps."""

    cause: str
    message: str
    command: str
    runs: list[str]


@dataclass
class Row:
    """What became of one run. `outcome` is None while it has work left."""

    handle: str
    name: str | None
    task: str
    state: Phase
    outcome: Outcome | None = None
    check: str | None = None
    files_changed: int | None = None
    landed: str | None = None
    seconds: float = 0.0
    cost: float = 0.0
    paused_until: str | None = None
    ignored_files: list[str] = field(default_factory=list)
    review: str | None = None
    cuts: int = 0
    nudges: int = 0
    restarts: int = 0
    files: list[str] = field(default_factory=list)
    """The first twenty of those that it has changed."""
    gist: str = ""
    """The start of its answer, and whatever that admits."""
    ended_jobs: list[str] = field(default_factory=list)
    """The commands that it had left running."""


@dataclass
class Branch:
    """A plan's branch. Of its `tasks`, some have `landed`, and some were `unchanged`, with nothing to add."""

    name: str
    tasks: int
    landed: int = 0
    unchanged: int = 0
    commit: str | None = None
    commits: int = 0
    check: str | None = None
    check_result: Literal["passed", "failed"] | None = None
    failed_at_start: bool = False
    base: str | None = None
    """The user's branch that it started from. It is `behind` that, and `conflicts` with it in these files."""
    behind: int = 0
    conflicts: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether all has landed, and its check has passed. One that is gone must have been merged."""
        has_passed = not (self.check and self.commit) or self.check_result == "passed"
        return self.landed + self.unchanged == self.tasks and has_passed


@dataclass
class Report:
    """A session at one moment. `spent` includes the runs that were removed."""

    session: str
    budget: float | None
    spent: float
    seconds: float
    needs: list[Need]
    runs: list[Row]
    warnings: list[str]
    plan: str | None = None
    """The file of its latest plan."""
    branches: list[Branch] = field(default_factory=list)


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
