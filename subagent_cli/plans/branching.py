"""The branch of a plan that lands itself: where it starts, making it, and how its check fares there."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence

from ..core.calls import FailedCommand, counted, listed
from ..core.commits import RUN_TRAILER
from ..core.errors import InputError
from ..core.settings import Settings
from ..landing.branch import check_branch, checked_out
from ..landing.surroundings import lenders, sandbox_for, sandboxed_work, scratch_for, using
from ..landing.trial import PlansCheck, Trial
from ..store.locks import is_held
from ..store.plans import StoredPlan, Verdicts
from ..system.caller import Caller
from ..system.checkout import DETACHED, branch_of
from ..system.git import Git
from ..worktrees.origins import find_repository
from ..worktrees.storage import Storage
from ..worktrees.trees import tree_of
from .reading import Written

Warn = Callable[[str], None]


def with_branch(caller: Caller, plan: StoredPlan, written: Written, warn: Warn) -> StoredPlan:
    """The plan, with the branch that its file names. Nothing is made yet."""
    if plan.branch and plan.branch != _name_of(plan, written):
        raise InputError(
            f"this plan lands on {plan.branch}, and that cannot change. "
            "To put its work on another branch too, use `subagent land --all --branch NAME`"
        )
    if plan.branch or not (name := _name_of(plan, written)):
        return plan
    if len(bases := {table["base"] for table in written.tables if "base" in table}) > 1:
        raise InputError("all tasks start from it, so they can have only one `base`")
    base = bases.pop() if bases else None
    git = Git(find_repository(Git(plan.root, caller.env), base, "a plan with a branch"), caller.env)
    check_branch(git, name, "name")
    if where := checked_out(git, name):
        raise InputError(f"{name} is checked out in {where}, so nothing could land; switch away, or name another")
    yours, tip, users = git.commit_of(base or "HEAD") or "", git.commit_of(f"refs/heads/{name}"), branch_of(git)
    if tip and (behind := int(git("rev-list", "--count", f"{tip}..{yours}"))):
        warn(f"the tasks start from {name}, which exists already, and lacks {counted(behind, 'commit')} of yours")
    if dirty := [path for path in _uncommitted(git) if f"{git.folder}/{path}" != plan.path]:
        warn(f"the tasks start from a commit, and will not see your uncommitted changes to: {listed(dirty, 5)}")
    subfolder = os.path.relpath(caller.folder(), plan.root) if plan.started_in == plan.root else "."
    return plan._replace(
        branch=name, start=tip or yours, base=base or (None if users == DETACHED else users), subfolder=subfolder
    )


def _name_of(plan: StoredPlan, written: Written) -> str | None:
    """Shards do not talk to each other, so each has a branch of its own."""
    return f"{written.branch}-{plan.shard.replace('/', 'of')}" if written.branch and plan.shard else written.branch


def _uncommitted(git: Git) -> list[str]:
    return [entry[3:] for entry in git.paths("status", "--porcelain", "--no-renames", "--ignore-submodules")]


def branch_problems(caller: Caller, plan: StoredPlan, tasks: Mapping[str, Settings]) -> Iterator[tuple[str, str]]:
    """Each task starts from the others' code, so one with no sandbox would run what a sandboxed child wrote."""
    with_worktree = {name: each for name, each in tasks.items() if each.worktree}
    if not (plan.branch and with_worktree):
        return
    git = Git(plan.root, caller.env)
    storage, unconfined = (
        Storage(git, git.common_folder()),
        [name for name, each in with_worktree.items() if not each.sandbox],
    )
    if not storage.is_in_use:
        storage.git = git
    tip = git.commit_of(f"refs/heads/{plan.branch}")
    if unconfined and (len(unconfined) < len(with_worktree) or (tip and sandboxed_work(caller.home, storage, tip))):
        yield (
            unconfined[0],
            f"it would run sandboxed children's code from {plan.branch}; put `sandbox = true` in [defaults]",
        )
    for name, each in with_worktree.items():
        if each.repository != plan.root:
            advice = "give it `worktree = false`, or a plan of its own"
            yield name, f"it is in {each.repository}, and the branch is in {plan.root}; {advice}"


def new_start(caller: Caller, plan: StoredPlan, *, has_landed: bool) -> str | None:
    """Where to make the branch, or None if it exists. One that is gone may have been merged into the user's own."""
    git = Git(plan.root, caller.env)
    if git.commit_of(f"refs/heads/{plan.branch}"):
        return None
    return (git.commit_of(plan.base or "HEAD") or git.commit_of("HEAD") or plan.start) if has_landed else plan.start


def make_branch(caller: Caller, plan: StoredPlan) -> None:
    git = Git(plan.root, caller.env)
    git("update-ref", "--create-reflog", "-m", "subagent batch", f"refs/heads/{plan.branch}", plan.start, "")


def unmake_branch(caller: Caller, plan: StoredPlan) -> None:
    """git refuses if the branch has moved since."""
    Git(plan.root, caller.env)("update-ref", "-d", f"refs/heads/{plan.branch}", plan.start)


def on_branch(caller: Caller, plan: StoredPlan) -> set[str]:
    """The handles of the runs whose commits the plan's branch has, or the user's own."""
    tips = [f"refs/heads/{plan.branch}", plan.base or "HEAD", f"^{plan.start}"]
    form = f"--format=%(trailers:key={RUN_TRAILER},valueonly)"
    return set(Git(plan.root, caller.env)("log", "--ignore-missing", form, *tips, "--").split())


def judge_start(
    caller: Caller, plan: StoredPlan, tasks: Sequence[Settings], say: Warn, *, again: bool
) -> FailedCommand | None:
    """Run the plan's check on its branch as that is now, unless it has been. A failure can be tried `again`."""
    assert plan.branch and plan.check
    git, verdicts = Git(plan.root, caller.env), Verdicts(caller.home.session(plan.session), plan.check)
    if not (tasks and (tip := git.commit_of(f"refs/heads/{plan.branch}"))):
        return None
    tree = tree_of(git, tip)
    if (known := verdicts.failure(tree)) == "" or (known and not again):
        return _as_failure(known)
    storage, caller = Storage(git, git.common_folder()), caller._replace(given_cwd=plan.cwd)
    tasks = [*map(_in_place, tasks)]
    storage.reserve(name := f"plan-{plan.name}")
    try:
        sandbox = sandbox_for(caller, tasks, sandboxed_work(caller.home, storage, tip))
        scratch = scratch_for(caller, storage, plan.branch, tasks, sandbox)
        if is_held(scratch.lock):  # Whoever is landing has run it.
            return _as_failure(verdicts.failure(tree))
        with using(scratch, plan.branch, say):
            check = PlansCheck(verdicts, lenders(caller, storage.git, plan))
            return Trial(scratch, storage.git, plan.branch, tasks, plan.check, None, say, check).judge(
                storage, tip, tip
            )
    finally:
        storage.forget(name)


def _as_failure(verdict: str | None) -> FailedCommand | None:
    return FailedCommand(verdict) if verdict else None


def _in_place(task: Settings) -> Settings:
    """A task that has no run has no worktree yet, so its folder is still in the repository."""
    worktree = task.in_worktree
    return task._replace(worktree=worktree._replace(path=worktree.path or worktree.repository))
