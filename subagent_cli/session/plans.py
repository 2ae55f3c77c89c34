"""A stored plan with its runs."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from ..core import landing
from ..core.errors import SubagentError
from ..core.settings import Settings
from ..core.state import State, phase
from ..pi.tools import is_review
from ..store.journal import Journal
from ..store.locks import is_held
from ..store.paths import Home, RunFolder
from ..store.plans import StoredPlan, read_plan
from ..store.roster import roster_of
from ..system.git import nearest_dot_git


class Member(NamedTuple):
    """A task's run. Of its settings, only those that are fixed at the spawn are up to date."""

    run: RunFolder
    settings: Settings
    state: State


def runs_of(home: Home, plan: StoredPlan) -> dict[str, tuple[RunFolder, Settings]]:
    """By their keys, in the plan's order."""
    oldest_first = sorted(roster_of(home).of(home.session(plan.session)), key=lambda each: each[1].created_at)
    found = {settings.key.text: (run, settings) for run, settings in oldest_first if settings.key}
    return {key: found[key] for key in plan.tasks if key in found}


def members_of(home: Home, plan: StoredPlan) -> list[Member]:
    """One that is damaged is passed over."""
    members = []
    for run, settings in runs_of(home, plan).values():
        with suppress(SubagentError):
            members.append(Member(run, settings, Journal(run).refresh()))
    return members


def due(plan: StoredPlan, members: Sequence[Member]) -> list[Member]:
    """The runs to land now."""
    with_worktree = {each.run.handle: each for each in members if plan.branch and each.settings.worktree}
    candidates = {}
    for handle, (_, settings, state) in with_worktree.items():
        is_early = plan.unspawned and (settings.squash or not settings.order.awaits_landing)
        waits = bool(is_early or (settings.key and settings.key.text in plan.under_review))
        candidates[handle] = landing.Candidate(
            state, settings.order.lineage if is_review(settings) else (), settings.squash, waits
        )
    return [with_worktree[handle] for handle in landing.due(candidates)]


def surveys_mark(plan: StoredPlan, members: Sequence[Member]) -> str:
    """This differs whenever a survey that tasks wait for has ended anew. One that is stopped starts nothing."""
    surveys = (each for each in members if each.settings.key and each.settings.key.text in plan.surveys)
    ended = (each for each in surveys if each.state.has_ended and phase(each.state, has_worker=False) != "stopped")
    return " ".join(f"{each.run.handle}:{each.state.turns}" for each in ended)


def has_spawning(plan: StoredPlan, members: Sequence[Member]) -> bool:
    """Whether there may be tasks to spawn now."""
    is_news = not {*surveys_mark(plan, members).split()} <= {*plan.seen.split()}
    is_stopped = any(phase(each.state, has_worker=False) == "stopped" for each in members)
    return is_news or bool(plan.unspawned and not (plan.problem or is_stopped))


def has_work(home: Home, plan: StoredPlan) -> bool:
    """Whether its lander has something to do, or is at work."""
    plan = read_plan(home, plan.name) or plan
    members = members_of(home, plan) if plan.goes_on_alone else []
    return bool(due(plan, members)) or has_spawning(plan, members) or is_held(plan.lock(home))


def place_of(folder: str) -> str:
    """Its repository, or else the folder itself."""
    return nearest_dot_git(folder) or folder
