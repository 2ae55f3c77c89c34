"""What the child is doing, and for how long its turn has been worked on."""

from ...core import events as ev
from ...store.journal import Journal
from ...system import clock

_PULSE = 2.0


class TurnClock:
    """The turn's time runs only while the child can work: not while it waits for a person, or the machine sleeps."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._turn = journal.state.turns
        self._banked = journal.state.turn.worked if journal.state.turn else 0.0
        self._since: float | None = None
        self._noted_at = 0.0

    @property
    def worked(self) -> float:
        return self._banked + (0.0 if self._since is None else clock.now() - self._since)

    def clock(self, *, running: bool) -> None:
        state = self._journal.state
        self._banked = self.worked if state.turns == self._turn and state.unfinished else 0.0
        self._turn, self._since = state.turns, clock.now() if running else None

    def note(self, activity: str | None = None) -> None:
        """Record a new activity. The same one again is recorded now and then, as a sign of life."""
        state = self._journal.state
        activity = activity or state.activity.text
        if state.turn and activity and (activity != state.activity.text or clock.now() > self._noted_at + _PULSE):
            self._noted_at = clock.now()
            self._journal.append(ev.Active(activity, round(self.worked, 3)))
