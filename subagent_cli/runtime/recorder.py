"""From a child's conversation to the journal.

The transcript is the only witness of what Pi did, while it runs and after any crash, so recovery takes the same
path as everyday work. The worker records; where there is none, the holder of the control lock does. So only one
process opens and closes a run's turns, and it can read the transcript without holding the journal's lock.
"""

import os

from ..core import decisions, witnesses
from ..core.decisions import TurnSoFar
from ..core.entries import Delivered, Reading, Reply, is_progress, read_turn
from ..core.errors import RunError
from ..core.events import Forked
from ..core.loops import Loops
from ..core.settings import Settings
from ..pi.transcript import Transcript
from ..store import locks, placeholders
from ..store.files import storing, sync
from ..store.journal import Journal
from ..store.paths import RunFolder
from ..system.processes import end_leftovers


def lost(run: RunFolder, file: str, what: str) -> RunError:
    return RunError(
        f"{run.handle} cannot go on: {file} has lost {what}\n"
        f"Restore that file, or spawn the task again. "
        f"`subagent wait {run.handle} --turn N` still prints each stored answer."
    )


class Recorder:
    def __init__(self, journal: Journal, settings: Settings) -> None:
        self.journal = journal
        self.transcript = Transcript(journal.run.transcript)
        self.progressed, self.loops = False, Loops()
        self.last_reply: Reply | None = None
        """The last reply of the Pi that is running."""
        self._has_checks = bool(settings.must_prove or settings.verification.schema or settings.worktree)
        self._has_worktree = bool(settings.worktree)
        self.delivered: set[str] = set()
        """The ids of messages in the transcript, in case word of their acceptance is still on its way."""
        self._seen = self._known = 0
        self._reading, self._read_at = Reading(), (0, 0)

    def take_over(self) -> None:
        """Make sure that no Pi has the transcript and no tool of one is running, then record what they left."""
        run = self.journal.run
        if os.path.exists(run.pi_lock) or os.path.exists(run.sessions):
            end_leftovers(run)
            if (lock := locks.acquire(run.pi_lock, timeout=1)) is None:
                raise RunError(f"another process still holds {run.pi_lock}; end it, then try again")
            os.close(lock)
            placeholders.clear(run.path)
        with storing(run.transcript):
            self.transcript.seal()
        self._seen, self._read_at = 0, (-1, -1)
        self._record()  # A damaged run can still be stopped.
        self.last_reply = None
        self.journal.decide(decisions.drop_request)

    def verify(self) -> None:
        """Raise unless the transcript and the journal each hold all that the other says it should."""
        if damage := self._damage():
            raise damage

    def catch_up(self) -> None:
        """Pi only ever appends, so any other change would have us take a delivered message for a missing one."""
        if not self.transcript.is_as_read():
            raise lost(self.journal.run, self.transcript.path, "lines while Pi was running")
        if damage := self._record():
            raise damage

    def _damage(self) -> RunError | None:
        run, state = self.journal.run, self.journal.refresh()
        events = [record.event for record in self.journal.records()]
        copied = next((event.line for event in events if isinstance(event, Forked)), 0)
        conversation = list(self.transcript.read(copied))
        if what := witnesses.lost_from_journal(conversation, events, state):
            return lost(run, run.journal, what)
        if self.transcript.length() < copied:
            return lost(run, run.transcript, "the conversation that it was forked from")
        if what := witnesses.lost_from_conversation(conversation, events):
            return lost(run, run.transcript, what)
        if line := self.transcript.gap():
            what = f"the entry before line {line}, so Pi would forget everything before that line"
            return lost(run, run.transcript, what)
        return None

    def _record(self) -> RunError | None:
        """Turns that the journal knows nothing of are not recorded as one: that damage is returned."""
        if (state := self.journal.refresh()).line < self._known:  # The journal has lost its end.
            self._seen = 0
        if found := list(self.transcript.read(max(state.line, self._seen))):
            ids = {entry.id for _, entry in found if isinstance(entry, Delivered) and entry.id}
            if ids - {message.id for message in state.pending} and (damage := self._damage()):
                return damage
            self.progressed |= any(is_progress(entry) for _, entry in found)
            for _, entry in found:
                self.loops.add(entry)
            self.delivered |= ids
            self.last_reply = next((each for _, each in reversed(found) if isinstance(each, Reply)), self.last_reply)
            sync(self.transcript.path)  # So the journal is never ahead of it, even after a power cut.
            self.journal.decide(decisions.record, found)
            self._seen = found[-1][0]
        self._known = self.journal.state.line
        return None

    def work(self, seconds: float = 0.0) -> TurnSoFar:
        """The open turn as the transcript has it."""
        turn = self.journal.state.turn
        if self._read_at != (position := (turn.first_line, self.transcript.length()) if turn else (0, 0)):
            entries = self.transcript.read(turn.first_line) if turn else ()
            reading = read_turn(entry for _, entry in entries)
            self._reading, self._read_at = reading.with_messages_apart() if self._has_worktree else reading, position
        return TurnSoFar(self._reading, seconds, self._has_checks)
