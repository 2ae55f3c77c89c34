"""The fold and admission, as state machines against plain models of what they promise."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from subagent_cli.core import events as ev
from subagent_cli.core.admission import Place, to_admit
from subagent_cli.core.state import State, apply, message_kind, phase
from subagent_cli.core.usage import Tally
from subagent_cli.store import codec


class Fold(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.state, self.offset, self.replies = State(), 0, 0
        self.fates, self.last_accepted = {}, -1

    def record(self, event):
        self.offset += 1
        self.state = apply(self.state, codec.decode_record(codec.encode_event(event, float(self.offset)), self.offset))

    @precondition(lambda self: not self.state.stopped)
    @rule(follow_up=st.booleans())
    def send(self, follow_up):
        self.fates[id := f"m{self.offset}"] = "waiting"
        self.record(ev.Accepted(id, message_kind(self.state, follow_up=follow_up), "text"))
        self.last_accepted = self.offset

    @precondition(lambda self: self.state.unfinished)
    @rule()
    def admit(self):
        self.record(ev.Admitted())

    @precondition(lambda self: self.state.deliverable and self.state.admitted)
    @rule()
    def deliver(self):
        message = self.state.deliverable[0]
        assert self.fates[message.id] == "waiting"
        assert not (message.kind == "follow_up" and self.state.turn)
        self.fates[message.id] = "taken"
        self.record(ev.Taken(message.id, self.offset))

    @rule()
    def type(self):
        self.record(ev.Typed(self.offset))

    @precondition(lambda self: self.state.turn)
    @rule()
    def reply(self):
        self.replies += 1
        self.record(ev.Replied(Tally(output=1), self.offset))

    @precondition(lambda self: self.state.turn and not self.state.deliverable)
    @rule(outcome=st.sampled_from(["completed", "error"]))
    def end_turn(self, outcome):
        self.record(ev.TurnEnded(self.state.turns + 1, outcome, "", None, 0.0, self.state.turn.usage))
        assert not self.state.admitted
        assert outcome == "completed" or self.state.setbacks

    @precondition(lambda self: self.state.unfinished)
    @rule()
    def abort(self):
        self.record(ev.Aborting("aborted", "why"))
        assert not self.state.deliverable

    @precondition(lambda self: self.state.ending and self.state.ending.cancel)
    @rule()
    def cancel(self):
        if ids := [id for id in self.state.ending.cancel if self.fates[id] == "waiting"]:
            self.fates |= dict.fromkeys(ids, "cancelled")
            self.record(ev.Cancelled(ids, "why"))
            assert self.state.setbacks

    @rule(
        event=st.sampled_from(
            [
                ev.Stopped(),
                ev.Resumed(),
                ev.Failed("x"),
                ev.PiEnded(),
                ev.WorkerStarted("s"),
                ev.GoalSet("g"),
                ev.Asked("a", "bash", {}, "s"),
                ev.Decided("a", "bash", True, "x"),
            ]
        )
    )
    def something_else(self, event):
        self.record(event)

    @invariant()
    def no_message_is_lost_or_reordered(self):
        assert [each.id for each in self.state.pending] == [id for id, fate in self.fates.items() if fate == "waiting"]

    @invariant()
    def an_idle_run_has_no_work_and_no_stale_answer(self):
        if phase(self.state, has_worker=True) == "idle":
            assert "waiting" not in self.fates.values()
            assert self.state.setbacks or not self.fates or self.state.answer_offset > self.last_accepted

    @invariant()
    def the_cache_holds_the_whole_state(self):
        assert self.state.usage.output == self.replies
        assert codec.decode_state(codec.encode_state(self.state, self.offset)) == (self.state, self.offset)


class Admission(RuleBasedStateMachine):
    LIMIT = 2

    def __init__(self):
        super().__init__()
        self.line, self.clock = {}, 0

    def holders(self):
        return [place for place in self.line.values() if place.holding]

    def settle(self):
        admitted = to_admit(list(reversed(self.line.values())))
        self.line |= {place.handle: place._replace(holding=True) for place in admitted}
        for place in admitted:
            passed = [each for each in self.line.values() if not each.holding and each.since < place.since]
            assert not passed or self.line[place.parent].holding

    @rule(data=st.data())
    def arrive(self, data):
        self.clock += 1
        parent = data.draw(st.sampled_from([None, *(place.handle for place in self.holders())]))
        self.line[str(self.clock)] = Place(str(self.clock), 0, self.clock, self.LIMIT, parent)
        self.settle()

    @precondition(lambda self: self.line)
    @rule(data=st.data())
    def leave_or_die(self, data):
        del self.line[data.draw(st.sampled_from(list(self.line)))]
        self.settle()

    @invariant()
    def no_slot_is_wasted_and_no_parent_waits_in_vain(self):
        working = {place.handle for place in self.holders()} - {place.parent for place in self.holders()}
        waiting = [place for place in self.line.values() if not place.holding]
        assert not waiting or len(working) >= self.LIMIT
        assert not any(place.parent in working for place in waiting)

    @invariant()
    def the_limit_holds(self):
        assert sum(place.parent is None for place in self.holders()) <= self.LIMIT


TestFold, TestAdmission = Fold.TestCase, Admission.TestCase
TestFold.settings = TestAdmission.settings = settings(max_examples=100)
