"""From Pi's transcript to the journal.

The transcript is the only witness of what Pi did, while it runs and after any crash, so recovery takes the same
path as everyday work. The worker records; where there is none, the holder of the control lock does.
"""

import os

from ..core import events as ev
from ..core.calls import summarize_call
from ..core.errors import RunError
from ..core.state import needs_verifying
from ..store import locks
from ..store.files import storing, sync
from ..store.journal import Journal
from ..store.settings import load_settings
from .transcript import Reading, Transcript, is_progress, message_id, read_turn, role_of, usage_of


class Recorder:
    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.transcript = Transcript(journal.run.transcript)
        self.progressed = False
        self._seen = 0
        self._reading: Reading | None = None
        self._read_at = (0, 0)

    def take_over(self) -> None:
        """Make sure that no Pi has the transcript and no tool of one is running, then record what they left."""
        run = self.journal.run
        if os.path.exists(run.pi_lock):
            from .leftovers import end_leftovers

            end_leftovers(run)
            if (lock := locks.acquire(run.pi_lock, timeout=1)) is None:
                raise RunError(f"another process still holds {run.pi_lock}; end it, then try again")
            os.close(lock)
        with storing(run.transcript):
            self.transcript.seal()
        self._seen = 0
        self.catch_up()
        with self.journal.locked() as state:
            if asked := state.request:
                call = summarize_call(asked.tool, asked.input)
                self.journal.append(ev.Decided(asked.id, call, False, "worker", "the worker was lost"))

    def catch_up(self) -> None:
        with self.journal.locked() as state:
            waiting = {message.id for message in state.pending}
            events: list[ev.Event] = []
            for line, entry in self.transcript.entries(max(state.line, self._seen)):
                self._seen = line
                self.progressed |= is_progress(entry)
                role, usage, taken = role_of(entry), usage_of(entry), message_id(entry)
                if taken in waiting:
                    events.append(ev.Taken(taken, line))
                elif role == "user":
                    events.append(ev.Typed(line))
                elif usage:
                    events.append(ev.Replied(usage, line) if role == "assistant" else ev.Spent(usage, line))
            if any(isinstance(event, ev.Taken) for event in events):
                # Otherwise a power cut could keep the word that a message was delivered, and lose the message.
                sync(self.transcript.path)
            self.journal.append(*events)

    def reading(self) -> Reading:
        turn = self.journal.state.turn
        assert turn is not None
        if self._read_at != (position := (turn.first_line, self.transcript.length())) or not self._reading:
            self._read_at = position
            self._reading = read_turn(entry for _, entry in self.transcript.entries(turn.first_line))
        return self._reading

    def needs_verifying(self) -> bool:
        settings = load_settings(self.journal.run)
        return needs_verifying(self.journal.state, has_checks=bool(settings.check or settings.schema))

    def close_turn(
        self,
        outcome: ev.Outcome,
        text: str,
        error: str | None,
        *,
        worked: float = 0.0,
        by_person: bool = False,
        is_json: bool = False,
    ) -> None:
        self._reading = None
        with self.journal.locked() as state:
            turn = state.turn
            assert turn is not None
            seconds = round(max(worked, turn.worked), 3)
            by_person |= turn.by_person
            self.journal.append(
                ev.TurnEnded(state.turns + 1, outcome, text, error, seconds, turn.usage, by_person, is_json)
            )

    def conclude(self, worked: float = 0.0) -> None:
        """Carry out an abort or a stop. Pi must be settled or gone, and its transcript recorded."""
        with self.journal.locked() as state:
            if state.ending:
                outcome, reason = state.ending.outcome, state.ending.reason
                if untaken := [message.id for message in state.pending if message.id in state.ending.cancel]:
                    self.journal.append(ev.Cancelled(untaken, reason))
            elif state.stopped:
                outcome, reason = "aborted", "the run was stopped"
            else:
                return
            if state.turn:
                reading = self.reading()
                if reading.outcome == "completed" and not self.needs_verifying():
                    self.close_turn("completed", reading.text, None, worked=worked)
                else:
                    self.close_turn(outcome, reading.text, reason, worked=worked)
