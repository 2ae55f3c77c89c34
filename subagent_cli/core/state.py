"""What is known of a run. `fold.py` works it out from the journal, for the worker and every reader alike.

A state stays small however long the run lives: it refers to messages and answers by their offset in the journal.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from . import events as ev
from .calls import listed, named, one_line, printable
from .durations import moment
from .errors import RunError
from .failures import Cause
from .usage import Tally

_LONGEST_TRY = 600.0
Phase = Literal["queued", "starting", "busy", "blocked", "idle", "interrupted", "stopped", "failed"]


class Pending(NamedTuple):
    id: str
    kind: ev.MessageKind
    at: float
    offset: int
    typed: str | None = None
    """The start of its text, if a person typed it and so has no other copy."""
    has_images: bool = False
    is_retry: bool = False
    is_fix: bool = False


class OpenTurn(NamedTuple):
    first_line: int
    started_at: float
    usage: Tally = Tally()
    worked: float = 0.0
    steps: int = 0
    by_person: bool = False
    was_sent: bool = False
    """It took a message from `spawn` or `send`, and so is verified."""
    fixes: int = 0
    rejection_offset: int | None = None
    rejected_replies: int = 0
    """How many of its final replies have been rejected, and so are no part of its answer."""
    was_disputed: bool = False
    """The child has been told to put protected files back."""
    check_passed: bool = False
    verdict: str | None = None
    review_offset: int | None = None
    """The review of its present answer."""
    warnings: tuple[str, ...] = ()
    faults: tuple[tuple[str, str], ...] = ()
    """Each model that has failed it, with the kind of failure."""
    fault_offset: int | None = None
    nudge: str | None = None
    """The loop that the child has last been told of."""
    has_images: bool = False

    @property
    def has_bad_account(self) -> bool:
        """It has given up on a model, for its key or its bill."""
        return "account" in dict(self.faults).values()


class LastTurn(NamedTuple):
    outcome: ev.Outcome | None = None
    cause: Cause | None = None
    seconds: float = 0.0
    model: str | None = None
    warnings: tuple[str, ...] = ()
    check_passed: bool = False
    verdict: str | None = None


class Proof(NamedTuple):
    """What is known of the work beyond one turn."""

    tree: str | None = None
    """The work that last passed."""
    dispute_offset: int | None = None
    accepted_offsets: tuple[int, ...] = ()
    last_reviewer: str | None = None


class Landing(NamedTuple):
    """What became of its completed work. With an `error`, that was left out."""

    branch: str
    has_commit: bool = False
    error: str | None = None
    by_broken_hook: bool = False

    @property
    def result(self) -> str:
        return "left out" if self.error else "landed" if self.has_commit else "no changes"


class Detour(NamedTuple):
    """The fallback that a run is on, and what it goes back to."""

    model: str
    thinking: str | None
    own_model: str | None
    own_thinking: str | None


class Model(NamedTuple):
    """The model that Pi last said it was on."""

    name: str | None = None
    thinking: str | None = None
    is_switched: bool = False
    """It was chosen inside Pi, and later launches keep it."""
    detour: Detour | None = None
    is_blind: bool = False
    """The run's own model is known to take no images."""

    @property
    def own(self) -> str | None:
        return self.detour.own_model if self.detour else self.name

    @property
    def own_thinking(self) -> str | None:
        return self.detour.own_thinking if self.detour else self.thinking

    @property
    def chosen(self) -> str | None:
        """The model that must be asked for in place of the one in the settings, if there is one."""
        return self.own if self.is_switched or self.detour else None


class Pauses(NamedTuple):
    """The waiting for a provider since a model last answered."""

    current: ev.Paused | None = None
    since: float | None = None
    """When it first paused. The time between pauses moves this on."""
    lifted_at: float | None = None

    def seconds(self, now: float) -> float:
        """Long after a pause has ended, the run was not waiting: the machine slept, or it had no worker."""
        end = self.lifted_at or min(now, self.current.until + _LONGEST_TRY if self.current else now)
        return end - self.since if self.since else 0.0


class Activity(NamedTuple):
    text: str | None = None
    since: float = 0.0
    last_at: float = 0.0
    """The last sign of life."""


class Approvals(NamedTuple):
    request: ev.Asked | None = None
    decision: ev.Decided | None = None
    unanswered: tuple[ev.Decided, ...] = ()
    """The calls that never ran, since nobody answered the request."""


class Awaits(NamedTuple):
    awaits: tuple[str, ...] = ()
    inherited: tuple[int, ...] = ()
    """The offsets of the answers that go with the task."""


class Process(NamedTuple):
    pi: Literal["down", "starting", "up"] = "down"
    tmux_socket: str | None = None
    notice: str | None = None
    dialog: str | None = None
    ended_jobs: tuple[str, ...] = ()
    """What the child had left running when its Pi was ended, until it has been told."""


class Standing(NamedTuple):
    """Why the run does nothing until it is resumed."""

    stopped: bool = False
    is_replaced: bool = False
    failure: Cause | None = None
    dismissed: bool = False
    """Its worker is to leave, with the open turn left open."""


class Deaths(NamedTuple):
    """How often in a row its worker was killed, and how far its transcript had got the last time."""

    number: int = 0
    line: int = 0


class Goal(NamedTuple):
    text: str
    status: Literal["open", "done", "given_up"] = "open"
    note: str = ""


class Ending(NamedTuple):
    """How the open turn is to end, and which messages are to be cancelled."""

    outcome: ev.Outcome
    cause: Cause
    cancel: Sequence[str]


class Setback(NamedTuple):
    """A turn that did not complete, or with no turn, messages that were cancelled."""

    turn: int | None
    text: str


class State(NamedTuple):
    name: str | None = None
    task: str = ""
    """The start of its first message, on one line."""
    pending: tuple[Pending, ...] = ()
    goal: Goal | None = None
    question: str | None = None
    """It stays until an answer has reached the child."""
    admitted: bool = False
    turn: OpenTurn | None = None
    ending: Ending | None = None
    turns: int = 0
    last: LastTurn = LastTurn()
    collected: int = 0
    # These two cover the time since the run was last idle, so that an old answer never stands for a new message.
    answer_offset: int | None = None
    setbacks: tuple[Setback, ...] = ()
    usage: Tally = Tally()
    seconds: float = 0.0
    """The work of all its ended turns."""
    line: int = 0
    """How many lines of the transcript are taken into account."""
    prepared: bool = False
    renewing: int | None = None
    """The offset of a fresh start that has not been carried out yet."""
    earlier_turns: int = 0
    """How many of its turns were before its last fresh start."""
    ignored_files: tuple[str, ...] = ()
    changed: ev.Changed | None = None
    landing: Landing | None = None
    fixes: int = 0
    """How often its work has been sent back since it last landed, was left out, or was given anything else."""
    proof: Proof = Proof()
    deaths: Deaths = Deaths()
    cuts: int = 0
    nudges: int = 0
    restarts: int = 0
    order: Awaits = Awaits()
    model: Model = Model()
    pauses: Pauses = Pauses()
    approvals: Approvals = Approvals()
    activity: Activity = Activity()
    process: Process = Process()
    standing: Standing = Standing()

    @property
    def unfinished(self) -> bool:
        return self.turn is not None or bool(self.pending)

    @property
    def has_begun(self) -> bool:
        return bool(self.turn or self.turns)

    @property
    def is_before_task(self) -> bool:
        """Its present conversation has had no turn."""
        return not self.turn and self.turns == self.earlier_turns

    @property
    def has_work_to_lose(self) -> bool:
        """It is unfinished, and not merely stopped while it waited on a question."""
        return self.unfinished and not (self.standing.stopped and self.question and not self.pending)

    @property
    def has_completed(self) -> bool:
        """All its work since it was last idle is answered, with no setback."""
        return not self.unfinished and self.answer_offset is not None and not self.setbacks

    @property
    def has_dispute(self) -> bool:
        """Its changes to protected files wait to be accepted."""
        return self.proof.dispute_offset is not None

    @property
    def is_left_out(self) -> bool:
        return bool(self.landing and self.landing.error)

    @property
    def has_ended(self) -> bool:
        """It will do nothing more unless someone has it."""
        return not self.is_active or bool(self.standing.failure)

    @property
    def was_cut_by_budget(self) -> bool:
        """The budget ended its last turn, and nothing has carried that turn on."""
        is_setback = any(each.turn == self.turns for each in self.setbacks)
        return is_setback and not self.turn and bool(self.last.cause and self.last.cause.kind == "budget")

    @property
    def is_paused_by_account(self) -> bool:
        """It waits for one model, and another has a bad key or bill."""
        return bool(self.pauses.current and self.turn and self.turn.has_bad_account)

    @property
    def work_mark(self) -> tuple[int, bool]:
        """This differs once it has been given more work."""
        return self.turns, self.unfinished

    @property
    def is_active(self) -> bool:
        """It has work that has not been stopped, and so keeps its place in line and its claim on paths."""
        return self.unfinished and not self.standing.stopped

    @property
    def may_write(self) -> bool:
        """Its child is in a turn, or about to start one."""
        return self.turn is not None or (self.is_active and not self.standing.failure)

    @property
    def goes_on_alone(self) -> bool:
        """It has work that needs no person, and no other run."""
        return self.is_active and not (self.standing.failure or self.open_question or self.order.awaits)

    @property
    def has_slot(self) -> bool:
        return self.admitted and self.unfinished and not self.open_question

    @property
    def wants_slot(self) -> bool:
        """It has work, and nothing else to wait for."""
        return self.is_active and not (self.order.awaits or self.pauses.current or self.open_question)

    @property
    def takes_visitors(self) -> bool:
        """Its Pi may start without a slot, for a person."""
        return not self.unfinished or bool(self.open_question)

    @property
    def open_question(self) -> str | None:
        return None if self.ending or self.deliverable else self.question

    @property
    def takes_answer_while_stopped(self) -> bool:
        return self.standing.stopped and bool(self.open_question)

    @property
    def is_aborting(self) -> bool:
        return self.ending is not None

    @property
    def aborts_for(self) -> Cause | None:
        return self.ending and self.ending.cause

    @property
    def must_leave(self) -> bool:
        """Its worker is to go."""
        return self.standing.stopped or self.standing.dismissed

    @property
    def needs_person(self) -> bool:
        return bool(self.process.dialog or self.approvals.request)

    @property
    def cause(self) -> Cause | None:
        """Why the run has failed, or why its last turn did not complete."""
        return self.standing.failure or (None if self.unfinished else self.last.cause)

    @property
    def is_over_budget(self) -> bool:
        return bool(self.cause and self.cause.kind == "budget")

    @property
    def is_held_back(self) -> bool:
        """It has failed, since a run that it waits for fell short."""
        return bool(self.standing.failure and self.standing.failure.kind == "held_back" and not self.standing.stopped)

    @property
    def work_since(self) -> float:
        """When its unfinished work arrived. A fix comes before all else, since other runs' landing waits for it."""
        if any(message.is_fix for message in self.pending) or (self.turn and self.fixes):
            return 1.0
        if self.turn:
            return self.turn.started_at
        return self.pending[0].at if self.pending else 0.0

    @property
    def deliverable(self) -> tuple[Pending, ...]:
        """What Pi may have now. A follow-up gets a turn of its own, after everything else."""
        if self.ending:
            return ()
        urgent = tuple(message for message in self.pending if message.kind != "follow_up")
        return urgent if urgent or self.turn else self.pending[:1]


def phase(state: State, *, has_worker: bool) -> Phase:
    """The state that users see."""
    if state.standing.stopped:
        return "stopped"
    if state.standing.failure:
        return "failed"
    if not state.unfinished:
        return "idle"
    if not has_worker:
        return "interrupted"
    if state.open_question:
        return "blocked"
    if not state.admitted:
        return "queued"
    if state.needs_person:
        return "blocked"
    return "busy" if state.process.pi == "up" else "starting"


def needs_resume(state: State, handle: str, *, has_worker: bool) -> RunError | None:
    """Why the run can do nothing until `resume`, if that is so."""
    command, current = f"`subagent resume {handle}`", phase(state, has_worker=has_worker)
    who = named(handle, state.name)
    if current == "failed":
        return RunError(f"{who} failed: {state.standing.failure}\nRun {command} to try again.")
    if current not in ("stopped", "interrupted"):
        return None
    if state.standing.is_replaced:
        return RunError(f"{who} was spawned anew by its plan, with its messages; run `subagent wait {state.name}`")
    if question := state.open_question:
        return RunError(f"{who} is {current}, with the question: {one_line(question)}\nRun {command} to continue it.")
    so_far = f"\n`subagent wait {handle} --turn {state.turns}` prints its last turn." if state.answer_offset else ""
    return RunError(f"{who} is {current}; run {command} to continue it{so_far}")


def held_for(state: State) -> str | None:
    """What keeps a run with work out of the line for slots."""
    if state.order.awaits:
        return f"waiting for {listed(state.order.awaits)}"
    if state.open_question:
        return one_line(printable(f"asks: {state.open_question}"))
    if pause := state.pauses.current:
        return printable(f"paused until {moment(pause.until)} by {pause.reason}")
    return None


def is_behind(state: State, cached: State) -> bool:
    """Whether a journal has lost work that its cache knew of, beyond the end of one turn, which can be recovered."""
    is_stale = not state.unfinished and (cached.turns, cached.unfinished) > (state.turns, False)
    return is_stale or cached.turns > state.turns + 1


def is_asleep(state: State, *, has_worker: bool) -> bool:
    current, is_down = phase(state, has_worker=has_worker), state.process.pi == "down"
    if state.pauses.current or state.open_question:
        return is_down and current in ("queued", "blocked")
    return current == "idle" and (is_down or not has_worker)


def message_kind(state: State, *, follow_up: bool) -> ev.MessageKind:
    if not state.unfinished:
        return "prompt"
    if follow_up:
        return "follow_up"
    return "answer" if state.open_question else "steer"
