"""A provider's failure, as a pause or a move to another model. `core.routes` says which."""

import os
import time
from collections.abc import Sequence

from ...core import decisions, routes
from ...core import events as ev
from ...core.decisions import TurnSoFar
from ...core.entries import Reply
from ...core.failures import Cause, FailureError, Fault, Response, fault_of
from ...core.models import Usable, find_fallback, split_thinking
from ...core.routes import Hold
from ...core.settings import Settings
from ...store import locks
from ...store.journal import Journal
from ...store.pauses import changing_pauses, first_try_lock, read_pauses
from ...store.sockets import poke
from ...system.loop import Loop
from ..custody import keep_paused


class Routing:
    """Pauses go by the wall clock, which runs on while a laptop sleeps."""

    def __init__(self, loop: Loop, journal: Journal, settings: Settings) -> None:
        self._loop, self._journal, self._settings, self._session = loop, journal, settings, journal.run.session
        self._is_on = bool(settings.models.retry_for or settings.models.fallback_model)
        self._fallbacks: dict[str, str | None] | None = None if settings.models.fallback_model else {}
        """The fallback models, each with its thinking level. Only a running Pi knows which can be used."""
        self._first: tuple[str, int] | None = None
        self._unusable: str | None = None
        self._seen: Reply | None = None
        self._fault: Fault | None = None
        self.response = Response()

    def resolve(self, model: str | None, usable: Sequence[Usable]) -> str | None:
        """Find the fallbacks among these models. Returns a notice of those that are not."""
        own = self._journal.state.model.own or model or ""
        self._fallbacks, missing = {}, []
        for name, thinking in map(split_thinking, self._settings.models.fallback_model):
            if found := find_fallback(name, usable, own.partition("/")[0]):
                self._fallbacks.setdefault(found, thinking)
            else:
                missing.append(name)
        self._unusable = f"the fallback {', '.join(missing)} is unknown, or has no key or login" if missing else None
        return self._unusable

    def hear(self, reply: Reply | None) -> None:
        """Take the last reply into account. A stated reset time pauses the model at once, before Pi's own retries."""
        if reply is None or reply is self._seen:
            return
        self._seen, self._fault = reply, None
        if reply.end == "error":
            self._fault = fault_of(reply.error or "the model request failed", self.response, time.time())
            if self._fault.retry_at:
                self._pause(self._fault)
        elif self._is_on and (reply.calls or reply.end != "midway"):
            self._recover()

    def may_request(self) -> bool:
        self.response = Response()
        if not (self._is_on and (models := self.models())) or self._choose(models) == self._current():
            return True
        if self._fault and self._fault.retry_at:  # This would be Pi's own retry, so Pi will never give up.
            self._record(self._fault)
        return False

    def can_get_past(self, trouble: str) -> bool:
        """Whether the run can go on though its model has no key: on a fallback, or since this will pass."""
        return bool(self._fallbacks) or (self._is_on and fault_of(trouble, Response(), time.time()).passes)

    def rule_out(self, reason: str) -> None:
        """The current model cannot serve the open turn."""
        self._record(Fault("account", reason))

    def failed(self, error: str, trouble: str | None) -> Cause | None:
        """Pi has given up on a request. Returns the turn's cause, or None if the turn stays open.

        `trouble` is the error of a compaction, which may be all that stood in the way.
        """
        fault = self._fault or fault_of(error, self.response, time.time())
        if trouble and (other := fault_of(trouble, self.response, time.time())).kind != "request":
            fault = other
        return self.meet(fault._replace(message="; ".join(filter(None, [error, trouble]))))

    def meet(self, fault: Fault) -> Cause | None:
        """Returns the turn's cause, or None if the turn stays open."""
        if not self._is_on or fault.kind == "request":
            return fault.cause()
        if fault.passes:
            self._pause(fault)
        self._record(fault)
        return None

    def advance(self, work: TurnSoFar | None) -> bool:
        """The child must not be working. With `work` that needs a model, pause, go on or give up.

        True if Pi must be started anew, on another model.
        """
        if not (self._is_on and work):
            self._let_others_go()
            return False
        models, pauses = self.models(), read_pauses(self._session)
        choice = self._choose(models) if models else None
        self._loop.wake_at(keep_paused(self._journal, self._settings, choice, pauses))
        if isinstance(choice, str) and models:
            fallback = None if choice == models[0] else choice
            return bool(self._journal.decide(routes.go_on, fallback, (self._fallbacks or {}).get(choice)))
        if models and not isinstance(choice, str) and (choice is None or choice.is_over):
            self._give_up(work, choice)
        return False

    def _record(self, fault: Fault) -> None:
        self._fault = None
        warned = [ev.Warned(self._unusable)] if self._unusable else []
        self._journal.append(ev.Faulted(self._current() or "", *fault), *warned)

    def _give_up(self, work: TurnSoFar, held: Hold | None) -> None:
        turn = self._journal.state.turn
        if held:
            cause = held.pause.fault.cause(has_waited=True)
        else:
            assert turn and turn.fault_offset is not None
            last = self._journal.event_at(turn.fault_offset)
            assert isinstance(last, ev.Faulted)
            cause = Fault(last.kind, last.message, last.retry_at).cause()
        if not turn:
            raise FailureError(cause)
        self._journal.decide(decisions.give_up, work, cause)
        self._loop.wake_at(time.time() + 0.01)  # A follow-up may be waiting.

    def models(self) -> list[str] | None:
        return routes.known_models(self._journal.state, self._settings.models.name, self._fallbacks)

    def _current(self) -> str | None:
        state = self._journal.state
        return state.model.detour.model if state.model.detour else state.model.name

    def _choose(self, models: Sequence[str]) -> str | Hold | None:
        pauses, retry_for, being_tried = read_pauses(self._session), self._settings.models.retry_for, set[str]()
        while True:
            choice = routes.choose(self._journal.state, models, pauses, time.time(), retry_for, being_tried)
            if not (isinstance(choice, str) and choice in pauses):
                self._let_others_go()
                return choice
            if self._go_first(choice) or not retry_for:
                return choice
            being_tried.add(choice)

    def _go_first(self, model: str) -> bool:
        if not (self._first and self._first[0] == model):
            self._let_others_go()
            lock = locks.acquire(first_try_lock(self._session, model), timeout=0)
            self._first = None if lock is None else (model, lock)
        return bool(self._first)

    def _let_others_go(self) -> None:
        if self._first:
            os.close(self._first[1])
            self._first = None

    def _pause(self, fault: Fault) -> None:
        if model := self._current():
            with changing_pauses(self._session) as pauses:
                pauses[model] = routes.pause_after(fault, pauses.get(model), time.time())
        self._let_others_go()

    def _recover(self) -> None:
        if self._journal.state.pauses.since:
            self._journal.append(ev.Recovered())
        if self._first:
            with changing_pauses(self._session) as pauses:
                if (pause := pauses.get(self._first[0])) and pause.until <= time.time():
                    del pauses[self._first[0]]
            self._let_others_go()
            for run in self._session.runs():
                poke(run)
