"""Keeping held runs out of the line while their models are paused. The rest of routing is a worker's."""

import time
from collections.abc import Hashable, Sequence
from contextlib import suppress

from ..core import routes
from ..core.errors import SubagentError
from ..core.routes import Hold, Pause
from ..store.journal import Journal
from ..store.locks import is_held
from ..store.paths import RunFolder, SessionFolder
from ..store.pauses import read_pauses, trial_lock
from .held import Held


class Pausing:
    """When a pause ends, one run goes ahead as a scout, and the others wait for what it finds."""

    def __init__(self, session: SessionFolder) -> None:
        self._session = session
        self._models: dict[Hashable, Sequence[str]] = {}
        self._pauses: dict[str, Pause] = {}
        self._scouts: dict[str, RunFolder] = {}
        self._on_trial: set[str] = set()
        self._seen: object = None

    def learn(self, held: Held) -> bool:
        """Only a Pi knows what a bare name stands for. Runs that were asked for alike need not each start one.

        True if that is news for a pause.
        """
        kind, models = _kind(held), held.offer.models
        if is_news := bool(models and self._models.get(kind) != models and not held.journal.state.chosen_model):
            self._models[kind] = models or ()
        return is_news and bool(read_pauses(self._session))

    def has_changed(self) -> bool:
        self._pauses = read_pauses(self._session)
        ended = {model for model, pause in self._pauses.items() if pause.until <= time.time()}
        self._scouts = {model: run for model, run in self._scouts.items() if model in ended and _is_under_way(run)}
        self._on_trial = {model for model in ended if is_held(trial_lock(self._session, model))}
        before, self._seen = self._seen, (self._pauses, ended, self._on_trial, dict(self._scouts))
        return before != self._seen

    def advance(self, held: Held) -> float:
        """Pause the run, or let it go on. Returns when to ask again."""
        state, settings = held.journal.state, held.settings
        if not (state.pause or (self._pauses and settings.retry_for)) or state.awaits or state.open_question:
            return float("inf")
        now, until = time.time(), float("inf")
        if models := self._models_of(held):
            others = self._on_trial | {model for model, run in self._scouts.items() if run != held.run}
            choice = routes.choose(state, models, self._pauses, now, settings.retry_for, others)
            if isinstance(choice, Hold) and not choice.is_over:
                if routes.hold(state, choice):
                    held.journal.decide(routes.hold, choice)
                given_up = (held.journal.state.paused_since or now) + (settings.retry_for or 0)
                return min(at for at in (choice.pause.until, given_up, until) if at > now)
            if isinstance(choice, str) and choice in self._pauses and state.is_active:
                self._scouts.setdefault(choice, held.run)
        elif routes.stands(state, self._pauses) and state.pause and state.pause.until > now:
            return state.pause.until
        if state.pause:
            held.journal.decide(routes.unpause)
        return until

    def _models_of(self, held: Held) -> Sequence[str] | None:
        state, settings = held.journal.state, held.settings
        own = routes.known_models(state, settings.model_name, None if settings.fallback_model else ())
        return held.offer.models or own or (None if state.model else self._models.get(_kind(held)))


def _kind(held: Held) -> Hashable:
    """What decides which models a run gets."""
    settings = held.settings
    lists = (settings.fallback_model, settings.extensions, settings.exclude_extensions)
    environment = hash(frozenset(held.offer.handoff.environment.items()))
    where = (environment, settings.trusted_as or settings.cwd, settings.no_extensions)
    return where, settings.role, settings.model_name, *map(tuple, lists)


def _is_under_way(run: RunFolder) -> bool:
    with suppress(SubagentError):
        state, has_worker = Journal(run).snapshot()
        return has_worker and state.is_active and not (state.pause or state.open_question)
    return False
