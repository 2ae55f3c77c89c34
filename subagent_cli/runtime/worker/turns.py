"""Holding the open turn to its limits, and closing it. What outcome it gets is for `core.decisions` to say."""

from ...core import decisions
from ...core.decisions import CutBy, TurnSoFar
from ...core.failures import FailureError, Fault
from ...core.limits import Limits, reached
from ...core.settings import Settings
from ...session.spending import Purse
from ...system import clock
from ...system.loop import Loop
from ..recorder import Recorder
from .activity import TurnClock
from .routing import Routing
from .verifier import Verifier


class Turns:
    def __init__(self, loop: Loop, recorder: Recorder, settings: Settings, activity: TurnClock, verifier: Verifier):
        self.routing, self.purse = Routing(loop, recorder.journal, settings), Purse(recorder.journal.run)
        self.recorder, self.activity, self.verifier = recorder, activity, verifier
        self._loop, self._journal, self._settings = loop, recorder.journal, settings
        self._routed: tuple[int, bool] | None = None

    def work(self) -> TurnSoFar:
        return self.recorder.work(self.activity.worked)

    def may_request(self) -> bool:
        """If a limit is reached, have the turn end."""
        limits, worked = self._settings.limits, self.activity.worked
        over_budget = self.purse.refusal()
        self._journal.decide(decisions.check_limits, limits, worked, over_budget)
        return not over_budget and decisions.may_request(self._journal.state, limits, worked)

    def reaches_last_word(self, loop: str | None) -> bool:
        """Have the turn end, for this loop or at its last step. True if the child may first say where it stands."""
        state, limits = self._journal.state, self._settings.limits
        if state.is_aborting or state.question:
            return False
        if loop:
            self._journal.decide(decisions.end_loop, loop)
        elif limits.max_steps:
            self._journal.decide(decisions.check_limits, limits, self.activity.worked)
        cause = self._journal.state.aborts_for
        return bool(cause and decisions.has_last_word(cause)) and self.may_spend()

    @property
    def is_out_of_time(self) -> bool:
        return bool((limit := self._settings.limits.max_time) and self.activity.worked >= limit)

    def stall(self, words: str) -> None:
        """The reply that was stalled has been aborted."""
        if self._journal.state.turn and (error := self.routing.meet(Fault("outage", words))):
            self._journal.decide(decisions.give_up, self.work(), error)

    def may_spend(self) -> bool:
        """On a request that is no step of the turn, such as a compaction."""
        is_spent = reached(self._settings.limits, self._journal.state.usage) or self.purse.refusal()
        return not is_spent and self.routing.may_request()

    def check_budget(self) -> None:
        """A run whose next turn has not begun fails, and so keeps its messages."""
        state = self._journal.state
        if state.has_slot and not (state.turn or state.is_aborting) and (refusal := self.purse.refusal()):
            raise FailureError(refusal)

    def route(self) -> bool:
        """The child must not be working. True if Pi must be started anew, on another model."""
        state, work = self._journal.state, self.work()
        self._routed = (state.turns, state.is_active)
        is_verifying = decisions.awaits_verifying(state, work) and not self.verifier.fix_due(work.reading)
        waits = state.order.awaits or state.open_question or state.is_aborting or is_verifying
        return self.routing.advance(work if state.is_active and not waits else None)

    @property
    def is_routed(self) -> bool:
        """False if work has come since `route` last looked. A turn keeps the model on which it begins."""
        return self._routed == (self._journal.state.turns, self._journal.state.is_active)

    def keep_time(self, *, child_works: bool) -> None:
        """Time is the only limit that ends a turn in the middle of a step."""
        is_verifying = self.verifier.running and not self.verifier.waits
        running = is_verifying or (child_works and not self._journal.state.needs_person)
        self.activity.clock(running=running)
        limit = self._settings.limits.max_time
        if running and limit and self._loop.passed(clock.now() + limit - self.activity.worked):
            self._journal.decide(decisions.check_limits, Limits(max_time=limit), self.activity.worked)

    def settle(self, cut_by: CutBy | None, trouble: str | None) -> None:
        self._journal.decide(decisions.settle, work := self.work(), cut_by, trouble)
        is_refused = self._journal.state.turn and work.reading.was_refused and not cut_by
        if is_refused and (error := self.routing.failed(work.reading.error or "", trouble)):
            self._journal.decide(decisions.give_up, work, error)

    def close_if_answered(self, *, may_verify: bool) -> None:
        """The child must not be working. Close the open turn if it has its answer, or go on verifying that."""
        if self._journal.state.turn:
            self._journal.decide(decisions.answer, self.work())
        if not decisions.awaits_verifying(self._journal.state, work := self.work()):
            self.verifier.cancel()
        elif may_verify and not self._journal.state.is_aborting:
            self.verifier.advance(work)
