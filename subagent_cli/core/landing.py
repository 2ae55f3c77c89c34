"""The rules of a plan that lands itself: which runs wait for a landing, which are due, and what is recorded."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from . import events as ev
from .order import Graph, before
from .state import Landing, State


class Candidate(NamedTuple):
    """A run of a plan that has a worktree."""

    state: State
    reviews: Collection[str] = ()
    """The runs whose work it reviews."""
    squash: str | None = None
    is_held: bool = False
    """A review of it, or an item that is to share its commit, may still have to be spawned."""


def before_reviews(reviews: Collection[str], after: Graph) -> set[str]:
    """The reviews and all that they wait for. None can wait for a landing, since reviewed work lands after them."""
    return {*reviews, *(name for review in reviews for name in before(review, after))}


def due(runs: Mapping[str, Candidate]) -> list[str]:
    """The runs to land now. Those that were fixed come first, while the branch is as they have seen it."""
    working = [run for run in runs.values() if not run.state.has_ended]
    under_review = {handle for run in working for handle in run.reviews}
    incomplete = {run.squash for run in working if run.squash and not run.state.open_question}
    ready = []
    for handle, run in runs.items():
        is_held = handle in under_review or run.squash in incomplete or not under_review.isdisjoint(run.reviews)
        if run.state.has_completed and not (run.state.landing or is_held or run.is_held):
            ready.append(handle)
    return sorted(ready, key=lambda handle: not runs[handle].state.fixes)


def record(state: State, turns: int, landing: Landing) -> list[ev.Event]:
    """`land` has dealt with the work of this many turns. The run may have been given more meanwhile."""
    if not state.has_completed or state.turns != turns or state.landing == landing:
        return []
    if landing.error:
        return [ev.LeftOut(landing.branch, landing.error, landing.by_broken_hook)]
    return [ev.Landed(landing.branch, landing.has_commit)]


def try_again(state: State, branch: str) -> list[ev.Event]:
    """For work that was left out, or that went to another branch before its plan had one."""
    return [ev.LandingDue()] if state.is_left_out or (state.landing and state.landing.branch != branch) else []
