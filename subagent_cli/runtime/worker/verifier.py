"""The verify-and-fix loop: the goal, the worktree, the schema, then the work. What fails goes back to the child.

After a crash, whatever was running is simply run again.
"""

import json
import os
import signal
import sys
import time
from collections.abc import Generator
from typing import TYPE_CHECKING

from ...core import decisions
from ...core import events as ev
from ...core.answers import json_in
from ...core.calls import one_line
from ...core.decisions import Passed, Refused, TurnSoFar
from ...core.entries import Reading
from ...core.errors import RunError
from ...core.settings import Settings
from ...store.files import read_file
from ...store.journal import Journal
from .job import Jobs
from .surroundings import Surroundings

if TYPE_CHECKING:
    from .proof import Proof

_VALIDATOR = read_file(os.path.join(os.path.dirname(__file__), "../../system/validator.py")).decode()
_DOES_NOT_FIT, _OUTPUT_SHOWN = 3, 4000


class Verifier:
    def __init__(
        self, jobs: Jobs, journal: Journal, settings: Settings, surroundings: Surroundings, proof: "Proof | None"
    ) -> None:
        self._jobs, self._journal, self._settings, self._surroundings = jobs, journal, settings, surroundings
        self.proof = proof
        self._verifying: Generator[float, None, Passed | Refused] | None = None

    @property
    def running(self) -> bool:
        return self._verifying is not None

    @property
    def waits(self) -> bool:
        """It waits for a port or for a reviewer's provider, which is no part of the turn's time."""
        return bool(self.proof and (self.proof.waits_for_port or self.proof.review.is_paused))

    def cancel(self) -> None:
        if verifying := self._verifying:
            self._verifying = None
            verifying.close()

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
            self._jobs.loop.wake_at(time.time() + next(self._verifying))
        except StopIteration as end:
            self._verifying = None
            if self._surroundings.worktree:
                self._surroundings.worktree.before_judging()
            self._journal.decide(decisions.judge, work, end.value, self._settings.verification.max_fixes)
            if self._journal.state.is_aborting:
                self._jobs.loop.wake_at(time.time() + 0.01)

    def _verify(self, reading: Reading) -> Generator[float, None, Passed | Refused]:
        """It yields how many seconds may pass before it goes on."""
        answer = None
        if failure := decisions.goal_failure(self._journal.state):
            return failure
        if (worktree := self._surroundings.worktree) and (failure := worktree.unfinished()):
            return failure
        if schema := self._settings.verification.schema:
            advice = "Reply again with nothing but JSON that fits the schema."
            try:
                answer = json_in(reading.replies[-1])
            except ValueError as error:
                return Refused(f"the answer is not JSON: {error}", advice)
            if misfit := (yield from self._misfit(schema, answer)):
                return Refused(misfit, advice)
        if self.proof:
            return (yield from self.proof.prove(reading.replies[-1], answer))
        return Passed(answer)

    def _misfit(self, schema: str, answer: str) -> Generator[float, None, str | None]:
        program = self._surroundings.program([sys.executable, "-E", "-P", "-c", _VALIDATOR])
        status, output, _ = yield from self._jobs.run(
            "checking the schema", program, json.dumps([schema, answer]).encode()
        )
        output = output[-_OUTPUT_SHOWN:].strip()
        if status == _DOES_NOT_FIT:
            return f"the answer does not fit the schema:\n{output}"
        if status:  # The turn stays open, and `resume` checks the same answer again.
            words = one_line(output.rpartition("\n")[2], 300) or f"status {status}"
            how = "it took over a minute" if status == -signal.SIGALRM else words
            raise RunError(
                f"the answer could not be checked, since subagent's own validator failed: {how}\n"
                f"If that happens again, `subagent abort {self._journal.run.handle}` gives the answer unchecked."
            )
        return None
