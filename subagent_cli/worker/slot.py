"""What a run with work waits for: the runs before it, and then a slot."""

from ..core.errors import RunError
from ..store.journal import Journal
from ..store.settings import Settings
from ..supervision.after import collect
from ..supervision.slots import line_up


class Slot:
    def __init__(self, journal: Journal, settings: Settings) -> None:
        self.waits_for: str | None = None
        self._journal, self._settings = journal, settings
        self._slot_for: int | None = None
        self._renewed_at = 0

    def renew(self) -> None:
        if self._journal.state.awaits and (failure := collect(self._journal)):
            raise RunError(failure)
        state = self._journal.state
        # A slot is kept until the turn ends, so a run that has one has no need to look at the line.
        holds = state.has_slot and state.turns == self._slot_for
        if not holds and (state.unfinished or self._renewed_at != self._journal.offset):
            self.waits_for = line_up(self._journal, self._settings)
            state, self._renewed_at = self._journal.state, self._journal.offset
            self._slot_for = state.turns if state.has_slot else None
