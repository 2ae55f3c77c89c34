"""`--after`: a run that waits for others, and is then given their answers."""

from collections.abc import Container, Iterable, Sequence
from contextlib import suppress

from ..core import events as ev
from ..core.calls import cut_patch, labelled, named
from ..core.decisions import shortfall
from ..core.errors import Question, QuestionError, RunError, SubagentError
from ..core.failures import Cause
from ..core.history import past_turns
from ..core.settings import Order
from ..core.state import State
from ..store.files import read_file
from ..store.journal import Journal
from ..store.paths import Home, RunFolder
from ..store.settings import load_settings

LONGEST_DIFFS = 100_000
"""How many characters of diffs a task gets, from all the runs that it waits for together."""


def collect(journal: Journal, only: Container[str] | None = None) -> Cause | None:
    """Keep the answer of each awaited run that has completed. Returns why the run cannot start, if that is so."""
    with journal.locked() as state:
        answers, cause = _look(journal, [each for each in state.order.awaits if only is None or each in only])
        if answers:
            journal.append(*answers)
    return cause


def hindrance(journal: Journal) -> Cause | None:
    """Why the run could not start, if it were resumed now."""
    return _look(journal, journal.refresh().order.awaits)[1]


def _look(journal: Journal, handles: Sequence[str]) -> tuple[list[ev.Inherited], Cause | None]:
    answers, failures, order = [], [], load_settings(journal.run).order
    for handle in handles:
        try:
            answers.append(_answer(journal, order, handle))
        except SubagentError as error:
            failures.append(f"it was to start after {error}")
    return [*filter(None, answers)], Cause("; ".join(failures), "held_back") if failures else None


def has_settled(run: RunFolder) -> bool:
    """Whether those that wait for it have an answer to collect, or a reason to fail."""
    with suppress(SubagentError):
        return (state := Journal(run).refresh()).has_completed or bool(shortfall(state))
    return True


def _answer(journal: Journal, order: Order, handle: str) -> ev.Inherited | None:
    if not (run := journal.run.session.home.find(handle)):
        return _failure(order, ev.Inherited(handle, None, ""), "was removed")
    lands = load_settings(run).worktree and order.awaits_landing
    state = (other := Journal(run)).refresh()
    last = None if state.answer_offset is None else other.event_at(state.answer_offset)
    so_far = ev.Inherited(handle, state.name, last.text if isinstance(last, ev.TurnEnded) else "")
    if why := shortfall(state):  # The budget would end this run too, and a higher one has both go on.
        return _failure(order._replace(allow_failed=False) if state.is_over_budget else order, so_far, why)
    if not state.has_completed or state.answer_offset is None or (lands and not state.landing):
        return None
    if lands and state.is_left_out and handle in order.build_on:
        return _failure(order, so_far, f"was left out of {order.from_branch}")
    ended = last
    if state.landing:  # Its last answer may be only that to a fix.
        turns = past_turns(record.event for record in other.records())
        ended = next((turn.ended for turn in reversed(turns) if not turn.is_fix), ended)
    assert isinstance(ended, ev.TurnEnded)
    has_code = handle in order.lineage or (lands and order.from_branch and not state.is_left_out)
    return ev.Inherited(handle, state.name, ended.text, "" if has_code else _diff(run, order))


def _failure(order: Order, so_far: ev.Inherited, why: str) -> ev.Inherited:
    if not order.allow_failed:
        raise RunError(f"{labelled(so_far.handle, so_far.name)}, which {why}")
    return so_far._replace(failure=f"it {why}")


def _diff(run: RunFolder, order: Order) -> str:
    with suppress(FileNotFoundError):
        return cut_patch(read_file(run.patch).decode(errors="replace"), LONGEST_DIFFS // len(order.after))
    return ""


def questions_before(home: Home, handle: str, state: State) -> list[Question]:
    """The open questions that this run cannot finish without: its own, or those of the runs that it waits for."""
    found, due, seen = [], [(handle, state)], {handle}
    for handle, state in due:
        if state.is_active and state.open_question:
            found.append(Question(handle, state.name, state.open_question))
        for other in filter(None, (home.find(each) for each in state.order.awaits if each not in seen)):
            seen.add(other.handle)
            with suppress(SubagentError):
                due.append((other.handle, Journal(other).refresh()))
    return found


def asking(questions: Iterable[Question]) -> QuestionError:
    ordered = list(dict.fromkeys(questions))
    ways = (
        f'{named(each.handle, each.name)} has a question; answer with `subagent send {each.handle} "ANSWER"`'
        for each in ordered
    )
    return QuestionError("\n".join(ways), ordered)
