from functools import reduce

from subagent_cli.core import events as ev
from subagent_cli.core.decisions import verdict
from subagent_cli.core.fold import apply
from subagent_cli.core.state import State


def test_only_a_decision_on_the_very_call_or_new_work_ends_its_being_unanswered():
    def after(state, *events):
        return reduce(apply, (ev.Record(event, 0.0, 0) for event in events), state)

    def edit(text, by):
        return verdict(ev.Asked("id", "edit", {"path": "f", "text": text}, ""), by == "terminal", by)

    state = after(State(), edit("a", "timeout"), edit("b", "terminal"))
    assert [each.call for each in state.approvals.unanswered] == ["edit: f"]
    assert after(state, ev.Accepted("m", "prompt", "", is_retry=True), ev.Taken("m", 1)).approvals.unanswered
    assert not after(state, ev.Accepted("m", "prompt", ""), ev.Taken("m", 1)).approvals.unanswered
    assert not after(state, edit("a", "terminal")).approvals.unanswered
