"""Putting runs on a branch: which runs, and in what surroundings their check is run."""

from collections.abc import Callable, Sequence
from typing import Any

from ..core.calls import listed
from ..core.errors import InputError
from ..core.values import digest_of
from ..request.config import load_config
from ..request.sandbox_options import with_allowances
from ..store import locks
from ..store.paths import Home, RunFolder
from ..store.settings import Settings, load_settings, readable
from ..supervision.results import Landing
from ..supervision.trials import Trials
from ..supervision.worktrees import Part, parts_of
from ..system.caller import Caller
from ..workspace.fate import landed_in
from ..workspace.landing import Branch
from ..workspace.worktree import Worktree
from .land_queue import Queue


def leaves(runs: Sequence[RunFolder]) -> list[RunFolder]:
    """The worktree runs that nothing builds on. One that is damaged raises, since it might hold back another."""
    settings = {run: load_settings(run) for run in runs}
    built_on = {handle for each in settings.values() for handle in each.lineage}
    return [run for run in runs if settings[run].worktree and run.handle not in built_on]


def land(
    caller: Caller,
    runs: Sequence[RunFolder],
    name: str,
    check: str | None,
    *,
    fix: bool,
    group: int,
    say: Callable[[str], None],
) -> list[Landing]:
    if not (chains := [parts_of(caller, run, load_settings(run)) for run in runs]):
        raise InputError("there is nothing to land: no run with a worktree was given")
    checkouts = {chain[-1].tree.repository.folder: chain[-1].tree.repository for chain in chains}
    if len(repositories := {git.common_folder() for git in checkouts.values()}) > 1:
        raise InputError(
            f"these runs are in different repositories, {listed(sorted(checkouts))}; land one repository at a time"
        )
    branch, home = Branch(chains[0][-1].tree.repository, name), runs[0].session.home
    sandbox = _sandbox(caller, home, branch, [part for chain in chains for part in chain]) if check else None
    trials = Trials(caller, home, f"land-{digest_of(f'{min(repositories)}:{name}')}", sandbox)
    with locks.exclusive(trials.lock):
        trials.clear()
        try:
            return Queue(caller, home, branch, trials, chains, check, fix, say).run(group)
        finally:
            trials.clear()


def _sandbox(caller: Caller, home: Home, branch: Branch, parts: Sequence[Part]) -> Settings | None:
    """Where the check would run a sandboxed child's code, landed already or not: all that those runs were allowed."""
    confined = [part.settings for part in parts if part.settings and part.settings.sandbox]
    for run, settings in readable(home.runs()) if (tip := branch.tip()) else ():
        if tip and settings.sandbox and settings.worktree:
            confined += [settings] * bool(landed_in(Worktree(run.handle, branch.git, settings.worktree), tip))
    config, last = load_config(caller), parts[-1].settings
    if not (last and (confined or config.always or any(part.tree.is_sandboxed for part in parts))):
        return None
    lists = ("allow_read", "allow_write", "allow_host", "copy")
    united: dict[str, Any] = {name: [each for run in confined for each in getattr(run, name)] for name in lists}
    return with_allowances(caller, config, last._replace(**united))
