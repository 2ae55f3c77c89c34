"""Having a plan's runs landed as they end, and again if whoever lands them is killed."""

import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from ...core.errors import SubagentError
from ...core.settings import Settings
from ...store.journal import Journal
from ...store.locks import is_held
from ...store.paths import RunFolder, SessionFolder
from ...store.plans import StoredPlan, plans_of
from ..handoff import Handoff
from ..lander import start_lander

_TRIES = 3


class _Job(NamedTuple):
    plan: StoredPlan
    handoff: Handoff
    keeps_awake: bool
    failures: int = 0


class Landers:
    """Each plan has one at a time."""

    def __init__(self, session: SessionFolder) -> None:
        self._session = session
        self._news: dict[str, tuple[Handoff, bool]] = {}
        """By the key of each task that matters: whose environment to use, and whether to stay awake."""
        self._due: dict[str, _Job] = {}
        self._running: dict[str, tuple[subprocess.Popen[bytes], _Job]] = {}
        self._seen: dict[str, object] = {}

    @property
    def is_busy(self) -> bool:
        return bool(self._news or self._due or self._running)

    def note(self, run: RunFolder, settings: Settings, handoff: Handoff) -> None:
        """Something may have happened to this run. It matters if the run has ended, or waits for a landing."""
        if not settings.plan:
            return
        with suppress(SubagentError):  # One that is removed no longer holds others back.
            state = Journal(run).refresh()
            mark = (state.turns, state.has_ended, bool(state.open_question), bool(state.order.awaits))
            is_news, self._seen[run.handle] = mark != self._seen.get(run.handle), mark
            if not (is_news and any(mark[1:])):
                return
        if settings.key:
            self._news[settings.key.text] = handoff, settings.config.keep_awake

    def look(self) -> None:
        news, self._news = self._news, {}
        for plan in plans_of(self._session) if news else ():  # A large plan is slow to read, so not for each run.
            for key in news:
                if plan.goes_on_alone and key in plan.tasks:
                    self._due[plan.name] = _Job(plan, *news[key])
        for name, (process, job) in list(self._running.items()):
            if (status := process.poll()) is not None:
                del self._running[name]
                if status and job.failures < _TRIES:  # A kill is no failure of its own.
                    self._due.setdefault(name, job._replace(failures=job.failures + (status > 0)))
        for name in self._due.keys() - self._running.keys():
            # Wait here for another's lander. A second one that waited would be left over if this holder were killed.
            if is_held(self._due[name].plan.lock(self._session.home)):
                continue
            job = self._due.pop(name)
            with suppress(SubagentError):  # Its Python is gone. The report says what has not landed.
                process = start_lander(self._session, job.plan, job.handoff.environment, job.handoff.umask)
                self._running[name] = process, job

    def at_work(self) -> Iterator[Mapping[str, str]]:
        """The environment of each for which the machine is to stay awake."""
        yield from (handoff.environment for handoff, keeps_awake in self._news.values() if keeps_awake)
        for job in (*self._due.values(), *(job for _, job in self._running.values())):
            if job.keeps_awake and not is_held(job.plan.waiting_lock(self._session.home)):
                yield job.handoff.environment
