"""What a command means: the run with a name, and the plans of the caller's repository or folder."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from ..core.errors import InputError, StorageError, UnknownRunError
from ..core.names import as_stored
from ..core.paths import is_within, moved
from ..session.family import in_reach
from ..store.journal import Journal
from ..store.paths import SHARED_SESSION, RunFolder, SessionFolder
from ..store.plans import StoredPlan, plans_of, read_source, save_plan, save_source, stored_plans
from ..store.settings import name_in, salvage
from ..system.caller import Caller
from ..system.git import Git, nearest_dot_git


def run_named(caller: Caller, session: SessionFolder, name: str, *, in_plans: bool) -> RunFolder:
    """The one run of the session with this name. With `in_plans`, the sessions of plans count too."""
    found = _named(caller, session.runs(), name)
    if in_plans:
        found += next(filter(None, _in_plans(caller, session, name, only_here=bool(found))), [])
    if len(found) > 1:
        raise InputError(f"{len(found)} runs are named {name!r}; use a handle: {_handles(found)}")
    if found:
        return found[0]
    if others := _named(caller, session.home.runs(), name):
        raise UnknownRunError(f"only another session has a subagent named {name!r}; use a handle: {_handles(others)}")
    raise UnknownRunError(f"no subagent has the handle or name {name!r}; `subagent list` shows them all")


def session_of_latest_plan(caller: Caller, batched_into: Sequence[SessionFolder]) -> str | None:
    """That is the last of `batched_into`, or with none, that of the latest plan of the caller's folder."""
    plans = plans_of(batched_into[-1]) if batched_into else plans_here(caller)
    return plans[0].session if plans and plans[0].session != SHARED_SESSION else None


def plans_here(caller: Caller) -> list[StoredPlan]:
    """Those that still have a run, the latest first."""
    home, found = caller.home, list[StoredPlan]()
    with suppress(InputError):  # The caller's folder may be gone.
        for plan in (each for each in stored_plans(home) if home.session(each.session).runs()):
            repository, places = nearest_dot_git(here := caller.folder()), (plan.root, plan.started_in)
            if repository in places or (not repository and any(is_within(here, place) for place in places)):
                found.append(plan)
            elif repository and not os.path.exists(plan.root) and (followed := _followed(caller, plan, repository)):
                found.append(followed)
    return found


def _followed(caller: Caller, plan: StoredPlan, repository: str) -> StoredPlan | None:
    """The plan in its new place, if its worktrees were made from this repository."""
    from ..worktrees.opening import knows_any  # Few commands ever need that code.

    if not knows_any(Git(repository, caller.env), [run.handle for run in caller.home.session(plan.session).runs()]):
        return None
    path, started_in = (moved(each, plan.root, repository) for each in (plan.path, plan.started_in))
    with suppress(StorageError):
        source = read_source(caller.home, plan)
        save_source(
            caller.home,
            plan,
            source | {key: moved(source[key], plan.root, repository) for key in ("path", "cwd", "folder")},
        )
    save_plan(caller.home, plan := plan._replace(root=repository, path=path, started_in=started_in, was_moved=True))
    return plan


def _in_plans(caller: Caller, own: SessionFolder, name: str, *, only_here: bool) -> Iterator[list[RunFolder]]:
    """The plans of this repository or folder one by one, the latest first, and then all others together."""
    home = own.home
    for session in dict.fromkeys(home.session(plan.session) for plan in plans_here(caller)):
        if session != own:
            yield _named(caller, session.runs(), name)
    sessions = () if only_here else {plan.session for plan in stored_plans(home) if plan.has_own_session}
    yield _named(caller, [run for session in sessions for run in home.session(session).runs()], name)


def _named(caller: Caller, runs: list[RunFolder], name: str) -> list[RunFolder]:
    """A run that is damaged, or a later release's, still has its name."""
    found, stored = [], as_stored(name)
    for run in in_reach(caller, runs):
        with suppress(UnknownRunError):
            try:
                own = Journal(run).refresh().name
            except StorageError:
                own = name_in(salvage(run))
            if own in (name, stored):
                found.append(run)
    return found


def _handles(runs: Iterable[RunFolder]) -> str:
    return ", ".join(sorted(run.handle for run in runs))
