"""Which runs were spawned by which."""

import os

from .core.errors import InputError, RunError, SubagentError
from .store.journal import Journal
from .store.paths import Home, RunFolder
from .store.settings import load_settings, readable


def this_run(home: Home) -> RunFolder | None:
    """The run inside which this process is, if any."""
    return home.find(os.environ.get("SUBAGENT_RUN", ""))


def descendants(run: RunFolder) -> list[RunFolder]:
    if not any(settings.depth > 1 for _, settings in readable([run])):
        return []
    others, family = list(readable(run.session.runs())), [run]
    for member in family:
        family += [other for other, settings in others if settings.parent == member.handle]
    return family[1:]


def check_reach(run: RunFolder, verb: str) -> None:
    """A child could otherwise raise its own limits, or have a freer run do what it may not."""
    if (caller := this_run(run.session.home)) and run not in descendants(caller):
        raise InputError(f"a subagent can {verb} only the runs that it spawned")


def is_orphan(run: RunFolder, parent: str) -> bool:
    """Whether its parent was stopped or removed."""
    try:
        return Journal(run.session.run(parent)).refresh().stopped
    except SubagentError:
        return True


def check_parent(run: RunFolder) -> None:
    if (parent := load_settings(run).parent) and is_orphan(run, parent):
        raise RunError(f"{run.handle} belongs to {parent}, which is stopped or gone; resume that first")
