"""What a plan's branch holds, and what stands in its way. git is asked, since the user may have changed the branch."""

import re
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from ..core.calls import listed
from ..core.commits import RUN_TRAILER
from ..core.errors import SubagentError
from ..core.settings import Settings
from ..landing.branch import checked_out, waiting_words
from ..results.needs import Trouble, rebuilding
from ..results.records import Branch
from ..session.plans import Member, due, runs_of
from ..store.locks import has_holder, is_held, is_shared
from ..store.plans import StoredPlan, Verdicts
from ..system.caller import Caller
from ..system.git import Git
from ..worktrees.merging import Merge, joined
from ..worktrees.trees import tree_of
from .report_runs import Reported

_MEND = "Make the check pass, without weakening it"


class Commit(NamedTuple):
    id: str
    tree: str
    handles: Sequence[str]
    message: str


def commits_of(git: Git, plan: StoredPlan) -> list[Commit]:
    """Those that a pull request would show, oldest first. The plan's own count even once they are merged."""
    form = f"--format=%H%n%T%n%(trailers:key={RUN_TRAILER},valueonly,separator=%x20)%n%B"
    log, tip = ("log", "--reverse", "--no-merges", "--ignore-missing", form), f"refs/heads/{plan.branch}"
    if not git.commit_of(tip):
        return []

    def since(commit: str) -> list[Commit]:
        fields = (entry.split("\n", 3) for entry in git.paths(*log, tip, f"^{commit}", "--"))
        return [Commit(id, tree, handles.split(), message) for id, tree, handles, message in fields]

    unmerged = since((plan.base and git.commit_of(plan.base)) or plan.start)
    ids = {each.id for each in unmerged}
    return [*(each for each in since(plan.start) if each.handles and each.id not in ids), *unmerged]


def read_branch(caller: Caller, plan: StoredPlan, found: Sequence[Reported]) -> tuple[Branch | None, list[Trouble]]:
    """It adds to the troubles of the runs, and returns those of the plan as a whole."""
    session, runs = caller.home.session(plan.session), runs_of(caller.home, plan)
    lacking = [name for key, name in plan.tasks.items() if key not in runs]
    again, troubles = (
        _again(plan),
        list(_about_spawning(plan, lacking, is_spawning=is_shared(session.filling), found=found)),
    )
    if not plan.branch:
        return None, troubles
    handles = {run.handle for run, _ in runs.values()}
    tasks = [each for each in found if each.run.handle in handles and each.settings and each.settings.worktree]
    branch, commits = (
        Branch(plan.branch, len(tasks) + len(lacking) + len(plan.deferred) + _over(plan), check=plan.check),
        list[Commit](),
    )
    merged = set[str]()
    with suppress(SubagentError):  # The repository may be gone.
        git = Git(plan.root, caller.env)
        branch.commit, commits = git.commit_of(f"refs/heads/{plan.branch}"), commits_of(git, plan)
        troubles += _about_its_check(caller, git, plan, branch, tasks)
        troubles += _about_its_base(git, plan, branch)
        merged = set() if branch.commit else _merged(git, plan, [commit for each in tasks for commit in each.commits])
    reverted = {id for commit in commits for id in re.findall(r"This reverts commit (\w+)", commit.message)}
    held = {handle for commit in commits if commit.id not in reverted for handle in commit.handles} | merged
    for each in tasks:
        _count(plan, branch, each, is_held=each.run.handle in held)
    removed = {key: name for key, name in plan.tasks.items() if key not in runs and key not in plan.unspawned}
    lost = [name for key, name in removed.items() if plan.handles.get(key) not in held]
    branch.commits, branch.landed = len(commits), branch.landed + len(removed) - len(lost)
    if lost:
        troubles.append(
            Trouble("gone", f"these were removed, and the branch has no work of theirs: {listed(lost)}", command=again)
        )
    if not branch.commit:  # Only `batch` makes it anew.
        for each in tasks:
            each.troubles[:] = [one._replace(command=again) if one.kind == "left_out" else one for one in each.troubles]
    return branch, [*troubles, *_about_waiting(caller, plan, tasks)]


def _again(plan: StoredPlan) -> str:
    """The command that starts the plan again."""
    session = f"--session={shlex.quote(plan.session)}"
    if plan.path.endswith("/-"):
        return f"subagent resume --all {session}"
    shard = f" --shard {plan.shard}" if plan.shard else ""
    return f"cd {shlex.quote(plan.cwd)} && subagent batch {shlex.quote(plan.path)} {session}{shard}"


def _over(plan: StoredPlan) -> int:
    return sum(max(0, count - most) for count, most in plan.counts.values())


def _about_spawning(
    plan: StoredPlan, lacking: Sequence[str], *, is_spawning: bool, found: Sequence[Reported]
) -> Iterator[Trouble]:
    surveys = [each for each in found if each.settings and each.settings.key and each.settings.key.text in plan.surveys]
    if plan.problem:
        yield Trouble("unstarted", plan.problem, command=_again(plan))
    elif lacking and plan.unspawned and not is_spawning:
        yield Trouble("unstarted", f"spawning was cut off before it came to: {listed(lacking)}", command=_again(plan))
    elif plan.deferred and not is_spawning and all(each.state.has_ended for each in surveys):
        yield Trouble("unstarted", f"these wait for a survey's list: {listed(plan.deferred)}", command=_again(plan))
    for name, (count, most) in plan.counts.items():
        if count > most:
            words = f"{name} has only the first {most} of {count} items; for all, give it `max_items = {count}` first"
            yield Trouble("too_many", words, command=_again(plan))


def _count(plan: StoredPlan, branch: Branch, task: Reported, *, is_held: bool) -> None:
    if any(each.kind == "half_rebuilt" for each in task.troubles):
        task.troubles[:] = [each for each in task.troubles if each.kind != "left_out"]
    elif task.state.is_left_out:  # The plan tries again by itself, with its own groups and reviews.
        usual = (
            each._replace(command=each.command or "subagent resume RUNS MORE") if each.kind == "left_out" else each
            for each in task.troubles
        )
        task.troubles[:] = list(usual)
    elif (landing := task.state.landing) and not landing.has_commit:
        branch.unchanged += 1
    elif landing and is_held:
        task.troubles[:] = [each for each in task.troubles if each.kind != "gone"]
        branch.landed += 1
    elif landing and all(each.kind != "gone" for each in task.troubles):
        task.troubles.append(
            Trouble("gone", f"it landed, but {plan.branch} no longer has its commit", branch=branch.name)
        )


def _about_its_check(
    caller: Caller, git: Git, plan: StoredPlan, branch: Branch, tasks: Sequence[Reported]
) -> Iterator[Trouble]:
    if not (plan.check and branch.commit):
        return
    verdicts = Verdicts(caller.home.session(plan.session), plan.check)
    failure, branch.failed_at_start = (
        verdicts.failure(tree_of(git, branch.commit)),
        bool(verdicts.failure(tree_of(git, plan.start))),
    )
    if failure is not None:
        branch.check_result = "failed" if failure else "passed"
    if failure:
        name, session = f"mend-{branch.commit[:7]}", f"--session={plan.session}"
        spawn = [
            "spawn",
            "--wait",
            f"--name={name}",
            session,
            f"--cwd={plan.cwd}",
            "--worktree",
            f"--base={branch.name}",
            f"--check={plan.check}",
            *_like(tasks[-1].settings if tasks else None),
            _MEND,
        ]
        steps = (spawn, ["land", name, session, f"--branch={branch.name}", "--fix"])
        yield Trouble("broken_check", failure, command=" && ".join(shlex.join(["subagent", *step]) for step in steps))


def _merged(git: Git, plan: StoredPlan, landed: Sequence[str]) -> set[str]:
    """The runs of a deleted branch whose work the user's own has, be it in one commit for them all."""
    base, found = git.commit_of(plan.base or "HEAD"), set[str]()
    for tip in git("merge-base", "--independent", *set(landed)).split() if base and landed else ():
        if base and not (both := _trial_merge(git, base, tip)).conflicts and both.tree == tree_of(git, base):
            found.update(
                git("log", f"--format=%(trailers:key={RUN_TRAILER},valueonly)", tip, f"^{plan.start}", "--").split()
            )
    return found


def _trial_merge(git: Git, ours: str, theirs: str) -> Merge:
    """It leaves nothing in the repository."""
    with tempfile.TemporaryDirectory() as objects:
        return joined(git._replace(objects=(objects, f"{git.common_folder()}/objects")), ours, theirs)


def _like(task: Settings | None) -> Iterator[str]:
    """The flags that give a new run this task's model, set-up and sandbox."""
    if not task:
        return
    values = {"model": [task.models.name], "setup": [task.in_worktree.setup], "copy": task.in_worktree.copy}
    if task.sandbox:
        yield "--sandbox"
        values |= {
            "allow-read": task.sandbox.allow_read,
            "allow-write": task.sandbox.allow_write,
            "allow-host": task.sandbox.allow_host,
        }
    yield from (f"--{name}={each}" for name, given in values.items() for each in dict.fromkeys(given) if each)


def _about_its_base(git: Git, plan: StoredPlan, branch: Branch) -> Iterator[Trouble]:
    base, branch.base = plan.base and git.commit_of(plan.base), plan.base
    if not (base and branch.commit) or git.descends(base, branch.commit):
        return
    branch.behind = int(git("rev-list", "--count", f"{branch.commit}..{base}"))
    branch.conflicts = list(_trial_merge(git, base, branch.commit).conflicts) if branch.behind else []
    if branch.conflicts:
        yield Trouble(
            "conflicts", listed(branch.conflicts), command=rebuilding(plan.base or "", plan.session, branch.name)
        )


def _about_waiting(caller: Caller, plan: StoredPlan, tasks: Sequence[Reported]) -> Iterator[Trouble]:
    ready = {
        each.run for each in due(plan, [Member(each.run, each.settings, each.state) for each in tasks if each.settings])
    }
    is_unfinished = ready or any(not each.state.has_ended for each in tasks)
    if is_unfinished and (words := waiting_words(caller, plan)):
        where = checked_out(Git(plan.root, caller.env), plan.branch or "") or ""
        command = (
            ["git", "-C", where, "switch", "--detach"] if where.startswith("/") else ["git", "-C", plan.root, "status"]
        )
        yield Trouble("checked_out", words, command=shlex.join(command))
    if not (is_held(plan.lock(caller.home)) or has_holder(caller.home.session(plan.session))):
        for each in (each for each in tasks if each.run in ready):
            each.troubles.append(Trouble("unlanded", "landing was cut off, as by a reboot"))
