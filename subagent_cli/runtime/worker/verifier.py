"""The verify-and-fix loop: the goal, the worktree, the schema, then the check. What fails goes back to the child.

Only a rejection is journalled, so after a crash whatever was running is simply run again.
"""

import json
import os
import signal
import sys
from collections.abc import Generator
from contextlib import nullcontext

from ...core import decisions
from ...core import events as ev
from ...core.answers import json_in
from ...core.calls import failure_of, one_line
from ...core.decisions import Passed, Refused, TurnSoFar
from ...core.entries import Reading
from ...core.errors import RunError
from ...core.settings import Settings
from ...store.files import read_file, replace_file, storing
from ...store.journal import Journal
from ...system.loop import Loop
from ...system.programs import Program
from .activity import TurnClock
from .job import Job
from .surroundings import Surroundings

_OUTPUT_SHOWN = 4000
_VALIDATOR = read_file(os.path.join(os.path.dirname(__file__), "../../system/validator.py")).decode()
_DOES_NOT_FIT = 3


class Verifier:
    def __init__(
        self, loop: Loop, journal: Journal, activity: TurnClock, settings: Settings, surroundings: Surroundings
    ) -> None:
        self._loop, self._journal, self._activity = loop, journal, activity
        self._settings, self._surroundings = settings, surroundings
        self._verifying: Generator[None, None, Passed | Refused] | None = None

    @property
    def running(self) -> bool:
        return self._verifying is not None

    def cancel(self) -> None:
        if self._verifying:
            self._verifying.close()
            self._verifying = None

    def fix_due(self, reading: Reading) -> str | None:
        """What to tell a child whose present answer has been rejected."""
        turn = self._journal.state.turn
        if not turn or turn.rejection_offset is None:
            return None
        rejection = self._journal.event_at(turn.rejection_offset)
        assert isinstance(rejection, ev.Rejected)
        return rejection.text if rejection.replies == len(reading.replies) else None

    def advance(self, work: TurnSoFar) -> None:
        """Verify this answer as far as can be done without waiting. At the end, close the turn or reject the answer."""
        if self.fix_due(work.reading):
            return
        self._verifying = self._verifying or self._verify(work.reading)
        try:
            next(self._verifying)
        except StopIteration as end:
            self._verifying = None
            if self._surroundings.worktree:
                self._surroundings.worktree.before_judging()
            self._journal.decide(decisions.judge, work, end.value, self._settings.verification.max_fixes)

    def _verify(self, reading: Reading) -> Generator[None, None, Passed | Refused]:
        """It yields while a command runs."""
        answer = None
        if failure := decisions.goal_failure(self._journal.state):
            return failure
        if (worktree := self._surroundings.worktree) and (failure := worktree.review()):
            return failure
        if schema := self._settings.verification.schema:
            advice = "Reply again with nothing but JSON that fits the schema."
            try:
                answer = json_in(reading.replies[-1])
            except ValueError as error:
                return Refused(f"the answer is not JSON: {error}", advice)
            program = self._surroundings.program([sys.executable, "-E", "-P", "-c", _VALIDATOR])
            status, output = yield from self._run("checking the schema", program, json.dumps([schema, answer]).encode())
            if status == _DOES_NOT_FIT:
                return Refused(f"the answer does not fit the schema:\n{output}", advice)
            if status:  # The turn stays open, and `resume` checks the same answer again.
                words = one_line(output.rpartition("\n")[2], 300) or f"status {status}"
                how = "it took over a minute" if status == -signal.SIGALRM else words
                raise RunError(
                    f"the answer could not be checked, since subagent's own validator failed: {how}\n"
                    f"If that happens again, `subagent abort {self._journal.run.handle}` gives the answer unchecked."
                )
        if check := self._settings.verification.check:
            with storing(path := f"{self._journal.run.path}/answer"):
                replace_file(path, f"{answer or reading.replies[-1]}\n".encode(errors="replace"), durable=False)
            program = self._surroundings.check(check, path)
            with worktree.checking(check) if worktree else nullcontext():
                status, output = yield from self._run(one_line(f"check: {check}"), program)
            note = self._surroundings.explained(output)
            self._surroundings.after_work()
            if cause := failure_of("check", check, status, output):
                return Refused(cause + note, "Fix the cause, not the check. Then give your final answer again.")
        return Passed(answer, check)

    def _run(self, activity: str, program: Program, input: bytes = b"") -> Generator[None, None, tuple[int, str]]:
        try:
            job = Job(self._loop, self._journal.run, program, input=input)
        except OSError as error:
            raise RunError(f"cannot check the answer in {program.folder}: {error.strerror}") from error
        try:
            self._activity.note(activity)
            while (status := job.status()) is None:
                yield
                self._activity.note(activity)
        finally:
            job.end()
        return status, job.output[-_OUTPUT_SHOWN:].strip()
