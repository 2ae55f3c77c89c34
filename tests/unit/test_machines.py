"""The real decisions, fold and admission, as state machines that are judged by what they promise."""

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from subagent_cli.core import decisions, entries, routes
from subagent_cli.core import events as ev
from subagent_cli.core.admission import Place, to_admit
from subagent_cli.core.decisions import Passed, Refused, TurnSoFar
from subagent_cli.core.errors import InputError
from subagent_cli.core.failures import Cause, Fault
from subagent_cli.core.fold import apply
from subagent_cli.core.limits import Limits
from subagent_cli.core.state import State, message_kind, needs_resume, phase
from subagent_cli.core.usage import Tally
from subagent_cli.store import codec

MAX_FIXES = 1


class Lifecycle(RuleBasedStateMachine):
    """The test plays the user and the child. Every event that ends, stops or reopens anything is a real decision's."""

    def __init__(self):
        super().__init__()
        self.state, self.offset, self.conversation = State(), 0, []
        self.fates, self.last_accepted = {}, -1
        self.was_sent = self.passed = False
        self.rejections = 0

    @initialize(has_checks=st.booleans(), max_steps=st.sampled_from([None, 2]))
    def spawn(self, has_checks, max_steps):
        self.has_checks, self.limits = has_checks, Limits(max_steps=max_steps)
        self.send(follow_up=False)

    def append(self, *events):
        for event in events:
            self.judge(event)
            self.offset += 1
            stored = codec.decode_record(codec.encode_event(event, float(self.offset)), self.offset)
            self.state = apply(self.state, stored)

    def judge(self, event):
        match event:
            case ev.Accepted():
                self.fates[event.id], self.last_accepted = "waiting", self.offset + 1
            case ev.Taken() | ev.Cancelled():
                for id in [event.id] if isinstance(event, ev.Taken) else event.ids:
                    assert self.fates[id] == "waiting", "a message has one fate"
                    self.fates[id] = "gone"
                self.was_sent |= isinstance(event, ev.Taken)
            case ev.Rejected():
                self.rejections += 1
                assert self.rejections <= MAX_FIXES
            case ev.TurnEnded():
                assert event.turn == self.state.turns + 1
                assert (event.outcome == "completed") == (event.cause is None)
                if event.outcome == "completed":
                    last = next(each for each in reversed(self.conversation) if each[:2] != ("", "final"))
                    assert isinstance(last, entries.Reply) and last.end == "final" and event.text.endswith(last.text)
                    assert self.passed or not (self.was_sent and self.has_checks), "it was not verified"
                    assert not (self.was_sent and self.state.goal and self.state.goal.status != "done")
                    assert self.state.standing.stopped or not self.state.deliverable, "it passed over a steer"
                self.was_sent, self.rejections = False, 0

    def decide(self, rule, *facts, **more):
        self.append(*rule(self.state, *facts, **more))

    def hear(self, entry):
        self.conversation.append(entry)
        self.passed = False
        self.decide(decisions.record, [(len(self.conversation), entry)])

    @property
    def work(self):
        turn = self.state.turn
        return TurnSoFar(entries.read_turn(self.conversation[turn.first_line :] if turn else []), 0.0, self.has_checks)

    @precondition(lambda self: not needs_resume(self.state, "", has_worker=True))
    @rule(follow_up=st.booleans())
    def send(self, follow_up):
        self.append(ev.Accepted(f"m{self.offset}", message_kind(self.state, follow_up=follow_up), "text"))

    @precondition(lambda self: self.state.deliverable and not self.state.must_leave)
    @rule()
    def deliver(self):
        message = self.state.deliverable[0]
        assert not (message.kind == "follow_up" and self.state.turn)
        self.append(ev.Admitted())
        self.hear(entries.Delivered(message.id, "text"))

    @rule()
    def type(self):
        self.hear(entries.Typed("text"))

    @precondition(lambda self: self.state.turn)
    @rule(end=st.sampled_from(["final", "final", "cut", "midway", "paused", "error"]), silent=st.booleans())
    def reply(self, end, silent):
        self.decide(decisions.check_limits, self.limits, 0.0)
        if decisions.may_request(self.state, self.limits, 0.0):
            assert self.state.turn.steps < (self.limits.max_steps or float("inf"))
            self.hear(entries.Reply("" if silent else f"reply {self.offset}.", end, usage=Tally(output=1)))

    @rule(cut_by=st.sampled_from([None, None, "person", "compaction", "extension", "worker"]))
    def settle(self, cut_by):
        self.decide(decisions.settle, self.work, cut_by)
        if self.work.reading.was_refused and not cut_by:
            self.decide(decisions.give_up, self.work, Cause("refused"))
        waits = self.state.deliverable or self.state.question or decisions.awaits_verifying(self.state, self.work)
        if self.state.turn and not waits:
            assert self.work.reading.reminder or cut_by in ("compaction", "worker"), "it would hang"
            self.hear(entries.Delivered(None, "go on"))

    @rule()
    def ask(self):
        if not decisions.question_refusal(self.state, "Which?"):
            self.hear(entries.Reply("", "midway", [entries.Call("ask", {})], usage=Tally(output=1)))
            self.append(ev.Questioned("Which?"))
            assert phase(self.state, has_worker=True) in ("blocked", "failed") and not self.state.has_slot

    @rule(fallback=st.sampled_from([None, "other"]), held=st.booleans())
    def route(self, fallback, held):
        if held:
            self.decide(routes.pause, routes.Hold("own", routes.Pause(9.0, Fault("limit", "429")), False), {}, 0.0)
        else:
            self.decide(routes.go_on, fallback)

    @invariant()
    def only_work_that_goes_on_is_paused_or_asking(self):
        assert not self.state.pauses.current or self.state.is_active
        assert not self.state.question or self.state.turn

    @rule()
    def recover(self):
        self.decide(decisions.answer, self.work)

    @precondition(lambda self: self.state.turn and self.work.reading.outcome == "completed")
    @rule(finding=st.sampled_from([Passed(), Refused("wrong", "fix it"), Refused("hopeless", None)]))
    def finish_verifying(self, finding):
        self.passed = isinstance(finding, Passed)
        self.decide(decisions.judge, self.work, finding, MAX_FIXES)
        self.passed = False

    @rule()
    def abort(self):
        self.decide(decisions.abort, "someone")
        assert not self.state.deliverable

    @rule(cancel=st.sampled_from([None, "its program raised"]))
    def stop(self, cancel):
        self.decide(decisions.stop, "someone", cancel=cancel)
        assert phase(self.state, has_worker=True) == "stopped"
        assert decisions.stop(self.state, "someone") == []

    @rule(failure=st.sampled_from([None, Cause("Pi died")]))
    def the_worker_leaves(self, failure):
        ordered = self.state.ending or (self.state.standing.stopped and not self.state.question)
        self.decide(decisions.leave, self.work, failure)
        assert not (ordered and (self.state.turn or self.state.ending))
        assert not failure or phase(self.state, has_worker=False) in ("failed", "stopped")

    @rule(raised=st.booleans(), again=st.booleans())
    def resume(self, raised, again):
        limits = self.limits._replace(max_steps=self.limits.max_steps and self.limits.max_steps + raised)
        try:
            retry = decisions.tries_again(self.state, "", self.limits, limits, whatever_fell_short=again)
        except InputError:
            assert self.state.last.outcome == "over_limit" and not raised
            return
        assert not retry or raised or self.state.last.outcome not in ("over_limit", "completed")
        self.limits = limits
        self.decide(decisions.conclude, self.work)
        self.decide(decisions.resume, f"m{self.offset}", retry=retry, remodelled=False)
        assert not needs_resume(self.state, "", has_worker=True)

    @rule(
        event=st.sampled_from(
            [
                ev.PiEnded(),
                ev.WorkerStarted("s"),
                ev.GoalSet("g"),
                ev.GoalClosed("done", ""),
                ev.Asked("a", "t", {}, ""),
            ]
        )
    )
    def something_else(self, event):
        self.append(event)

    @rule()
    def take_over(self):
        self.decide(decisions.drop_request)
        assert not self.state.approvals.request

    @invariant()
    def no_message_is_lost_or_reordered(self):
        assert [each.id for each in self.state.pending] == [id for id, fate in self.fates.items() if fate == "waiting"]

    @invariant()
    def an_idle_run_has_no_work_and_no_stale_answer(self):
        if phase(self.state, has_worker=True) == "idle":
            assert "waiting" not in self.fates.values()
            assert self.state.setbacks or self.state.answer_offset > self.last_accepted

    @invariant()
    def the_cache_holds_the_whole_state(self):
        assert self.state.usage.output == sum(isinstance(each, entries.Reply) for each in self.conversation)
        assert codec.decode_cache(codec.encode_cache(cached := codec.Cached(self.state, self.offset, 0, 0))) == cached


def test_only_deaths_in_a_row_with_work_open_fail_a_run():
    busy = apply(State(), ev.Record(ev.Accepted("m", "prompt", "text"), 0.0, 0))
    assert decisions.death(busy, 2, progressed=False, last_words="why") == (3, "Pi died 3 times in a row: why")
    assert decisions.death(busy, 2, progressed=True, last_words="why") == (1, None)
    assert decisions.death(State(), 2, progressed=False, last_words="why") == (2, None)


def test_events_are_distinct_values():
    assert ev.Stopped("x") == ev.Stopped("x") != ev.Failed("x")
    assert not (ev.Resumed() == ev.PiEnded() or ("x",) == ev.Failed("x"))  # noqa: SIM300
    assert len({ev.Resumed(), ev.Resumed(), ev.Admitted()}) == 2
    assert ev.Resumed()


def test_an_event_has_each_of_its_fields_once_and_no_other():
    assert vars(ev.LeftOut("pr", reason="why")) == {"branch": "pr", "reason": "why", "by_broken_hook": False}
    for values, named in [(["pr"], {}), ("abcd", {}), ("ab", {"branch": "pr"}), ("ab", {"other": 1})]:
        with pytest.raises(TypeError):
            ev.LeftOut(*values, **named)
    with pytest.raises(AttributeError):
        ev.Resumed().other = 1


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


TestLifecycle, TestAdmission = Lifecycle.TestCase, Admission.TestCase
TestLifecycle.settings, TestAdmission.settings = settings(max_examples=400), settings(max_examples=100)
