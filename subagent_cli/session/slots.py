"""Getting a slot. The command that brings work joins the line, so that the order is not up to how workers start."""

from collections.abc import Sequence

from ..core.admission import Place
from ..core.events import Admitted
from ..core.settings import Settings
from ..core.state import held_for
from ..store import line
from ..store.journal import Journal


def line_up(journal: Journal, settings: Settings) -> str | None:
    """Bring the run's place in line with its work. Returns what it waits for, if anything."""
    with journal.locked() as state:
        if state.order.awaits and state.is_active:
            return held_for(state)
        if not state.wants_slot:
            line.leave(journal.run)
            return held_for(state) if state.is_active else None
        if position := line.stand(journal.run, _place(journal, settings)):
            return in_line(position)
        if not state.has_slot:
            journal.append(Admitted())
        return None


def line_up_all(new: Sequence[tuple[Journal, Settings]]) -> None:
    """Runs that have just been made. The line is written once for all those that must wait in it."""
    if len(new) > 1:
        ready = [_place(journal, settings) for journal, settings in new if journal.state.wants_slot]
        waiting = line.join(new[0][0].run.session, ready)
        new = [each for each in new if each[0].run.handle not in waiting]
    for journal, settings in new:
        line_up(journal, settings)


def _place(journal: Journal, settings: Settings) -> Place:
    state, limit = journal.state, settings.config.parallel_override or settings.config.parallel
    return Place(journal.run.handle, state.turns, state.work_since, limit, settings.family.parent, state.has_slot)


def in_line(position: int) -> str:
    return f"number {position} in line"
