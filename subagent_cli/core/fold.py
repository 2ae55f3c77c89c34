"""How each event changes a run's state. Every prefix of a journal gives a sound state."""

from collections.abc import Sequence
from typing import assert_never

from . import events as ev
from .calls import one_line, printable
from .state import (
    Activity,
    Awaits,
    Deaths,
    Detour,
    Ending,
    Goal,
    Landing,
    LastTurn,
    Model,
    OpenTurn,
    Pauses,
    Pending,
    Process,
    Setback,
    Standing,
    State,
)
from .usage import Tally

FOLD_VERSION = 6
"""Raise this whenever the same journal would fold to another state, so that cached states are dropped."""

_SETBACKS_KEPT = _WARNINGS_KEPT = 5
_JOBS_KEPT = 10
_TYPED_KEPT = 2000


def apply(state: State, record: ev.Record) -> State:
    state = _change(state, record)
    if state.ending and not state.turn and not any(message.id in state.ending.cancel for message in state.pending):
        state = state._replace(ending=None, admitted=False)
    if state.pauses.since and (state.standing.failure or not state.is_active):
        state = state._replace(pauses=Pauses())
    return state


def _change(state: State, record: ev.Record) -> State:
    event, at, offset = record
    turn, process, model = state.turn, state.process, state.model
    match event:
        # Messages, and what comes before a turn
        case ev.Named():
            return state._replace(name=event.name)
        case ev.Accepted():
            return _accept(_with_work(state, at), event, at, offset)
        case ev.Taken():
            return _take(state, event, at)
        case ev.TakenBack():
            return state._replace(pending=_without(state.pending, event.ids))
        case ev.Cancelled():
            count = "1 message was" if len(event.ids) == 1 else f"{len(event.ids)} messages were"
            state = _with_setback(state, Setback(None, f"{count} cancelled: {event.reason}"))
            return state._replace(pending=_without(state.pending, event.ids), order=Awaits())
        case ev.Admitted():
            return state._replace(admitted=True)
        case ev.Ordered():
            return state._replace(order=state.order._replace(awaits=tuple(event.after)))
        case ev.Inherited():
            awaits = tuple(handle for handle in state.order.awaits if handle != event.handle)
            return state._replace(order=Awaits(awaits, (*state.order.inherited, offset)))
        case ev.Prepared():
            return state._replace(prepared=True, activity=state.activity._replace(text=None, since=at))
        case ev.Forked():
            return state._replace(line=event.line)

        # Within a turn
        case ev.Typed():
            state, turn = _with_turn(state if turn else _afresh(state), event.line, at)
            admitted = state.admitted or bool(state.question or state.pauses.current)
            pauses = state.pauses._replace(current=None)
            return state._replace(
                turn=turn._replace(by_person=True, review_offset=None), question=None, pauses=pauses, admitted=admitted
            )
        case ev.Replied():
            state, turn = _with_turn(state, event.line, at)
            if not turn.by_person:  # A typed message does not tell the child of them.
                state = state._replace(process=process._replace(ended_jobs=()))
            return _with_usage(state._replace(turn=turn._replace(steps=turn.steps + 1)), event.usage)
        case ev.Spent():
            return _with_usage(state._replace(line=event.line), event.usage)
        case ev.Active():
            since = state.activity.since if event.activity == state.activity.text else at
            turn = turn and turn._replace(worked=event.worked)
            return state._replace(turn=turn, activity=Activity(event.activity, since, at))
        case ev.Blocked():
            return _doing_since(state, at)._replace(process=process._replace(dialog=event.dialog))
        case ev.Asked():
            return _doing_since(state, at)._replace(approvals=state.approvals._replace(request=event))
        case ev.Decided():
            return _decide(_alive_at(_doing_since(state, at), at), event)
        case ev.Questioned():
            question = "\n\n".join(filter(None, [state.question, event.text]))
            return _alive_at(_doing_since(state, at), at)._replace(question=question, admitted=False)
        case ev.Warned():
            return _with_warning(state, event.text)
        case ev.Intervened():
            return state._replace(
                turn=turn._replace(nudge=event.text) if turn and event.kind == "nudge" else turn,
                cuts=state.cuts + (event.kind == "cut"),
                nudges=state.nudges + (event.kind == "nudge"),
                restarts=state.restarts + (event.kind == "restart"),
            )
        case ev.IgnoredFiles():
            return state._replace(ignored_files=tuple(event.paths))
        case ev.Changed():
            return state._replace(changed=event)

        # A provider's failure
        case ev.Faulted():
            faults = dict(turn.faults if turn else ()) | {event.model: event.kind}
            state = state._replace(turn=turn and turn._replace(faults=tuple(faults.items()), fault_offset=offset))
            if event.kind == "account":
                return _with_warning(state, f"{event.model} could not be used: {event.message}")
            return state
        case ev.Paused():
            since = at - state.pauses.seconds(at)
            return _doing_since(state, since)._replace(pauses=Pauses(event, since), admitted=False)
        case ev.Unpaused():
            return _doing_since(state, at)._replace(
                pauses=Pauses(None, state.pauses.since and at - state.pauses.seconds(at), at)
            )
        case ev.Recovered():
            return state if state.pauses.current else state._replace(pauses=Pauses())
        case ev.Rerouted():
            if event.model is None:
                return _on_own_model(state)
            detour = Detour(event.model, event.thinking, model.own, model.own_thinking)
            return state._replace(model=model._replace(detour=detour))

        # The end of a turn
        case ev.GoalSet():
            return state._replace(goal=None if event.text is None else Goal(event.text))
        case ev.GoalClosed():
            return state._replace(goal=state.goal and Goal(state.goal.text, event.status, event.note))
        case ev.Rejected():
            return state._replace(turn=turn and _rejected(turn, event, offset))
        case ev.Disputed():
            return state._replace(proof=state.proof._replace(dispute_offset=offset))
        case ev.ChangesAccepted():
            accepted = (*state.proof.accepted_offsets, offset)
            proof = state.proof._replace(accepted_offsets=accepted, dispute_offset=None)
            return state._replace(proof=proof, landing=None)
        case ev.Reviewed():
            turn = turn and turn._replace(steps=turn.steps + event.steps, verdict=event.verdict, review_offset=offset)
            proof = state.proof._replace(last_reviewer=event.reviewer)
            return _with_usage(state._replace(turn=turn, proof=proof), event.usage)
        case ev.Verified():
            return state._replace(proof=state.proof._replace(tree=event.tree))
        case ev.CheckPassed():
            return state._replace(turn=turn and turn._replace(check_passed=True))
        case ev.Aborting():
            doomed = [] if event.cause.kind == "budget" else [message.id for message in state.pending]
            return state._replace(ending=Ending(event.outcome, event.cause, doomed))
        case ev.TurnEnded() if event.accepts:
            return _accept_turn(state, event, at, offset)
        case ev.TurnEnded():
            return _end_turn(state, event, at, offset)
        case ev.Collected():
            return state._replace(collected=event.turn or state.collected)
        case ev.Told():
            return state

        # Landing
        case ev.Landed():
            return state._replace(landing=Landing(event.branch, event.has_commit), fixes=0)
        case ev.LeftOut():
            return state._replace(landing=Landing(event.branch, False, event.reason, event.by_broken_hook), fixes=0)
        case ev.LandingDue():
            return state._replace(landing=None)

        # Processes, and the run as a whole
        case ev.WorkerStarted():
            state = state._replace(process=process._replace(tmux_socket=event.tmux_socket))
            return _without_pi(state)._replace(standing=state.standing._replace(dismissed=False))
        case ev.PiStarted():
            return _doing_since(state, at)._replace(process=process._replace(pi="starting"), line=event.line)
        case ev.PiReady():
            is_blind = model.is_blind if model.detour else not event.sees_images
            model = model._replace(name=event.model, thinking=event.thinking, is_blind=is_blind)
            return state._replace(process=process._replace(pi="up", notice=event.notice), model=model)
        case ev.PiEnded():
            return _without_pi(_with_ended_jobs(state, event.jobs))
        case ev.JobsEnded():
            return _with_ended_jobs(state, event.jobs)
        case ev.Dismissed():
            return state._replace(standing=state.standing._replace(dismissed=True))
        case ev.Stopped():
            standing = state.standing._replace(stopped=True, is_replaced=event.is_replaced)
            return _alive_at(state, at)._replace(standing=standing)
        case ev.Failed():
            state = _alive_at(_on_own_model(_without_pi(state)), at)
            return state._replace(standing=state.standing._replace(failure=event.cause))
        case ev.Resumed():
            if turn and turn.has_bad_account:  # The new worker may have another key.
                state = state._replace(turn=turn._replace(faults=()), pauses=state.pauses._replace(current=None))
            state = _alive_at(_without_pi(state), at)
            model = model._replace(is_blind=False)
            return state._replace(admitted=False, standing=Standing(), model=model, deaths=Deaths(0, state.line))
        case ev.Renewing():
            state = _with_setback(state, Setback(None, "it is to start afresh"))
            return state._replace(renewing=offset, landing=None)
        case ev.Renewed():
            return _renewed(state, event.line)
        case ev.Restarted():
            deaths = Deaths(event.deaths, state.line)
            return _without_pi(state)._replace(admitted=False, deaths=deaths, restarts=state.restarts + 1)
        case ev.Switched():
            return state._replace(model=Model(event.model, event.thinking, is_switched=True))
        case ev.Remodelled():
            return state._replace(model=Model(), pauses=state.pauses._replace(current=None))
        case _:
            assert_never(event)


def _accept(state: State, event: ev.Accepted, at: float, offset: int) -> State:
    if event.kind == "prompt" and state.was_cut_by_budget:  # This carries that turn on.
        state = state._replace(setbacks=tuple(each for each in state.setbacks if each.turn != state.turns))
    typed = one_line(event.text, _TYPED_KEPT) if event.id.startswith(ev.TYPED) else None
    message = Pending(event.id, event.kind, at, offset, typed, bool(event.images), event.is_retry, event.is_fix)
    task = state.task or printable(one_line(event.text.lstrip()))
    fixes = state.fixes + 1 if event.is_fix else state.fixes if event.is_retry or event.kind != "prompt" else 0
    return state._replace(pending=(*state.pending, message), task=task, fixes=fixes)


def _take(state: State, event: ev.Taken, at: float) -> State:
    taken = [message for message in state.pending if message.id == event.id]
    if not (state.turn or any(message.is_retry for message in taken)):
        state = _afresh(state)
    state, turn = _with_turn(state, event.line, at)
    if state.goal and state.goal.status == "given_up":  # The message may bring what was missing.
        state = state._replace(goal=Goal(state.goal.text))
    turn = turn._replace(by_person=True) if event.id.startswith(ev.TYPED) else turn._replace(was_sent=True)
    turn = turn._replace(check_passed=False, verdict=None, review_offset=None)
    return state._replace(
        turn=turn._replace(has_images=turn.has_images or any(message.has_images for message in taken)),
        pending=_without(state.pending, [event.id]),
        question=None,
        order=state.order._replace(inherited=()),
        process=state.process._replace(ended_jobs=()),
    )


def _renewed(state: State, line: int) -> State:
    """What it has spent and answered stays, and so does its model."""
    model = _on_own_model(state).model
    return State(
        state.name,
        goal=state.goal and Goal(state.goal.text),
        turns=state.turns,
        earlier_turns=state.turns,
        collected=state.collected,
        usage=state.usage,
        seconds=state.seconds,
        line=line,
        cuts=state.cuts,
        nudges=state.nudges,
        restarts=state.restarts,
        model=model,
        process=Process(tmux_socket=state.process.tmux_socket),
        standing=state.standing,
    )


def _decide(state: State, event: ev.Decided) -> State:
    if event.by == "timeout":
        state = _with_warning(state, f"a call was denied because nobody answered: {event.call}")
    unanswered = tuple(each for each in state.approvals.unanswered if each.digest != event.digest)
    if event.digest and event.by in ("timeout", "worker"):
        unanswered = (*unanswered, event)
    return state._replace(approvals=state.approvals._replace(request=None, decision=event, unanswered=unanswered))


def _rejected(turn: OpenTurn, event: ev.Rejected, offset: int) -> OpenTurn:
    return turn._replace(
        fixes=turn.fixes + 1,
        rejection_offset=offset,
        rejected_replies=event.replies,
        was_disputed=turn.was_disputed or event.disputed,
        check_passed=False,
        verdict=None,
        review_offset=None,
    )


def _accept_turn(state: State, event: ev.TurnEnded, at: float, offset: int) -> State:
    return _alive_at(state, at)._replace(
        turns=event.turn,
        last=state.last._replace(outcome=event.outcome, cause=None),
        answer_offset=offset,
        setbacks=tuple(each for each in state.setbacks if each.turn != state.turns),
    )


def _end_turn(state: State, event: ev.TurnEnded, at: float, offset: int) -> State:
    if event.outcome != "completed":
        state = _with_setback(state, Setback(event.turn, f"turn {event.turn} ended as {event.outcome}: {event.cause}"))
    turn = state.turn or OpenTurn(0, at)
    last = LastTurn(event.outcome, event.cause, event.seconds, state.model.name, turn.warnings)
    return state._replace(
        turn=None,
        turns=event.turn,
        last=last._replace(check_passed=turn.check_passed, verdict=turn.verdict),
        answer_offset=offset,
        seconds=state.seconds + event.seconds,
        question=None,
        admitted=False,
        pauses=Pauses(),
        approvals=state.approvals._replace(decision=None),
        activity=Activity(None, at, at),
    )


def _with_work(state: State, at: float) -> State:
    if not state.unfinished:
        state = _doing_since(state, at)._replace(admitted=False, answer_offset=None, setbacks=(), landing=None)
    return _alive_at(state, at)


def _with_turn(state: State, line: int, at: float) -> tuple[State, OpenTurn]:
    """A turn that Pi has opened has a slot, free or not: what a person types never waits."""
    turn = state.turn or OpenTurn(first_line=line - 1, started_at=at)
    state = state._replace(proof=state.proof._replace(dispute_offset=None))
    return _with_work(state, at)._replace(turn=turn, line=line, admitted=state.admitted or not state.turn), turn


def _afresh(state: State) -> State:
    """New work does not inherit the calls that the last work left unanswered."""
    return state._replace(approvals=state.approvals._replace(unanswered=()))


def _doing_since(state: State, at: float) -> State:
    return state._replace(activity=state.activity._replace(since=at))


def _alive_at(state: State, at: float) -> State:
    return state._replace(activity=state.activity._replace(last_at=at))


def _with_usage(state: State, usage: Tally) -> State:
    turn = state.turn and state.turn._replace(usage=state.turn.usage.plus(usage))
    return state._replace(turn=turn, usage=state.usage.plus(usage))


def _with_ended_jobs(state: State, jobs: Sequence[str]) -> State:
    kept = tuple(dict.fromkeys([*state.process.ended_jobs, *jobs]))[:_JOBS_KEPT]
    return state._replace(process=state.process._replace(ended_jobs=kept))


def _with_setback(state: State, setback: Setback) -> State:
    return state._replace(setbacks=(*state.setbacks, setback)[:_SETBACKS_KEPT])


def _with_warning(state: State, warning: str) -> State:
    if not (turn := state.turn):
        return state
    warnings = dict.fromkeys([*turn.warnings, one_line(warning, 300)])
    return state._replace(turn=turn._replace(warnings=tuple(warnings)[:_WARNINGS_KEPT]))


def _on_own_model(state: State) -> State:
    """It is asked for by name from now on, since Pi would otherwise keep to the conversation's last."""
    if not (model := state.model).detour:
        return state
    return state._replace(model=Model(model.own, model.own_thinking, is_switched=True, is_blind=model.is_blind))


def _without_pi(state: State) -> State:
    process = state.process._replace(pi="down", dialog=None)
    return state._replace(process=process, activity=state.activity._replace(text=None))


def _without(messages: tuple[Pending, ...], ids: Sequence[str]) -> tuple[Pending, ...]:
    return tuple(message for message in messages if message.id not in ids)
