"""Putting runs on a branch: which runs, and in what surroundings their check is run."""

from collections.abc import Sequence
from typing import NamedTuple

from ..core.calls import listed
from ..core.errors import InputError
from ..core.settings import Sandbox, Settings, filled
from ..core.state import phase
from ..core.values import digest_of
from ..landing.branch import Branch
from ..landing.hooks import Hooks
from ..landing.queue import Listeners, Queue
from ..landing.scratch import Scratch
from ..landing.trial import Trial
from ..request.config import load_config
from ..request.message import Content
from ..request.sandbox_options import with_allowances
from ..results.types import Landing
from ..session.steps import blocking, only
from ..store import locks
from ..store.journal import Journal
from ..store.paths import Home, RunFolder
from ..store.roster import roster_of
from ..store.settings import load_settings
from ..system.caller import Caller
from ..worktrees.runs import WorktreeRun, chain_of, open_run
from ..worktrees.sandboxed import ALLOWANCES, allowances_of, held_by
from .resume import resume
from .send import accept
from .wait import Wait, until_answered

__all__ = ["Listeners", "land", "with_worktrees"]


class _Children(NamedTuple):
    caller: Caller

    def tell(self, run: RunFolder, words: str, id: str) -> None:
        if phase((journal := Journal(run)).refresh(), has_worker=True) in ("stopped", "failed"):
            resume(self.caller, run, {})
        accept(self.caller, journal, load_settings(run), Content(words), follow_up=True, id=id)

    def await_answer(self, run: RunFolder) -> None:
        only(blocking(until_answered(Wait(Journal(run), self.caller), None, None)))


def with_worktrees(runs: Sequence[RunFolder]) -> list[RunFolder]:
    """The worktree runs. Those that others build on come last, so that each can land alone if its chain fails.

    One that is damaged raises, since it might hold back another.
    """
    settings = {run: load_settings(run) for run in runs}
    built_on = {handle for each in settings.values() for handle in each.order.lineage}
    return sorted((run for run in runs if settings[run].worktree), key=lambda run: run.handle in built_on)


def land(
    caller: Caller,
    runs: Sequence[RunFolder],
    name: str,
    check: str | None,
    *,
    fix: bool,
    group: int,
    verify: bool,
    listeners: Listeners,
) -> list[Landing]:
    if not (chains := [chain_of(caller, open_run(caller, run)) for run in runs]):
        raise InputError("there is nothing to land: no run with a worktree was given")
    checkouts = {chain[-1].tree.git.folder: chain[-1].tree.storage for chain in chains}
    if len(repositories := {storage.git_folder for storage in checkouts.values()}) > 1:
        raise InputError(
            f"these runs are in different repositories, {listed(sorted(checkouts))}; land one repository at a time"
        )
    branch, home = Branch(chains[0][-1].tree.storage, name), runs[0].session.home
    every = list({own.tree.handle: own for chain in chains for own in chain}.values())
    settings = [own.settings for own in every if own.settings]
    hooks = found if verify and (found := Hooks(branch.git)).events else None
    has_checks = any(each.verification.check for each in settings) if check is None else check
    sandbox = _sandbox(caller, home, branch, every) if has_checks or hooks else None
    scratch = Scratch(caller, home, f"land-{digest_of(f'{min(repositories)}:{name}')}", sandbox, _max_quiet(settings))
    if locks.is_held(scratch.lock):
        listeners.say(f"Waiting for another `land` on {name} to end.")
    with locks.exclusive(scratch.lock):
        scratch.clear()
        try:
            trial = Trial(scratch, branch, settings, check, hooks, listeners.say)
            return Queue(_Children(caller), home, branch, trial, chains, listeners, may_fix=fix, size=group).run()
        finally:
            scratch.clear()


def _max_quiet(runs: Sequence[Settings]) -> float:
    """The most that any of them is allowed."""
    limits = [each.max_quiet for each in runs]
    return max(limits) if all(limits) else 0.0


def _sandbox(caller: Caller, home: Home, branch: Branch, runs: Sequence[WorktreeRun]) -> Settings | None:
    """Return the sandbox for the check, or None if no run on the branch was sandboxed. It allows what those had."""
    confined = [allowances_of(own.settings) for own in runs if own.settings and own.settings.sandbox]
    live = {run.handle: each for run, each in roster_of(home).naming("sandbox") if each.sandbox and each.worktree}
    for own in runs:
        live.pop(own.tree.handle, None)
    origins = {state.origin.commit for own in runs if (state := own.tree.read())}
    for start in [tip] if (tip := branch.tip()) else origins:
        confined += held_by(runs[0].tree.storage, start, live)
    config, last = load_config(caller), runs[-1].settings
    if not (last and (confined or config.always or any(own.tree.repository.is_sandboxed for own in runs))):
        return None
    united = {name: [each for run in confined for each in run[name]] for name in ALLOWANCES}
    settings = last._replace(sandbox=filled(Sandbox(), united), worktree=filled(last.in_worktree, united))
    return with_allowances(caller, config, settings)
