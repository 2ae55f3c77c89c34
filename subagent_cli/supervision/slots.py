"""Getting a slot. The command that brings work joins the line, so that the order is not up to how workers start."""

from ..core.admission import Place
from ..core.events import Admitted
from ..store import line
from ..store.journal import Journal
from ..store.settings import Settings
from .status import held_for


def line_up(journal: Journal, settings: Settings) -> str | None:
    """Bring the run's place in line with its work. Returns what it waits for, if anything."""
    with journal.locked() as state:
        if state.awaits and state.is_active:
            return held_for(state)
        if not state.wants_slot:
            line.leave(journal.run)
            return held_for(state) if state.is_active else None
        limit = settings.parallel_override or settings.parallel
        place = Place(journal.run.handle, state.turns, state.work_since, limit, settings.parent, state.has_slot)
        if position := line.stand(journal.run, place):
            return in_line(position)
        if not state.has_slot:
            journal.append(Admitted())
        return None


def in_line(position: int) -> str:
    return f"number {position} in line"
