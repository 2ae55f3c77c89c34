"""Putting runs on a branch: which runs, and held to which check."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from ..core import state
from ..core.calls import listed
from ..core.errors import InputError, QuestionError, RunError, SubagentError, UnknownRunError
from ..core.landing import record
from ..core.settings import Settings
from ..core.state import phase
from ..landing.branch import Branch
from ..landing.hooks import Hooks
from ..landing.patches import patches_of
from ..landing.queue import Listeners, Queue
from ..landing.rebuild import Onto, Rebuild
from ..landing.surroundings import lenders, sandbox_for, sandboxed_work, scratch_for, using
from ..landing.trial import PlansCheck, Trial
from ..request.message import Content
from ..results.records import Landing
from ..results.types import Status
from ..session.family import in_reach
from ..session.plans import runs_of
from ..session.steps import blocking, only
from ..store.journal import Journal
from ..store.paths import RunFolder
from ..store.plans import StoredPlan, Verdicts, plans_of, read_plan, save_plan
from ..store.settings import load_settings
from ..store.sockets import poke
from ..system.caller import Caller
from ..worktrees.runs import WorktreeRun, chain_of, open_run
from .batch import starting
from .resume import resume
from .send import accept
from .wait import Wait, until_answered

__all__ = ["How", "Listeners", "land", "plans_branch", "with_worktrees"]
PLANS_GROUP = 20
_LONGEST_FIX = 900.0


class How(NamedTuple):
    """With a `check` of None, that of the branch's plan is used, or else the runs' own."""

    branch: str
    check: str | None = None
    fix: bool = False
    group: int = 1
    verify: bool = True
    onto: str | None = None
    is_unattended: bool = False


class _Children(NamedTuple):
    caller: Caller
    is_unattended: bool = False

    def tell(self, run: RunFolder, words: str, id: str) -> None:
        if phase((journal := Journal(run)).refresh(), has_worker=True) in ("stopped", "failed"):
            resume(self.caller, run, {})
        accept(self.caller, journal, load_settings(run), Content(words, is_fix=True), follow_up=True, id=id)

    def await_answer(self, run: RunFolder) -> None:
        """A plan lands the others first if the fix takes long, or waits for a provider."""

        def look(status: Status) -> None:
            if self.is_unattended and status.paused_until:
                raise RunError("its fix waits for a provider")

        patience = _LONGEST_FIX if self.is_unattended else None
        only(blocking(until_answered(Wait(Journal(run), self.caller), patience, look)))


def with_worktrees(runs: Sequence[RunFolder]) -> list[RunFolder]:
    """The worktree runs. Those that others build on come last, so that each can land alone if its chain fails.

    One that is damaged raises, since it might hold back another.
    """
    settings = {run: load_settings(run) for run in runs}
    built_on = {handle for each in settings.values() for handle in each.order.lineage}
    return sorted((run for run in runs if settings[run].worktree), key=lambda run: run.handle in built_on)


def plans_branch(runs: Sequence[RunFolder]) -> str:
    """The branch of these runs' plan."""
    names = {plan.branch for session in {run.session for run in runs} for plan in plans_of(session) if plan.branch}
    if len(names) != 1:
        raise InputError("give --branch NAME, for the branch to make or extend")
    return names.pop()


def land(caller: Caller, runs: Sequence[RunFolder], how: How, listeners: Listeners) -> list[Landing]:
    if not (chains := [_chain(caller, open_run(caller, run), how) for run in runs]):
        raise InputError("there is nothing to land: no run with a worktree was given")
    checkouts = {chain[-1].tree.git.folder: chain[-1].tree.storage for chain in chains}
    if len({storage.git_folder for storage in checkouts.values()}) > 1:
        raise InputError(
            f"these runs are in different repositories, {listed(sorted(checkouts))}; land one repository at a time"
        )
    branch = Branch(storage := chains[0][-1].tree.storage, how.branch)
    onto = None if how.onto is None else _onto(branch, how.onto)
    on_branch = _runs_on(caller, branch, onto) if onto else {}
    every = list((on_branch | {own.tree.handle: own for chain in chains for own in chain}).values())
    if onto:
        _await_turns(caller, every, listeners.say)
    settings = [own.settings for own in every if own.settings]
    plans = [plan for each in {run.session for run in runs} for plan in plans_of(each) if plan.branch]
    here = (plan for plan in plans if plan.root in checkouts or not os.path.exists(plan.root))
    plan, plans_check, check = next((each for each in here if each.branch == how.branch), None), None, how.check
    if plan and plan.check and check is None:
        caller, check = caller._replace(given_cwd=plan._replace(root=storage.git.folder).cwd), plan.check
        plans_check = PlansCheck(Verdicts(caller.home.session(plan.session), check), lenders(caller, branch.git, plan))
        settings = [*(each for _, each in runs_of(caller.home, plan).values() if each.worktree), *settings]
    hooks = found if how.verify and (found := Hooks(branch.git)).events else None
    has_checks = any(each.verification.check for each in settings) if check is None else check
    scratch = scratch_for(
        caller, storage, how.branch, settings, _sandbox(caller, branch, every) if has_checks or hooks else None
    )
    with using(scratch, how.branch, listeners.say):
        trial = Trial(scratch, branch.git, how.branch, settings, check, hooks, listeners.say, plans_check)
        children = _Children(caller, how.is_unattended)
        listeners, rebuilt = listeners._replace(record=partial(_record, plans)), list[Landing]()
        if onto and (old := branch.tip()):
            on_branch |= _runs_on(caller, branch, onto)  # More may have landed meanwhile.
            size = max(how.group, PLANS_GROUP) if plans_check else how.group
            rebuilt = Rebuild(children, caller.home, branch, trial, on_branch, onto, listeners, size).run(old)
            if plan:
                _note_base(caller, plan, onto)
        if tip := branch.tip():
            trial.judge_once(storage, tip, tip)
        done = {each.handle for each in rebuilt}
        if not (rest := [chain for chain in chains if chain[-1].tree.handle not in done]):
            return rebuilt
        quiet = listeners._replace(tell=lambda each: None if each.handle in done else listeners.tell(each))
        may_fix, first = how.fix or bool(onto), onto and onto.commit
        queue = Queue(children, caller.home, branch, trial, rest, quiet, may_fix=may_fix, size=how.group, first=first)
        return [*rebuilt, *(each for each in queue.run() if each.handle not in done)]


def _onto(branch: Branch, name: str) -> Onto:
    if not (commit := branch.git.commit_of(name)):
        raise InputError(f"--onto {name} is not a commit of {branch.git.folder}")
    return Onto(name, commit)


def _runs_on(caller: Caller, branch: Branch, onto: Onto) -> dict[str, WorktreeRun]:
    """The runs whose commits are to be made again."""
    tip, found = branch.tip(), dict[str, WorktreeRun]()
    handles = (
        handle for patch in (patches_of(branch.git, tip, onto.commit) if tip else ()) for handle in patch.handles
    )
    for run in in_reach(caller, [*filter(None, map(caller.home.find, dict.fromkeys(handles)))]):
        with suppress(SubagentError):
            if (own := open_run(caller, run)).tree.storage.git_folder == branch.storage.git_folder:
                found[run.handle] = own
    return found


def _await_turns(caller: Caller, runs: Sequence[WorktreeRun], say: Callable[[str], None]) -> None:
    """A reviewer's comments may only just have been sent. A run that cannot finish is left for the queue."""
    for own in runs:
        with suppress(RunError, QuestionError):
            if own.run and Journal(own.run).refresh().goes_on_alone:
                say(f"{own.label}: waiting for its turn to end")
                _Children(caller).await_answer(own.run)


def _note_base(caller: Caller, plan: StoredPlan, onto: Onto) -> None:
    with starting(caller, plan.path):
        if now := read_plan(caller.home, plan.name):
            save_plan(caller.home, now._replace(start=onto.commit, base=onto.name))


def _chain(caller: Caller, own: WorktreeRun, how: How) -> list[WorktreeRun]:
    """A run that started from its plan's branch has found there all that it builds on."""
    has_all = how.is_unattended and own.settings and own.settings.order.from_branch
    return [own] if has_all else chain_of(caller, own)


def _record(plans: Sequence[StoredPlan], own: WorktreeRun, turns: int, landing: state.Landing) -> None:
    """For a run of a plan, only the plan's own branch counts."""
    key = own.settings.key.text if own.settings and own.settings.key else ""
    branches = {plan.branch for plan in plans if key in plan.tasks}
    if own.run and landing.branch in (branches or [landing.branch]):
        with suppress(UnknownRunError):
            Journal(own.run).decide(record, turns, landing)
        poke(own.run)


def _sandbox(caller: Caller, branch: Branch, runs: Sequence[WorktreeRun]) -> Settings | None:
    starts = [tip] if (tip := branch.tip()) else {state.origin.commit for own in runs if (state := own.tree.read())}
    earlier = [each for start in starts for each in sandboxed_work(caller.home, runs[0].tree.storage, start)]
    is_needed = any(own.tree.repository.is_sandboxed for own in runs)
    return sandbox_for(caller, [own.settings for own in runs if own.settings], earlier, is_needed=is_needed)
