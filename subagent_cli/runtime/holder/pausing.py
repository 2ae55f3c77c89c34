"""Keeping held runs out of the line while their models are paused. The rest of routing is a worker's."""

import time
from collections.abc import Hashable, Sequence
from contextlib import suppress

from ...core import routes
from ...core.errors import SubagentError
from ...core.routes import Pause
from ...store.journal import Journal
from ...store.locks import is_held
from ...store.paths import RunFolder, SessionFolder
from ...store.pauses import first_try_lock, read_pauses
from ..custody import keep_paused
from .held import Held


class Pausing:
    """When a pause ends, one run goes ahead as a scout, and the others wait for what it finds."""

    def __init__(self, session: SessionFolder) -> None:
        self._session = session
        self._models: dict[Hashable, Sequence[str]] = {}
        self._pauses: dict[str, Pause] = {}
        self._scouts: dict[str, RunFolder] = {}
        self._being_tried: set[str] = set()
        self._seen: object = None

    def learn(self, held: Held) -> bool:
        """Only a Pi knows what a bare name stands for. Runs that were asked for alike need not each start one.

        True if that is news for a pause.
        """
        kind, models = _kind(held), held.offer.models
        if is_news := bool(models and self._models.get(kind) != models and not held.journal.state.model.chosen):
            self._models[kind] = models or ()
        return is_news and bool(read_pauses(self._session))

    def has_changed(self) -> bool:
        self._pauses = read_pauses(self._session)
        ended = {model for model, pause in self._pauses.items() if pause.until <= time.time()}
        self._scouts = {model: run for model, run in self._scouts.items() if model in ended and _is_under_way(run)}
        self._being_tried = {model for model in ended if is_held(first_try_lock(self._session, model))}
        before, self._seen = self._seen, (self._pauses, ended, self._being_tried, dict(self._scouts))
        return before != self._seen

    def advance(self, held: Held) -> float:
        """Pause the run, or let it go on. Returns when to ask again."""
        state, settings = held.journal.state, held.settings
        may_pause = state.pauses.current or (self._pauses and settings.models.retry_for)
        if not may_pause or state.order.awaits or state.open_question:
            return float("inf")
        choice = None
        if models := self._models_of(held):
            others = self._being_tried | {model for model, run in self._scouts.items() if run != held.run}
            choice = routes.choose(state, models, self._pauses, time.time(), settings.models.retry_for, others)
        if isinstance(choice, str) and choice in self._pauses and state.is_active:
            self._scouts.setdefault(choice, held.run)
        return keep_paused(held.journal, settings, choice, self._pauses)

    def _models_of(self, held: Held) -> Sequence[str] | None:
        state, settings = held.journal.state, held.settings
        own = routes.known_models(state, settings.models.name, None if settings.models.fallback_model else ())
        return held.offer.models or own or (None if state.model.name else self._models.get(_kind(held)))


def _kind(held: Held) -> Hashable:
    """What decides which models a run gets."""
    settings = held.settings
    lists = (settings.models.fallback_model, settings.resources.extensions, settings.resources.exclude_extensions)
    environment = hash(frozenset(held.offer.handoff.environment.items()))
    where = (environment, settings.trusted_as or settings.cwd, settings.resources.no_extensions)
    return where, settings.role, settings.models.name, *map(tuple, lists)


def _is_under_way(run: RunFolder) -> bool:
    with suppress(SubagentError):
        state, has_worker = Journal(run).snapshot()
        return has_worker and state.is_active and not (state.pauses.current or state.open_question)
    return False
