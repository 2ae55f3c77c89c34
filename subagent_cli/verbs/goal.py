"""Changing a run's standing goal."""

from ..core.errors import RunError
from ..core.events import GoalClosed, GoalSet
from ..core.values import check_text
from ..store.journal import Journal
from ..store.paths import RunFolder
from ..store.sockets import poke


def set_goal(run: RunFolder, text: str) -> None:
    _change(run, GoalSet(check_text(text, "the goal")))


def finish_goal(run: RunFolder) -> None:
    _change(run, GoalClosed("done", "marked done from outside"))


def clear_goal(run: RunFolder) -> None:
    _change(run, GoalSet(None))


def _change(run: RunFolder, event: GoalSet | GoalClosed) -> None:
    with (journal := Journal(run)).locked() as state:
        if isinstance(event, GoalClosed) and not state.goal:
            raise RunError(f"{run.handle} has no goal")
        journal.append(event)
    poke(run)
