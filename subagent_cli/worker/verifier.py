"""The verify-and-fix loop: the goal, then the schema, then the check. What fails goes back to the child.

Only a rejection is journalled, so after a crash whatever was running is simply run again.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Generator
from typing import NamedTuple

from ..core import events as ev
from ..core.answers import json_in
from ..core.calls import one_line
from ..core.errors import RunError
from ..pi.command import GOAL_TOOL, environment
from ..pi.recorder import Recorder
from ..pi.transcript import Reading
from ..store.handoff import Handoff
from ..store.settings import Settings
from .activity import Activity
from .loop import Loop

_OUTPUT_SHOWN = 4000


class _Failure(NamedTuple):
    """Without `advice`, another try would not help."""

    cause: str
    advice: str | None


class Verifier:
    def __init__(
        self, loop: Loop, recorder: Recorder, activity: Activity, settings: Settings, handoff: Handoff
    ) -> None:
        self._loop, self._recorder, self._journal, self._activity = loop, recorder, recorder.journal, activity
        self._settings, self._handoff = settings, handoff
        self._trial: Generator[None, None, _Failure | None] | None = None

    @property
    def running(self) -> bool:
        return self._trial is not None

    def cancel(self) -> None:
        if self._trial:
            self._trial.close()
            self._trial = None

    def fix_due(self, reading: Reading) -> str | None:
        """What to tell a child whose present answer has been rejected."""
        turn = self._journal.state.turn
        if not turn or turn.rejection_offset is None:
            return None
        rejection = self._journal.event_at(turn.rejection_offset)
        assert isinstance(rejection, ev.Rejected)
        return rejection.text if rejection.replies == len(reading.replies) else None

    def advance(self, reading: Reading) -> None:
        """Verify this answer as far as can be done without waiting. At the end, close the turn or reject the answer."""
        if self.fix_due(reading):
            return
        self._trial = self._trial or self._try(reading)
        try:
            next(self._trial)
        except StopIteration as end:
            self._trial = None
            self._conclude(reading, self._goal_failure() or end.value)

    def _conclude(self, reading: Reading, failure: _Failure | None) -> None:
        turn, worked = self._journal.state.turn, self._activity.worked
        assert turn
        if not failure:
            text = json_in(reading.replies[-1]) if self._settings.schema else reading.text
            self._recorder.close_turn("completed", text, None, worked=worked, is_json=bool(self._settings.schema))
        elif failure.advice and turn.fixes < self._settings.max_fixes:
            self._journal.append(
                ev.Rejected(len(reading.replies), f"Not done yet: {failure.cause}\n\n{failure.advice}")
            )
        else:
            self._recorder.close_turn("check_failed", reading.text, failure.cause, worked=worked)

    def _try(self, reading: Reading) -> Generator[None, None, _Failure | None]:
        """It yields while a command runs."""
        if failure := self._goal_failure():
            return failure
        if schema := self._settings.schema:
            advice = "Reply again with nothing but JSON that fits the schema."
            try:
                answer = json_in(reading.replies[-1])
            except ValueError as error:
                return _Failure(f"the answer is not JSON: {error}", advice)
            command = [sys.executable, "-E", "-P", "-m", f"{__package__}.conform"]
            status, output = yield from self._run("checking the schema", command, json.dumps([schema, answer]).encode())
            if status:
                return _Failure(f"the answer does not fit the schema:\n{output}", advice)
        if check := self._settings.check:
            status, output = yield from self._run(one_line(f"check: {check}"), ["/bin/sh", "-c", check])
            if status:
                how = f"exit status {status}" if status > 0 else f"signal {-status}"
                cause = f"the check `{check}` failed with {how}" + (f":\n{output}" if output else "")
                return _Failure(cause, "Fix the cause, not the check. Then give your final answer again.")
        return None

    def _goal_failure(self) -> _Failure | None:
        goal = self._journal.state.goal
        if not goal or goal.status == "done":
            return None
        if goal.status == "given_up":
            return _Failure(f"the goal was given up: {goal.note}", None)
        advice = f"Work on until it is met, and say so with `{GOAL_TOOL}`; or say there why it cannot be."
        return _Failure(f"the goal is still open: {goal.text}", advice)

    def _run(self, activity: str, command: list[str], input: bytes = b"") -> Generator[None, None, tuple[int, str]]:
        from .job import Job

        run, settings = self._journal.run, self._settings
        variables = environment(run, settings, self._handoff.environment)
        try:
            job = Job(
                self._loop,
                run,
                command,
                cwd=settings.cwd,
                environment=variables,
                umask=self._handoff.umask,
                input=input,
            )
        except OSError as error:
            raise RunError(f"cannot check its answer in {settings.cwd}: {error.strerror}") from error
        try:
            self._activity.note(activity)
            while (status := job.status()) is None:
                yield
                self._activity.note(activity)
        finally:
            job.end()
        return status, job.output[-_OUTPUT_SHOWN:].strip()
