"""Every tool call passes here. One that needs approval is held until a grant, the reviewer or a person decides it."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ..core import events as ev
from ..core.calls import summarize_call
from ..core.permissions import scope_of
from ..store.journal import Journal
from ..store.settings import Settings
from .child import Child
from .loop import Loop

if TYPE_CHECKING:
    from .job import Job

_REVIEW_TIMEOUT = 15.0


class _Held:
    def __init__(self, child: Child, question: int, asked: ev.Asked) -> None:
        self.child, self.question, self.asked = child, question, asked
        self.review: Job | None = None
        self.asked_at: float | None = None


class Gate:
    """Calls are put to people one at a time. What it needs only for guards is imported only for them."""

    def __init__(self, loop: Loop, journal: Journal, settings: Settings, environment: Mapping[str, str]) -> None:
        self._loop, self._journal, self._settings, self._environment = loop, journal, settings, environment
        self._needs_approval = {tool.lower() for tool in (*settings.ask, *settings.config_ask)}
        self._held: list[_Held] = []

    def hear(self, child: Child, question: int, tool: str, arguments: dict[str, Any]) -> None:
        if reason := self._refusal(tool, arguments):
            child.tell("answer", question=question, allow=False, reason=f"Denied: {reason}")
        elif tool.lower() in self._needs_approval:
            from ..pi.tool_paths import path_of

            scope = scope_of(tool, arguments, os.path.realpath(path_of(arguments, self._settings.cwd)))
            self._held.append(_Held(child, question, ev.Asked(os.urandom(4).hex(), tool, arguments, scope)))
        else:
            child.tell("answer", question=question, allow=True)

    def step(self) -> None:
        while self._held and (decision := self._decision(self._held[0])):
            self._release(decision)

    def deny_all(self, reason: str) -> None:
        while self._held:
            self._release(self._decide(self._held[0], False, "worker", reason)._replace(allow=False))

    def _refusal(self, tool: str, arguments: dict[str, Any]) -> str | None:
        if not (self._settings.hide_ignored or self._settings.claims):
            return None
        from .guards import refusal

        return refusal(self._settings, tool, arguments)

    def _decision(self, held: _Held) -> ev.Decided | None:
        from ..store.grants import is_granted

        if (decision := self._journal.state.decision) and decision.id == held.asked.id:
            return decision
        if is_granted(self._journal.run.session, held.asked.scope):
            return self._decide(held, True, "grant")
        if held.asked_at is None:
            if (approved := self._review(held)) is None:
                return None
            if approved:
                return self._decide(held, True, "reviewer")
            held.asked_at = time.monotonic()
            self._journal.append(held.asked)
        if self._loop.passed(held.asked_at + self._settings.approval_timeout):
            return self._decide(held, False, "timeout", "nobody approved this call in time")
        return None

    def _review(self, held: _Held) -> bool | None:
        """Whether the reviewer approves, or None while it runs. It gets the call, and no prompt of anyone's."""
        run, settings = self._journal.run, self._settings
        if settings.reviewer and not held.review:
            from .job import Job

            call = {"tool": held.asked.tool, "input": held.asked.input, "cwd": settings.cwd, "handle": run.handle}
            line = json.dumps({**call, "session": settings.session}).encode() + b"\n"
            with suppress(OSError):  # It runs outside the project, whose files the child may have written.
                held.review = Job(
                    self._loop,
                    run,
                    settings.reviewer,
                    cwd="/",
                    environment=self._environment,
                    input=line,
                    with_stderr=False,
                )
        if not (job := held.review):
            return False
        patience = min(_REVIEW_TIMEOUT, settings.approval_timeout / 2)
        if job.status() is None and not self._loop.passed(job.started_at + patience):
            return None
        job.end()
        return job.status() == 0 and job.output.strip() == "allow"

    def _decide(self, held: _Held, allow: bool, by: str, reason: str | None = None) -> ev.Decided:
        """A person who got there first has the last word."""
        with self._journal.locked() as state:
            if state.decision and state.decision.id == held.asked.id:
                return state.decision
            decision = ev.Decided(held.asked.id, summarize_call(held.asked.tool, held.asked.input), allow, by, reason)
            self._journal.append(decision)
        return decision

    def _release(self, decision: ev.Decided) -> None:
        held = self._held.pop(0)
        if held.review:
            held.review.end()
        reason = f"Denied: {decision.reason or 'this call was not approved'}. Do not try it another way."
        held.child.tell("answer", question=held.question, allow=decision.allow, reason=reason)
