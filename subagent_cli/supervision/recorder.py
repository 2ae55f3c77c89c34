"""From a child's conversation to the journal.

The transcript is the only witness of what Pi did, while it runs and after any crash, so recovery takes the same
path as everyday work. The worker records; where there is none, the holder of the control lock does. So only one
process opens and closes a run's turns, and it can read the transcript without holding the journal's lock.
"""

import os

from ..core import decisions
from ..core.decisions import Work
from ..core.entries import Delivered, Reading, is_progress, read_turn
from ..core.errors import RunError
from ..pi.transcript import Transcript
from ..store import locks
from ..store.files import storing, sync
from ..store.journal import Journal
from ..store.settings import Settings
from ..system.processes import end_leftovers


class Recorder:
    def __init__(self, journal: Journal, settings: Settings) -> None:
        self.journal = journal
        self.transcript = Transcript(journal.run.transcript)
        self.progressed = False
        self._has_checks = bool(settings.check or settings.schema)
        self._seen = 0
        self._reading, self._read_at = Reading(), (0, 0)

    def take_over(self) -> None:
        """Make sure that no Pi has the transcript and no tool of one is running, then record what they left."""
        run = self.journal.run
        if os.path.exists(run.pi_lock):
            end_leftovers(run)
            if (lock := locks.acquire(run.pi_lock, timeout=1)) is None:
                raise RunError(f"another process still holds {run.pi_lock}; end it, then try again")
            os.close(lock)
        with storing(run.transcript):
            self.transcript.seal()
        self._seen = 0
        self.catch_up()
        self.journal.decide(decisions.drop_request)

    def catch_up(self) -> None:
        if not (found := list(self.transcript.read(max(self.journal.refresh().line, self._seen)))):
            return
        self.progressed |= any(is_progress(entry) for _, entry in found)
        if any(isinstance(entry, Delivered) and entry.id for _, entry in found):
            # Otherwise a power cut could keep the word that a message was delivered, and lose the message.
            sync(self.transcript.path)
        self.journal.decide(decisions.record, found)
        self._seen = found[-1][0]

    def work(self, seconds: float = 0.0) -> Work:
        """The open turn as the transcript has it."""
        turn = self.journal.state.turn
        if self._read_at != (position := (turn.first_line, self.transcript.length()) if turn else (0, 0)):
            entries = self.transcript.read(turn.first_line) if turn else ()
            self._reading, self._read_at = read_turn(entry for _, entry in entries), position
        return Work(self._reading, seconds, self._has_checks)
