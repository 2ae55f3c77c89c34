"""A stored plan with its runs."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from ..core import landing
from ..core.errors import SubagentError
from ..core.settings import Settings
from ..core.state import State
from ..pi.tools import may_review
from ..store.journal import Journal
from ..store.locks import is_held
from ..store.paths import Home, RunFolder, SessionFolder
from ..store.plans import StoredPlan, plans_of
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
    candidates = {
        handle: landing.Candidate(
            state,
            settings.order.lineage if may_review(settings) else (),
            settings.squash,
            not settings.order.awaits_landing,
        )
        for handle, (_, settings, state) in with_worktree.items()
    }
    return [with_worktree[handle] for handle in landing.due(candidates, is_spawned=plan.is_spawned)]


def is_landing(session: SessionFolder) -> bool:
    """Whether a plan of the session is landing a run, or is about to."""
    home = session.home
    return any(
        due(plan, members_of(home, plan)) or is_held(plan.lock(home)) for plan in plans_of(session) if plan.branch
    )


def place_of(folder: str) -> str:
    """Its repository, or else the folder itself."""
    return nearest_dot_git(folder) or folder
