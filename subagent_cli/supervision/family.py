"""Which runs were spawned by which."""

from ..core.errors import InputError, RunError, SubagentError
from ..core.state import phase
from ..store.journal import Journal
from ..store.paths import RunFolder
from ..store.settings import load_settings, readable
from ..system.caller import Caller


def descendants(run: RunFolder) -> list[RunFolder]:
    if not any(settings.depth > 1 for _, settings in readable([run])):
        return []
    others, family = list(readable(run.session.runs())), [run]
    for member in family:
        family += [other for other, settings in others if settings.parent == member.handle]
    return family[1:]


def check_reach(caller: Caller, run: RunFolder, verb: str) -> None:
    """A child could otherwise raise its own limits, or have a freer run do what it may not."""
    if (own := caller.own_run(run.session.home)) and run not in descendants(own):
        raise InputError(f"a subagent can {verb} only the runs that it spawned")


def is_over(run: RunFolder) -> bool:
    """Whether it was stopped or removed, and so can have no children."""
    try:
        return phase(Journal(run).refresh(), has_worker=False) == "stopped"
    except SubagentError:
        return True


def check_parent(run: RunFolder) -> None:
    if (parent := load_settings(run).parent) and is_over(run.session.run(parent)):
        raise RunError(f"{run.handle} belongs to {parent}, which is stopped or gone; resume that first")
