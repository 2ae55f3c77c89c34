"""A tool call that needs approval is held here until a grant, the reviewer or a person decides it."""

import json
import os
from collections.abc import Callable
from contextlib import suppress

from ...core import decisions
from ...core import events as ev
from ...core.entries import Call
from ...core.permissions import scope_of
from ...core.settings import Settings
from ...store.grants import is_granted
from ...store.journal import Journal
from ...system import clock
from ...system.loop import Loop
from .job import Job
from .surroundings import Surroundings

_REVIEW_TIMEOUT = 15.0


class _HeldCall:
    def __init__(self, asked: ev.Asked, decide: Callable[[str | None], None]) -> None:
        self.asked, self.decide = asked, decide
        self.review: Job | None = None
        self.asked_at: float | None = None


class Approver:
    """Calls are put to people one at a time."""

    def __init__(self, loop: Loop, journal: Journal, settings: Settings, surroundings: Surroundings) -> None:
        self._loop, self._journal, self._settings, self._surroundings = loop, journal, settings, surroundings
        self._needs_approval = {tool.lower() for tool in settings.all_asked}
        self._held: list[_HeldCall] = []

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def ask(self, call: Call, path: str | None, decide: Callable[[str | None], None]) -> None:
        """`decide` gets None, or the reason for a refusal."""
        if call.tool.lower() in self._needs_approval:
            scope = scope_of(*call, path and os.path.realpath(path))
            self._held.append(_HeldCall(ev.Asked(os.urandom(4).hex(), *call, scope), decide))
        else:
            decide(None)

    def step(self) -> None:
        while self._held and (decision := self._decision(self._held[0])):
            self._release(decision)

    def deny_all(self, reason: str) -> None:
        while self._held:
            self._release(self._decide(self._held[0], False, "worker", reason)._replace(allow=False))

    def _decision(self, held: _HeldCall) -> ev.Decided | None:
        if (decision := self._journal.state.approvals.decision) and decision.id == held.asked.id:
            return decision
        if is_granted(self._journal.run.session, self._settings, held.asked.scope):
            return self._decide(held, True, "grant")
        if held.asked_at is None:
            if (approved := self._review(held)) is None:
                return None
            if approved:
                return self._decide(held, True, "reviewer")
            held.asked_at = clock.now()
            self._journal.append(held.asked)
        if self._loop.passed(held.asked_at + self._settings.config.approval_timeout):
            return self._decide(held, False, "timeout", "nobody approved this call in time")
        return None

    def _review(self, held: _HeldCall) -> bool | None:
        """Whether the reviewer approves, or None while it runs. It gets the call, and no prompt of anyone's."""
        run, settings = self._journal.run, self._settings
        if settings.config.reviewer and not held.review:
            call = {"tool": held.asked.tool, "input": held.asked.input, "cwd": settings.cwd, "handle": run.handle}
            line = json.dumps({**call, "session": settings.session}).encode() + b"\n"
            reviewer = self._surroundings.approver(settings.config.reviewer)
            with suppress(OSError):
                held.review = Job(self._loop, run, reviewer, input=line, with_stderr=False)
        if not (job := held.review):
            return False
        patience = min(_REVIEW_TIMEOUT, settings.config.approval_timeout / 2)
        if job.status() is None and not self._loop.passed(job.started_at + patience):
            return None
        job.end()
        return job.status() == 0 and job.output.strip() == "allow"

    def _decide(self, held: _HeldCall, allow: bool, by: str, reason: str | None = None) -> ev.Decided:
        """A person who got there first has the last word."""
        with self._journal.locked() as state:
            if state.approvals.decision and state.approvals.decision.id == held.asked.id:
                return state.approvals.decision
            decision = decisions.verdict(held.asked, allow, by, reason)
            self._journal.append(decision)
        return decision

    def _release(self, decision: ev.Decided) -> None:
        held = self._held.pop(0)
        if held.review:
            held.review.end()
        reason = f"Denied: {decision.reason or 'this call was not approved'}. Do not try it another way."
        held.decide(None if decision.allow else reason)
