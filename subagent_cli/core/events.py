"""What can happen to a run. These are the lines of its journal, so their names and fields are a stored format.

`line` is a count of the transcript's lines: how far it has been taken into account. `by` is the session that acted.
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from .changes import Change
from .fact import Fact
from .failures import Cause, ErrorKind
from .usage import Tally

Outcome = Literal["completed", "error", "aborted", "truncated", "over_limit", "check_failed"]
MessageKind = Literal["prompt", "steer", "follow_up", "answer"]

PERSON = "(person)"
"""The session in whose name `top` acts. In the parent's own, a stop would count as its model's doing."""
TYPED = "typed-"
"""How the id of a message starts if a person typed it while the child was working."""


class Named(Fact):
    name: str | None


class Accepted(Fact):
    """A message is stored. Each image has a `name`, a `mime` type and base64 `data`."""

    id: str
    kind: MessageKind
    text: str
    images: Sequence[dict[str, str]] = ()
    is_retry: bool = False
    """`resume` has written it, to carry on with the last turn's work."""
    is_fix: bool = False
    """`land` has written it, and waits for the answer."""


class Admitted(Fact):
    """The run has a slot, until its turn ends."""


class Ordered(Fact):
    """The task waits for these runs to complete."""

    after: Sequence[str]


class Inherited(Fact):
    """A run that the task waits for has completed, with this answer."""

    handle: str
    name: str | None
    text: str
    diff: str = ""
    """Its changes, if it has a worktree that the task does not build on."""
    failure: str | None = None
    """Why it has not completed after all, for a task that allows that."""


class Prepared(Fact):
    """The run's worktree is made and set up."""


class IgnoredFiles(Fact):
    """The child has made these in its worktree, git ignores them, and they have not been fetched."""

    paths: Sequence[str]


class Changed(Fact):
    """The first of the `files` that the child has changed, and the protected ones that it has not merely added to."""

    files: Sequence[str]
    weakened: Sequence[str]
    more: int = 0
    """How many files are not named."""
    is_applied: bool = False


class Forked(Fact):
    """The transcript begins with lines from another conversation, which count for nothing."""

    line: int


class Taken(Fact):
    """A message is in the transcript."""

    id: str
    line: int


class Typed(Fact):
    """A person wrote in the pane."""

    line: int


class Replied(Fact):
    """A model request ended, well or not."""

    usage: Tally
    line: int


class Spent(Fact):
    """Something other than a reply used the model: a compaction, or a tool."""

    usage: Tally
    line: int


class Active(Fact):
    """What the child is doing, and for how many seconds the open turn has been worked on."""

    activity: str
    worked: float


class Blocked(Fact):
    """A dialog opened in the pane, or with None, closed."""

    dialog: str | None


class Asked(Fact):
    """A tool call waits for a person. `scope` is what a grant for it would cover."""

    id: str
    tool: str
    input: dict[str, Any]
    scope: str


class Decided(Fact):
    """A tool call is allowed or denied. Here `by` is who decided, such as `terminal` or `reviewer`."""

    id: str
    call: str
    allow: bool
    by: str
    reason: str | None = None
    remember: bool = False
    digest: str = ""
    """A digest of the whole call, of which `call` is only a summary."""


class Questioned(Fact):
    """The child has asked this, and its turn waits for the next message that is no follow-up."""

    text: str


class Warned(Fact):
    """Something that whoever reads the open turn's answer should know."""

    text: str


class Intervened(Fact):
    """Something silent was cut, the child was nudged out of a loop, or its Pi is restarted."""

    kind: Literal["cut", "nudge", "restart"]
    text: str


class Restarted(Fact):
    """Its worker was killed, and it gets another. That makes this many `deaths` with no progress between them."""

    deaths: int


class Faulted(Fact):
    """This model has failed the open turn, which may go on later or on another."""

    model: str
    kind: ErrorKind
    message: str
    retry_at: float | None


class Paused(Fact):
    """No model can be called for now, so the run gives up its slot."""

    until: float
    reason: str


class Unpaused(Fact):
    pass


class Recovered(Fact):
    """A model has answered since the last pause."""


class Rerouted(Fact):
    """Pi is now launched on this fallback, or with None, on the run's own model again."""

    model: str | None
    thinking: str | None


class GoalSet(Fact):
    """A standing goal, or with None, none."""

    text: str | None


class GoalClosed(Fact):
    status: Literal["done", "given_up"]
    note: str


class Rejected(Fact):
    """The open turn's answer, as it stood after this many final replies, goes back to the child with `text`."""

    replies: int
    text: str
    disputed: bool = False
    """It is told to put protected files back."""


class Disputed(Fact):
    """Only these changes keep the work from passing.

    `tree` is the work that has passed in all else, and `json` the part of its answer that fits the schema.
    """

    changes: Sequence[Change]
    tree: str | None = None
    json: str | None = None


class ChangesAccepted(Fact):
    """These changes to protected files are right. Here `by` is `person`, `agent` or `review`."""

    changes: Sequence[Change]
    by: str


class Reviewed(Fact):
    """The run `reviewer` has ended, with a verdict or without. What it used now counts as this run's."""

    reviewer: str
    role: str
    model: str | None
    verdict: Literal["pass", "fail"] | None
    findings: Sequence[str]
    usage: Tally
    steps: int
    tree: str


class Verified(Fact):
    """The work in the worktree has passed all that the run is held to, as this tree."""

    tree: str


class Aborting(Fact):
    """The open turn is to end like this, and the messages now waiting are to be cancelled."""

    outcome: Outcome
    cause: Cause
    by: str | None = None


class Cancelled(Fact):
    ids: Sequence[str]
    reason: str


class TakenBack(Fact):
    """The person who typed these messages has taken them back into the editor."""

    ids: Sequence[str]


class CheckPassed(Fact):
    command: str


class TurnEnded(Fact):
    turn: int
    outcome: Outcome
    text: str
    cause: Cause | None
    seconds: float
    usage: Tally
    by_person: bool = False
    is_json: bool = False
    accepts: bool = False
    """No child has worked: this is the last turn's answer again, now that its changes are accepted."""
    commit_message: str | None = None


class Landed(Fact):
    """The branch has all its work. Without `has_commit`, there was nothing to add."""

    branch: str
    has_commit: bool


class LeftOut(Fact):
    branch: str
    reason: str
    by_broken_hook: bool = False
    """A hook refuses the branch even without this work."""


class LandingDue(Fact):
    """Its plan is to try again to land it."""


class Collected(Fact):
    """The run's own session got this turn from `wait`, or with None, an error; or without setbacks, its question."""

    turn: int | None
    with_setbacks: bool = True
    by_agent: bool = False


class Told(Fact):
    """These reports are in a conversation of a parent Pi."""

    ids: Sequence[str]
    conversation: str


class WorkerStarted(Fact):
    tmux_socket: str


class PiStarted(Fact):
    line: int


class PiReady(Fact):
    model: str | None
    thinking: str | None
    notice: str | None
    sees_images: bool = True


class PiEnded(Fact):
    """`jobs` are the commands that the child had left running, and that were ended with it."""

    jobs: Sequence[str] = ()


class JobsEnded(Fact):
    """These commands that the child had left running were ended, since another run needs their ports."""

    jobs: Sequence[str]


class Dismissed(Fact):
    """The worker is to leave, with the open turn left open."""

    reason: str
    by_hangup: bool = False
    """Someone has ended its tmux session."""


class Stopped(Fact):
    by: str | None = None
    is_replaced: bool = False
    """Its plan is spawning the task anew."""


class Failed(Fact):
    cause: Cause


class Renewing(Fact):
    """The run, which is stopped, is to start this task afresh. A new worktree starts from the commit `base`, if any."""

    task: Accepted
    base: str | None


class Renewed(Fact):
    """Its conversation begins anew after this `line`, and its worktree is gone."""

    line: int


class Resumed(Fact):
    pass


class Switched(Fact):
    """The model or its thinking level was changed inside Pi, as with `/model`. Later launches keep that."""

    model: str | None
    thinking: str | None


class Remodelled(Fact):
    """The stored settings changed, so what Pi last said of its model no longer holds."""


Event = (
    Named
    | Accepted
    | Admitted
    | Ordered
    | Inherited
    | Prepared
    | IgnoredFiles
    | Changed
    | Forked
    | Taken
    | Typed
    | Replied
    | Spent
    | Active
    | Blocked
    | Asked
    | Decided
    | Questioned
    | Warned
    | Intervened
    | Restarted
    | Faulted
    | Paused
    | Unpaused
    | Recovered
    | Rerouted
    | GoalSet
    | GoalClosed
    | Rejected
    | Disputed
    | ChangesAccepted
    | Reviewed
    | Verified
    | Aborting
    | Cancelled
    | TakenBack
    | CheckPassed
    | TurnEnded
    | Landed
    | LeftOut
    | LandingDue
    | Collected
    | Told
    | WorkerStarted
    | PiStarted
    | PiReady
    | PiEnded
    | JobsEnded
    | Dismissed
    | Stopped
    | Failed
    | Renewing
    | Renewed
    | Resumed
    | Switched
    | Remodelled
)


class Record(NamedTuple):
    """An event, when it happened, and where its line starts in the journal."""

    event: Event
    at: float
    offset: int
