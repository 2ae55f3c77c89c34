"""The lifecycle of a run: `apply` folds its journal into a `State`, for the worker and every reader alike.

A state stays small however long the run lives: it refers to messages and answers by their offset in the journal.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, assert_never

from . import events as ev
from .calls import named, one_line, printable
from .errors import RunError
from .limits import is_over_budget
from .usage import Tally

Phase = Literal["queued", "starting", "busy", "blocked", "idle", "interrupted", "stopped", "failed"]

FOLD_VERSION = 3
"""Raise this whenever the same journal would fold to another state, so that cached states are dropped."""

_SETBACKS_KEPT = _WARNINGS_KEPT = 5
_JOBS_KEPT = 10
_TYPED_KEPT = 2000


class Message(NamedTuple):
    id: str
    kind: ev.MessageKind
    at: float
    offset: int
    typed: str | None = None
    """The start of its text, if a person typed it and so has no other copy."""
    has_images: bool = False
    is_retry: bool = False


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
    warnings: tuple[str, ...] = ()
    faults: tuple[tuple[str, str], ...] = ()
    """Each model that has failed it, with the kind of failure."""
    fault_offset: int | None = None
    has_images: bool = False


class LastTurn(NamedTuple):
    """What is known of the last turn beyond the event that ended it."""

    model: str | None = None
    warnings: tuple[str, ...] = ()
    check_passed: bool = False


class Detour(NamedTuple):
    """The fallback that a run is on, and what it goes back to."""

    model: str
    thinking: str | None
    own_model: str | None
    own_thinking: str | None


class Goal(NamedTuple):
    text: str
    status: Literal["open", "done", "given_up"] = "open"
    note: str = ""


class Ending(NamedTuple):
    outcome: ev.Outcome
    reason: str
    cancel: Sequence[str]


class Setback(NamedTuple):
    """A turn that did not complete, or with no turn, messages that were cancelled."""

    turn: int | None
    cause: str


class State(NamedTuple):
    name: str | None = None
    pending: tuple[Message, ...] = ()
    awaits: tuple[str, ...] = ()
    inherited: tuple[int, ...] = ()
    """The offsets of the answers that go with the task."""
    prepared: bool = False
    goal: Goal | None = None
    admitted: bool = False
    turn: OpenTurn | None = None
    ending: Ending | None = None
    turns: int = 0
    outcome: ev.Outcome | None = None
    turn_error: str | None = None
    turn_seconds: float = 0.0
    collected: int = 0
    # These two cover the time since the run was last idle, so that an old answer never stands for a new message.
    answer_offset: int | None = None
    setbacks: tuple[Setback, ...] = ()
    usage: Tally = Tally()
    line: int = 0
    stopped: bool = False
    failure: str | None = None
    dismissed: str | None = None
    pi: Literal["down", "starting", "up"] = "down"
    dialog: str | None = None
    request: ev.Asked | None = None
    decision: ev.Decided | None = None
    activity: str | None = None
    activity_since: float = 0.0
    active_at: float = 0.0
    model: str | None = None
    thinking: str | None = None
    switched: bool = False
    notice: str | None = None
    tmux_socket: str | None = None
    last: LastTurn = LastTurn()
    seconds: float = 0.0
    """The work of all its ended turns."""
    question: str | None = None
    """It stays until an answer has reached the child."""
    pause: ev.Paused | None = None
    paused_since: float | None = None
    """When it first paused, if no model has answered since. The time between pauses moves this on."""
    detour: Detour | None = None
    unpaused_at: float | None = None
    task: str = ""
    """The start of its first message, on one line."""
    ignored_files: tuple[str, ...] = ()
    ended_jobs: tuple[str, ...] = ()
    """What the child had left running when its Pi was ended, until it has been told."""
    is_blind: bool = False
    """Its own model is known to take no images."""
    unanswered: tuple[tuple[str, str], ...] = ()
    """The digest and the summary of each call that never ran, since nobody answered the request for approval."""
    is_replaced: bool = False

    @property
    def unfinished(self) -> bool:
        return self.turn is not None or bool(self.pending)

    @property
    def has_work_to_lose(self) -> bool:
        """A question that somebody has stopped is none."""
        return self.unfinished and not (self.stopped and self.question and not self.pending)

    @property
    def has_completed(self) -> bool:
        """All its work since it was last idle is answered, with no setback."""
        return not self.unfinished and self.answer_offset is not None and not self.setbacks

    @property
    def was_cut_by_budget(self) -> bool:
        """Its last turn was, and nothing has carried that on."""
        is_setback = any(each.turn == self.turns for each in self.setbacks)
        return is_setback and not self.turn and is_over_budget(self.turn_error)

    @property
    def has_bad_account(self) -> bool:
        """Its open turn has given up on a model, for its key or its bill."""
        return bool(self.turn and "account" in dict(self.turn.faults).values())

    def paused_for(self, now: float) -> float:
        """How long it has been paused since a model last answered."""
        return (self.unpaused_at or now) - self.paused_since if self.paused_since else 0.0

    @property
    def work_mark(self) -> tuple[int, bool]:
        """This differs once it has been given more work."""
        return self.turns, self.unfinished

    @property
    def is_active(self) -> bool:
        """It has work that has not been stopped, and so keeps its place in line and its claim on paths."""
        return self.unfinished and not self.stopped

    @property
    def may_write(self) -> bool:
        """Its child is in a turn, or about to start one."""
        return self.turn is not None or (self.is_active and not self.failure)

    @property
    def has_slot(self) -> bool:
        return self.admitted and self.unfinished and not self.open_question

    @property
    def wants_slot(self) -> bool:
        """It has work, and nothing else to wait for."""
        return self.is_active and not (self.awaits or self.pause or self.open_question)

    @property
    def takes_visitors(self) -> bool:
        """Its Pi may start without a slot, for a person."""
        return not self.unfinished or bool(self.open_question)

    @property
    def open_question(self) -> str | None:
        return None if not self.question or self.ending or self.deliverable else self.question

    @property
    def takes_answer_while_stopped(self) -> bool:
        return self.stopped and bool(self.open_question)

    @property
    def is_aborting(self) -> bool:
        return self.ending is not None

    @property
    def must_leave(self) -> bool:
        """Its worker is to go."""
        return self.stopped or self.dismissed is not None

    @property
    def needs_person(self) -> bool:
        return bool(self.dialog or self.request)

    @property
    def error(self) -> str | None:
        return self.failure or (None if self.unfinished else self.turn_error)

    @property
    def chosen_model(self) -> str | None:
        """The model that was last chosen inside Pi, if one was; or the one that a fallback has stood in for."""
        return self.own_model if self.switched or self.detour else None

    @property
    def own_model(self) -> str | None:
        return self.detour.own_model if self.detour else self.model

    @property
    def own_thinking(self) -> str | None:
        return self.detour.own_thinking if self.detour else self.thinking

    @property
    def work_since(self) -> float:
        """When its unfinished work arrived."""
        return self.turn.started_at if self.turn else self.pending[0].at if self.pending else 0.0

    @property
    def deliverable(self) -> tuple[Message, ...]:
        """What Pi may have now. A follow-up gets a turn of its own, after everything else."""
        if self.ending:
            return ()
        urgent = tuple(message for message in self.pending if message.kind != "follow_up")
        return urgent if urgent or self.turn else self.pending[:1]


def phase(state: State, *, has_worker: bool) -> Phase:
    """The state that users see."""
    if state.stopped:
        return "stopped"
    if state.failure:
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
    return "busy" if state.pi == "up" else "starting"


def needs_resume(state: State, handle: str, *, has_worker: bool) -> RunError | None:
    """Why the run can do nothing until `resume`, if that is so."""
    command, current = f"`subagent resume {handle}`", phase(state, has_worker=has_worker)
    who = named(handle, state.name)
    if current == "failed":
        return RunError(f"{who} failed: {state.failure}\nRun {command} to try again.")
    if current not in ("stopped", "interrupted"):
        return None
    if state.is_replaced and current == "stopped":
        return RunError(f"{who} was spawned anew by its plan, with its messages; run `subagent wait {state.name}`")
    if state.open_question:
        question = one_line(state.open_question)
        return RunError(f"{who} is {current}, with the question: {question}\nRun {command} to continue it.")
    so_far = f"\n`subagent wait {handle} --turn {state.turns}` prints its last turn." if state.answer_offset else ""
    return RunError(f"{who} is {current}; run {command} to continue it{so_far}")


def is_behind(state: State, cached: State) -> bool:
    """Whether a journal has lost work that its cache knew of, beyond the end of one turn, which can be recovered."""
    is_stale = not state.unfinished and (cached.turns, cached.unfinished) > (state.turns, False)
    return is_stale or cached.turns > state.turns + 1


def is_asleep(state: State, *, has_worker: bool) -> bool:
    if state.pause or state.open_question:
        return state.pi == "down" and phase(state, has_worker=has_worker) in ("queued", "blocked")
    return phase(state, has_worker=has_worker) == "idle" and (state.pi == "down" or not has_worker)


def message_kind(state: State, *, follow_up: bool) -> ev.MessageKind:
    if not state.unfinished:
        return "prompt"
    return "follow_up" if follow_up else "answer" if state.open_question else "steer"


def apply(state: State, record: ev.Record) -> State:
    """The state after one more event. Every prefix of a journal gives a sound state."""
    state = _change(state, record)
    if state.ending and not state.turn and not any(message.id in state.ending.cancel for message in state.pending):
        state = state._replace(ending=None, admitted=False)
    if state.paused_since and not (state.is_active and not state.failure):
        state = state._replace(pause=None, paused_since=None)
    return state


def _change(state: State, record: ev.Record) -> State:
    event, at, offset = record
    match event:
        case ev.Named():
            return state._replace(name=event.name)
        case ev.Accepted():
            state = _with_work(state, at)
            if event.kind == "prompt" and state.was_cut_by_budget:  # This carries that turn on.
                state = state._replace(setbacks=tuple(each for each in state.setbacks if each.turn != state.turns))
            typed = one_line(event.text, _TYPED_KEPT) if event.id.startswith(ev.TYPED) else None
            message = Message(event.id, event.kind, at, offset, typed, bool(event.images), event.is_retry)
            task = state.task or printable(one_line(event.text.lstrip()))
            return state._replace(pending=(*state.pending, message), task=task)
        case ev.Admitted():
            return state._replace(admitted=True)
        case ev.Ordered():
            return state._replace(awaits=tuple(event.after))
        case ev.Inherited():
            awaits = tuple(handle for handle in state.awaits if handle != event.handle)
            return state._replace(awaits=awaits, inherited=(*state.inherited, offset))
        case ev.Prepared():
            return state._replace(prepared=True, activity=None, activity_since=at)
        case ev.IgnoredFiles():
            return state._replace(ignored_files=tuple(event.paths))
        case ev.GoalSet():
            return state._replace(goal=None if event.text is None else Goal(event.text))
        case ev.GoalClosed():
            return state._replace(goal=state.goal and Goal(state.goal.text, event.status, event.note))
        case ev.Rejected():
            fixing = state.turn and state.turn._replace(fixes=state.turn.fixes + 1, rejection_offset=offset)
            return state._replace(turn=fixing)
        case ev.Forked():
            return state._replace(line=event.line)
        case ev.Taken():
            if not (state.turn or any(message.id == event.id and message.is_retry for message in state.pending)):
                state = state._replace(unanswered=())
            state, turn = _with_turn(state, event.line, at)
            if state.goal and state.goal.status == "given_up":  # The message may bring what was missing.
                state = state._replace(goal=Goal(state.goal.text))
            turn = turn._replace(by_person=True) if event.id.startswith(ev.TYPED) else turn._replace(was_sent=True)
            if any(message.id == event.id and message.has_images for message in state.pending):
                turn = turn._replace(has_images=True)
            pending = _without(state.pending, [event.id])
            return state._replace(turn=turn, pending=pending, inherited=(), question=None, ended_jobs=())
        case ev.Typed():
            state = state if state.turn else state._replace(unanswered=())
            state, turn = _with_turn(state, event.line, at)
            admitted = state.admitted or bool(state.question or state.pause)
            return state._replace(turn=turn._replace(by_person=True), question=None, pause=None, admitted=admitted)
        case ev.Replied():
            state, turn = _with_turn(state, event.line, at)
            ended_jobs = state.ended_jobs if turn.by_person else ()  # A typed message does not tell it of them.
            return _with_usage(
                state._replace(turn=turn._replace(steps=turn.steps + 1), ended_jobs=ended_jobs), event.usage
            )
        case ev.Spent():
            return _with_usage(state._replace(line=event.line), event.usage)
        case ev.Active():
            return state._replace(
                turn=state.turn and state.turn._replace(worked=event.worked),
                activity=event.activity,
                activity_since=state.activity_since if event.activity == state.activity else at,
                active_at=at,
            )
        case ev.Blocked():
            return state._replace(dialog=event.dialog, activity_since=at)
        case ev.Asked():
            return state._replace(request=event, activity_since=at)
        case ev.Questioned():
            question = "\n\n".join(filter(None, [state.question, event.text]))
            return state._replace(question=question, admitted=False, activity_since=at, active_at=at)
        case ev.Warned():
            return _with_warning(state, event.text)
        case ev.Faulted():
            if event.kind == "account":
                state = _with_warning(state, f"{event.model} could not be used: {event.message}")
            faults = dict(state.turn.faults if state.turn else ()) | {event.model: event.kind}
            return state._replace(
                turn=state.turn and state.turn._replace(faults=tuple(faults.items()), fault_offset=offset)
            )
        case ev.Paused():
            since = at - state.paused_for(at) if state.unpaused_at else state.paused_since or at
            state = state._replace(pause=event, paused_since=since, unpaused_at=None)
            return state._replace(admitted=False, activity_since=since)
        case ev.Unpaused():
            return state._replace(pause=None, unpaused_at=at, activity_since=at)
        case ev.Recovered():
            return state._replace(paused_since=state.paused_since if state.pause else None)
        case ev.Rerouted(None):
            return _on_own_model(state)
        case ev.Rerouted():
            assert event.model
            return state._replace(detour=Detour(event.model, event.thinking, state.own_model, state.own_thinking))
        case ev.Decided():
            if event.by == "timeout":
                state = _with_warning(state, f"a call was denied because nobody answered: {event.call}")
            others = tuple(each for each in state.unanswered if each[0] != event.digest)
            is_unanswered = event.digest and event.by in ("timeout", "worker")
            state = state._replace(unanswered=(*others, (event.digest, event.call)) if is_unanswered else others)
            return state._replace(request=None, decision=event, activity_since=at, active_at=at)
        case ev.Aborting():
            doomed = [] if is_over_budget(event.reason) else [message.id for message in state.pending]
            return state._replace(ending=Ending(event.outcome, event.reason, doomed))
        case ev.Cancelled(reason=ev.TAKEN_BACK):
            return state._replace(pending=_without(state.pending, event.ids))
        case ev.Cancelled():
            count = "1 message was" if len(event.ids) == 1 else f"{len(event.ids)} messages were"
            state = _with_setback(state, Setback(None, f"{count} cancelled: {event.reason}"))
            return state._replace(pending=_without(state.pending, event.ids), awaits=(), inherited=())
        case ev.TurnEnded():
            if event.outcome != "completed":
                cause = f"turn {event.turn} ended as {event.outcome}: {event.error}"
                state = _with_setback(state, Setback(event.turn, cause))
            checked = bool(state.activity and state.activity.startswith(ev.CHECK_PASSED))
            return state._replace(
                last=LastTurn(state.model, state.turn.warnings if state.turn else (), checked),
                seconds=state.seconds + event.seconds,
                question=None,
                pause=None,
                paused_since=None,
                turn=None,
                decision=None,
                admitted=False,
                turns=event.turn,
                outcome=event.outcome,
                turn_error=event.error,
                turn_seconds=event.seconds,
                answer_offset=offset,
                activity=None,
                activity_since=at,
                active_at=at,
            )
        case ev.Collected():
            return state._replace(collected=event.turn or state.collected)
        case ev.Told():
            return state
        case ev.WorkerStarted():
            return _without_pi(state)._replace(tmux_socket=event.tmux_socket, dismissed=None)
        case ev.PiStarted():
            return state._replace(pi="starting", line=event.line, activity_since=at)
        case ev.PiReady():
            state = state if state.detour else state._replace(is_blind=not event.sees_images)
            return state._replace(pi="up", model=event.model, thinking=event.thinking, notice=event.notice)
        case ev.PiEnded():
            return _without_pi(state)._replace(
                ended_jobs=tuple(dict.fromkeys([*state.ended_jobs, *event.jobs]))[:_JOBS_KEPT]
            )
        case ev.Dismissed():
            return state._replace(dismissed=event.reason)
        case ev.Stopped():
            return state._replace(stopped=True, is_replaced=event.is_replaced, active_at=at)
        case ev.Failed():
            return _on_own_model(_without_pi(state))._replace(failure=event.error, active_at=at)
        case ev.Resumed():
            state = _without_pi(state)._replace(admitted=False, active_at=at)
            if state.turn and state.has_bad_account:  # The new worker may have another key.
                state = state._replace(turn=state.turn._replace(faults=()), pause=None)
            return state._replace(stopped=False, failure=None, dismissed=None, is_blind=False)
        case ev.Switched():
            return state._replace(
                model=event.model, thinking=event.thinking, switched=True, detour=None, is_blind=False
            )
        case ev.Remodelled():
            return state._replace(model=None, thinking=None, switched=False, detour=None, pause=None, is_blind=False)
        case _:
            assert_never(event)


def _with_work(state: State, at: float) -> State:
    if not state.unfinished:
        state = state._replace(admitted=False, answer_offset=None, setbacks=(), activity_since=at)
    return state._replace(active_at=at)


def _with_turn(state: State, line: int, at: float) -> tuple[State, OpenTurn]:
    """A turn that Pi has opened has a slot, free or not: what a person types never waits."""
    turn = state.turn or OpenTurn(first_line=line - 1, started_at=at)
    return _with_work(state, at)._replace(turn=turn, line=line, admitted=state.admitted or not state.turn), turn


def _with_usage(state: State, usage: Tally) -> State:
    turn = state.turn and state.turn._replace(usage=state.turn.usage.plus(usage))
    return state._replace(turn=turn, usage=state.usage.plus(usage))


def _with_setback(state: State, setback: Setback) -> State:
    return state._replace(setbacks=(*state.setbacks, setback)[:_SETBACKS_KEPT])


def _with_warning(state: State, warning: str) -> State:
    if not (turn := state.turn):
        return state
    warnings = dict.fromkeys([*turn.warnings, one_line(warning, 300)])
    return state._replace(turn=turn._replace(warnings=tuple(warnings)[:_WARNINGS_KEPT]))


def _on_own_model(state: State) -> State:
    """It is asked for by name from now on, since Pi would otherwise keep to the conversation's last."""
    if not state.detour:
        return state
    return state._replace(model=state.own_model, thinking=state.own_thinking, switched=True, detour=None)


def _without_pi(state: State) -> State:
    return state._replace(pi="down", dialog=None, activity=None)


def _without(messages: tuple[Message, ...], ids: Sequence[str]) -> tuple[Message, ...]:
    return tuple(message for message in messages if message.id not in ids)
