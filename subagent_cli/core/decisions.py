"""What happens next to a run. Each rule takes its state and some plain facts, and returns the events to append.

`Journal.decide` runs a rule on the newest state and appends its events as one step. A rule that does not apply
returns none, so it is safe to ask again.
"""

import json
from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple

from . import entries
from . import events as ev
from .calls import listed, one_line, summarize_call
from .changes import Change
from .entries import Entry, Reading
from .errors import InputError, RunError
from .failures import Cause, CauseKind, kind_of
from .limits import Limits, reached
from .state import Ending, State
from .usage import Tally
from .values import digest_of

GOAL_TOOL, ASK_TOOL = "subagent_goal", "subagent_ask"
_LONGEST_QUESTION = 4000
_LONGEST_REASON = 1000
_DEATHS_ALLOWED = _IDLE_NOTES_ALLOWED = 3
_TRY_AGAIN = "Your last turn was cut short ({error}). Carry on with the task from where you left off."


CutBy = Literal["person", "compaction", "extension", "worker"]


class TurnSoFar(NamedTuple):
    """What is known of the open turn beyond the journal, and whether its run is held to anything but a goal."""

    reading: Reading
    seconds: float = 0.0
    has_checks: bool = False


class Refused(NamedTuple):
    """Why an answer is not accepted. Without `advice`, another try would not help."""

    reason: str
    advice: str | None
    kind: CauseKind = "other"
    dispute: ev.Disputed | None = None


class Passed(NamedTuple):
    """The answer is accepted. Under a schema, `json` is the part of it that fits. `tree` is the work that passed."""

    json: str | None = None
    tree: str | None = None
    accepted: Sequence[Change] = ()
    """The changes to protected files that its review has accepted."""


# Within a turn


def record(state: State, found: Iterable[tuple[int, Entry]]) -> list[ev.Event]:
    """Take new entries of the conversation into account, each with its line."""
    waiting = {message.id for message in state.pending}
    events: list[ev.Event] = []
    for line, entry in found:
        match entry:
            case entries.Delivered(id=str(id)) if id in waiting:
                events.append(ev.Taken(id, line))
            case entries.Typed():
                events.append(ev.Typed(line))
            case entries.Reply() if entry.usage:
                events.append(ev.Replied(entry.usage, line))
            case entries.Spent():
                events.append(ev.Spent(entry.usage, line))
    return events


def cancel(state: State, ids: Collection[str], reason: str) -> list[ev.Event]:
    """Cancel those of these messages that still wait."""
    waiting = [message.id for message in state.pending if message.id in ids]
    return [ev.Cancelled(waiting, reason)] if waiting else []


def take_back(state: State, ids: Collection[str]) -> list[ev.Event]:
    waiting = [message.id for message in state.pending if message.id in ids]
    return [ev.TakenBack(waiting)] if waiting else []


def check_limits(state: State, limits: Limits, seconds: float, over_budget: Cause | None = None) -> list[ev.Event]:
    cause = reached(limits, state.usage, seconds, state.turn.steps if state.turn else 0) or over_budget
    return [ev.Aborting("over_limit", cause)] if cause and state.unfinished and not state.ending else []


def may_request(state: State, limits: Limits, seconds: float) -> bool:
    return not (state.ending or reached(limits, state.usage, seconds, state.turn.steps if state.turn else 0))


def end_loop(state: State, loop: str) -> list[ev.Event]:
    return [ev.Aborting("over_limit", Cause(f"it made {loop}", "loop"))] if state.turn and not state.ending else []


def has_last_word(cause: Cause) -> bool:
    """Whether the child is asked what is done and what is left. That answer completes nothing."""
    return cause.kind == "loop" or cause.limit == "max_steps"


def question_refusal(state: State, text: str) -> str | None:
    """Why the child cannot ask this now. A message that was sent before a question must not pass for its answer."""
    if not text.strip() or len(text) + len(state.question or "") > _LONGEST_QUESTION:
        return f"A question must have from 1 to {_LONGEST_QUESTION} characters."
    if not state.turn or state.ending or state.standing.stopped:
        return "Your turn is ending."
    return "A new message has come for you. Read it, and ask again if you still need to." if state.deliverable else None


def open_request(state: State, handle: str, id: str | None, *, has_worker: bool, allowing: bool) -> ev.Asked:
    """The request with this id, or with None, whichever is pending. Raises if it cannot be decided now."""
    asked = state.approvals.request if has_worker and not (state.ending or state.standing.stopped) else None
    if id and (not asked or asked.id != id):
        raise RunError(f"the request {id} of {handle} is no longer pending")
    if not asked:
        raise RunError(f"{handle} has no pending request")
    if allowing and not id and state.approvals.decision and state.approvals.decision.by == "timeout":
        call = summarize_call(asked.tool, asked.input)
        raise RunError(
            f"the last request of {handle} timed out, and it now asks to run {call}\n"
            f"To allow that, run `subagent approve {handle} --request {asked.id}`."
        )
    return asked


def verdict(asked: ev.Asked, allow: bool, by: str, reason: str | None = None, remember: bool = False) -> ev.Decided:
    digest = digest_of(json.dumps([asked.tool, asked.input], sort_keys=True))
    return ev.Decided(asked.id, summarize_call(asked.tool, asked.input), allow, by, reason, remember, digest)


def drop_request(state: State) -> list[ev.Event]:
    """The worker that held a call is gone."""
    request = state.approvals.request
    return [verdict(request, False, "worker", "the run was interrupted")] if request else []


# The end of a turn


def answer(state: State, work: TurnSoFar) -> list[ev.Event]:
    """Close the open turn if it has its final reply, no steer is to come, and there is nothing to verify."""
    if not _is_answered(state, work) or awaits_verifying(state, work):
        return []
    assert work.reading.outcome
    if work.reading.outcome == "completed" and (unanswered := state.approvals.unanswered):
        calls = listed([each.call for each in unanswered])
        cause = Cause(f"a call never ran, since nobody answered its request for approval: {calls}", "unanswered")
        return [_ended(state, work, "error", cause)]
    return [_ended(state, work, work.reading.outcome, Cause(work.reading.error) if work.reading.error else None)]


def awaits_verifying(state: State, work: TurnSoFar) -> bool:
    """Whether the open turn has an answer that only its goal, schema and check can complete."""
    return _is_answered(state, work) and _may_complete(state, work) and _needs_verifying(state, work)


def goal_failure(state: State) -> Refused | None:
    if not (goal := state.goal) or goal.status == "done":
        return None
    if goal.status == "given_up":
        return Refused(f"the goal was given up: {goal.note}", None)
    advice = f"Work on until it is met, and say so with `{GOAL_TOOL}`; or say there why it cannot be."
    return Refused(f"the goal is still open: {goal.text}", advice)


def judge(state: State, work: TurnSoFar, finding: Passed | Refused, max_fixes: int) -> list[ev.Event]:
    """Act on what verifying found, unless a steer or an abort has overtaken it. A goal may have been set meanwhile."""
    if not state.turn or state.ending or not _is_answered(state, work):
        return []
    finding = goal_failure(state) or finding
    if isinstance(finding, Passed):
        ended = _ended(state, work, "completed", None)
        accepted = [ev.ChangesAccepted(finding.accepted, "review")] if finding.accepted else []
        verified = [ev.Verified(finding.tree)] if finding.tree else []
        return [*accepted, *verified, _with_json(ended, finding.json)]
    if goes_back(state, finding, max_fixes):
        text = f"Not done yet: {finding.reason}\n\n{finding.advice}"
        return [ev.Rejected(len(work.reading.replies), text, bool(finding.dispute))]
    if finding.dispute:
        reason = f"{finding.reason}\nThe child says: {one_line(work.reading.replies[-1], _LONGEST_REASON)}"
        return [finding.dispute, _ended(state, work, "check_failed", Cause(reason, finding.kind))]
    return [_ended(state, work, "check_failed", Cause(finding.reason, finding.kind))]


def goes_back(state: State, refusal: Refused, max_fixes: int) -> bool:
    """Whether the child gets another try. One that has been told of protected files, and keeps to them, does not."""
    if not (state.turn and refusal.advice) or state.turn.fixes >= max_fixes:
        return False
    return not (refusal.dispute and state.turn.was_disputed)


def note_review(state: State, reviewed: ev.Reviewed) -> list[ev.Event]:
    """A kill may come before the reviewer is deleted, and its cost must count once."""
    return [] if state.proof.last_reviewer == reviewed.reviewer else [reviewed]


def dispute(state: State, disputed: ev.Disputed) -> list[ev.Event]:
    """`land` has found that completed work passes its check only with these changes."""
    return [disputed] if state.has_completed else []


def accept_changes(state: State, disputed: ev.Disputed, answer: str, by: str) -> list[ev.Event]:
    """If the last turn fell short for these changes, its answer is given again as a turn that has completed."""
    events: list[ev.Event] = [ev.Verified(disputed.tree)] if disputed.tree else []
    if state.last.cause and state.last.cause.kind == "protected":
        ended = ev.TurnEnded(state.turns + 1, "completed", answer, None, 0.0, Tally(), accepts=True)
        events.append(_with_json(ended, disputed.json))
    return [*events, ev.ChangesAccepted(disputed.changes, by)]


def _with_json(ended: ev.TurnEnded, json: str | None) -> ev.TurnEnded:
    return ended if json is None else ended._replace(text=json, is_json=True)


def settle(state: State, work: TurnSoFar, cut_by: CutBy | None = None, trouble: str | None = None) -> list[ev.Event]:
    """The child has stopped working, and will not go on by itself. If the turn stays open, it is told to.

    `trouble` is what went wrong on the way that its conversation does not show. A request that failed is for
    `give_up`, and one that the worker held back is made later.
    """
    reading = work.reading
    if state.ending or state.standing.stopped:
        return conclude(state, work)
    if not state.turn:
        return []
    if cut_by == "person":
        cause = Cause("it was interrupted in its pane by a person")
        return [_ended(state, work, "aborted", cause)._replace(by_person=True)]
    if reading.answered:
        return answer(state, work)
    if cut_by == "worker" or (not cut_by and (state.question or reading.was_refused)):
        return []
    if cut_by == "extension":
        return [_ended(state, work, "aborted", Cause("one of Pi's extensions aborted it"))]
    may_go_on = reading.outcome != "error" and reading.idle_notes < _IDLE_NOTES_ALLOWED
    if reading.reminder or (cut_by == "compaction" and may_go_on):
        return []
    otherwise = "Pi ended the turn without a final reply"
    if cut_by:
        otherwise = "an extension kept interrupting the turn to compact the conversation"
    error = "; ".join(filter(None, [reading.error or otherwise, trouble]))
    kind = kind_of(error) if reading.was_refused or trouble else "request"
    return [_ended(state, work, reading.outcome or "error", Cause(error, kind))]


def give_up(state: State, work: TurnSoFar, cause: Cause) -> list[ev.Event]:
    """No model will finish the open turn."""
    return conclude(state, work) or ([_ended(state, work, "error", cause)] if state.turn else [])


def conclude(state: State, work: TurnSoFar) -> list[ev.Event]:
    """Carry out an abort or a stop. The child must be settled or gone, and its conversation recorded.

    A stop leaves a turn open that waits for the answer to a question, or the child would go on with a guess.
    """
    if not state.ending and (state.question or not state.standing.stopped):
        return []
    outcome, cause, doomed = state.ending or Ending("aborted", Cause("the run was stopped"), ())
    untaken = [message for message in state.pending if message.id in doomed]
    typed = "".join(f'; a person had typed "{message.typed}"' for message in untaken if message.typed)
    events: list[ev.Event] = [ev.Cancelled([message.id for message in untaken], f"{cause}{typed}")] if untaken else []
    if state.turn:
        finished = _may_complete(state, work) and not (_needs_verifying(state, work) or has_last_word(cause))
        events.append(_ended(state, work, "completed", None) if finished else _ended(state, work, outcome, cause))
    return events


def _is_answered(state: State, work: TurnSoFar) -> bool:
    return bool(state.turn) and work.reading.answered and not state.deliverable


def _may_complete(state: State, work: TurnSoFar) -> bool:
    return work.reading.outcome == "completed" and not state.approvals.unanswered


def _needs_verifying(state: State, work: TurnSoFar) -> bool:
    return bool(state.turn and state.turn.was_sent and (work.has_checks or goal_failure(state)))


def _ended(state: State, work: TurnSoFar, outcome: ev.Outcome, cause: Cause | None) -> ev.TurnEnded:
    assert state.turn
    seconds, turn = round(max(work.seconds, state.turn.worked), 3), state.turn
    text, messages = work.reading.text_after(turn.rejected_replies), work.reading.commit_messages
    ended = ev.TurnEnded(state.turns + 1, outcome, text, cause, seconds, turn.usage, turn.by_person)
    # After a failed check, a second message tends to describe only the fix. After a dispute, the first is untrue.
    is_first_better = turn.fixes and not turn.was_disputed
    return ended._replace(commit_message=messages[0 if is_first_better else -1]) if messages else ended


# Aborts, stops and deaths


def abort(state: State, by: str | None, reason: str = "`subagent abort` was run") -> list[ev.Event]:
    return [ev.Aborting("aborted", Cause(reason), by)] if state.unfinished else []


def replace(state: State, by: str | None) -> list[ev.Event]:
    return [ev.Stopped(by, is_replaced=True)]


def stop(state: State, by: str | None, *, cancel: str | None = None) -> list[ev.Event]:
    """With a reason to `cancel`, the waiting messages are cancelled, not kept."""
    aborting = abort(state, by, cancel) if cancel else []
    return [*aborting, ev.Stopped(by)] if aborting or not state.standing.stopped else []


def renew(state: State, by: str | None, wish: ev.Renewing) -> list[ev.Event]:
    return [*stop(state, by, cancel="the task was started afresh"), wish]


def take_up(state: State, tmux_socket: str) -> list[ev.Event]:
    """A worker or a waiting shell has a pane. This must not undo a dismissal that came while it started."""
    return [] if state.standing.dismissed else [ev.WorkerStarted(tmux_socket)]


def dismiss(state: State, reason: str) -> list[ev.Event]:
    """Have the worker leave, with the open turn left open."""
    return [] if state.standing.stopped else [ev.Dismissed(reason)]


def hang_up(state: State) -> list[ev.Event]:
    """Someone has ended its tmux session, and so wants it to stay as it is."""
    return (
        [ev.Dismissed("its tmux session was ended", by_hangup=True)]
        if state.unfinished and not state.must_leave
        else []
    )


def was_killed(state: State, *, has_worker: bool) -> bool:
    """Whether it has lost its worker in the middle of its work, and not by anyone's wish."""
    return state.is_active and not (has_worker or state.standing.failure or state.standing.dismissed)


def restart(state: State, *, progressed: bool) -> list[ev.Event]:
    """A run that only waited cannot have caused the death."""
    if not was_killed(state, has_worker=False):
        return []
    deaths = (0 if progressed else state.deaths.number) + state.has_slot
    if deaths >= _DEATHS_ALLOWED:
        return [ev.Failed(Cause(f"it was killed {deaths} times in a row, with no progress between them"))]
    return [ev.Restarted(deaths)]


def death(state: State, earlier: int, *, progressed: bool, last_words: str) -> tuple[int, str | None]:
    """Pi has died. Returns how many deaths in a row that makes, and the run's failure if they are too many."""
    if not state.unfinished:
        return earlier, None
    deaths = 1 if progressed else earlier + 1
    return deaths, f"Pi died {deaths} times in a row: {last_words}" if deaths >= _DEATHS_ALLOWED else None


def leave(state: State, work: TurnSoFar, failure: Cause | None) -> list[ev.Event]:
    """A worker's last events. A run that was stopped reads so, whatever went wrong on the way."""
    return [*conclude(state, work), *([ev.Failed(failure)] if failure and not state.standing.stopped else [])]


# Carrying on


def tries_again(
    state: State, handle: str, old: Limits, new: Limits, *, whatever_fell_short: bool, over_budget: Cause | None = None
) -> bool:
    """Whether `resume` gives an idle run its last turn again.

    One that hit a limit goes on only when a limit is raised, so that resuming in a loop cannot run up a bill.
    """
    if over_budget and state.is_over_budget and not state.standing.stopped:
        raise InputError(
            f"{handle} cannot carry on: {over_budget}; a person can raise the budget with `subagent budget DOLLARS`"
        )
    if state.unfinished or state.last.outcome in ("completed", None):
        return False
    if state.last.outcome != "over_limit" or (state.last.cause and state.last.cause.kind == "loop"):
        return whatever_fell_short or state.last.outcome == "error"
    is_budget = bool(state.last.cause and state.last.cause.kind == "budget")
    raised = any(before and after and after > before for before, after in zip(old, new, strict=True))
    raised |= is_budget and not over_budget
    if state.standing.stopped and not raised:
        return False
    if reason := reached(new, state.usage) or (None if raised else state.last.cause):
        raise InputError(f"{handle} cannot carry on: {reason}; pass a higher limit to `subagent resume {handle}`")
    return True


def resume(state: State, message_id: str, *, retry: bool, remodelled: bool) -> list[ev.Event]:
    """Reopen a run whose old worker has gone. That worker's last turn may only just have ended in an error."""
    events: list[ev.Event] = [ev.Resumed(), *([ev.Remodelled()] if remodelled else [])]
    repeats_turn = state.was_cut_by_budget if state.unfinished else retry or state.last.outcome == "error"
    if repeats_turn:
        events.append(ev.Accepted(message_id, "prompt", _TRY_AGAIN.format(error=state.last.cause), is_retry=True))
    return events


def needs_resuming(state: State, *, has_worker: bool, changed: bool, raised: bool) -> bool:
    """Whether `resume --all` takes this run. It was given `changed` settings, and among them a `raised` limit."""
    if state.standing.stopped:
        return state.renewing is not None
    if state.unfinished:
        is_held = state.is_paused_by_account or (changed and (state.pauses.current or state.order.awaits))
        return bool(state.standing.failure or not is_served(state, has_worker=has_worker) or is_held)
    if state.last.outcome == "over_limit" and not (state.last.cause and state.last.cause.kind == "loop"):
        return raised or state.is_over_budget
    return state.last.outcome is not None and fell_short(state, has_worker=has_worker)


def is_served(state: State, *, has_worker: bool) -> bool:
    """Whether the run has a worker that is staying."""
    return has_worker and not state.must_leave


def comes_back(state: State, *, has_worker: bool, is_recent: bool) -> bool:
    """Whether a returning parent gives the run a new worker."""
    if state.standing.stopped or is_served(state, has_worker=has_worker):
        return False
    return has_worker or state.unfinished or is_recent


def fell_short(state: State, *, has_worker: bool) -> bool:
    """Whether a plan that is run again resumes this task."""
    if state.unfinished:
        return state.standing.stopped or not has_worker
    awaits_person = state.last.cause and state.last.cause.kind == "protected"
    return state.renewing is not None or (state.last.outcome != "completed" and not awaits_person)


def was_never_launched(state: State, *, has_worker: bool) -> bool:
    """Whether the run's `spawn` was killed halfway."""
    return not (has_worker or state.process.tmux_socket or state.standing.stopped)


def shortfall(state: State) -> str | None:
    """Why the runs that are `--after` this one cannot start. An interrupted one is waited for: it may be resumed."""
    if state.has_completed or state.renewing is not None or not state.has_ended:
        return None
    cause = state.standing.failure or "; ".join(setback.text for setback in state.setbacks)
    return "was stopped" if state.standing.stopped else f"failed: {cause}"
