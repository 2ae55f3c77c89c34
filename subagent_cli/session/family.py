"""Which runs were spawned by which."""

from collections.abc import Sequence
from contextlib import suppress

from ..core.errors import InputError, RunError, SubagentError
from ..core.paths import is_within
from ..core.settings import Settings
from ..core.state import phase
from ..store.journal import Journal
from ..store.paths import RunFolder
from ..store.roster import roster_of
from ..store.settings import load_settings, readable
from ..system.caller import Caller


def descendants(run: RunFolder) -> list[RunFolder]:
    if not any(settings.family.depth > 1 for _, settings in readable([run])):
        return []
    others, family = roster_of(run.session.home).of(run.session), [run]
    for member in family:
        family += [other for other, settings in others if settings.family.parent == member.handle]
    return family[1:]


def has_working_child(run: RunFolder) -> bool:
    for other in descendants(run):
        with suppress(SubagentError):
            state, has_worker = Journal(other).snapshot()
            if has_worker and state.is_active:
                return True
    return False


def in_reach(caller: Caller, runs: Sequence[RunFolder]) -> list[RunFolder]:
    """The runs among these that the caller may see and change. For a child, they are the ones that it spawned.

    It could otherwise raise its own limits, or have a freer run do what it may not.
    """
    if caller.only_sandboxed:
        runs = [run for run, settings in readable(runs) if _is_confined_near(settings, caller.folder())]
    if not runs or not (own := caller.own_run(runs[0].session.home)):
        return list(runs)
    family = set(descendants(own))
    return [run for run in runs if run in family]


def check_reach(caller: Caller, run: RunFolder, *, only_looks: bool = False) -> None:
    """A child may also look at its own run."""
    if caller.only_sandboxed and not _is_confined_near(load_settings(run), folder := caller.folder()):
        raise InputError(f"this server reaches only the sandboxed runs of {folder}, and {run.handle} is not one")
    if not in_reach(caller, [run]) and not (only_looks and run == caller.own_run(run.session.home)):
        raise InputError(f"a subagent can reach only the runs that it spawned, and {run.handle} is not one of them")


def _is_confined_near(settings: Settings, folder: str) -> bool:
    in_repository = bool(settings.repository and is_within(folder, settings.repository))
    return bool(settings.sandbox) and (in_repository or is_within(settings.repository or settings.cwd, folder))


def is_over(run: RunFolder | None) -> bool:
    """Whether it was stopped or removed, and so can have no children."""
    try:
        return not run or phase(Journal(run).refresh(), has_worker=False) == "stopped"
    except SubagentError:
        return True


def check_parent(run: RunFolder) -> None:
    if (parent := load_settings(run).family.parent) and is_over(run.session.home.find(parent)):
        raise RunError(f"{run.handle} was spawned by {parent}, which is stopped or gone; resume that first")
