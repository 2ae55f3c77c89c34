"""Making one run's changes into a commit on top of another, or saying why that cannot be done."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from ..core.calls import listed, printable
from ..core.changes import Change
from ..core.commits import MODEL_TRAILER, RUN_TRAILER, Message
from ..core.errors import SubagentError
from ..results.records import Landing
from ..store.paths import Home
from ..system.git import Git
from ..worktrees.lending import changes_dependencies
from ..worktrees.merging import Merge, marked, merge
from ..worktrees.messages import message_of
from ..worktrees.moving import lacking
from ..worktrees.opening import exclusive
from ..worktrees.runs import WorktreeRun, less_resolved
from ..worktrees.state import Delta, WorktreeState
from ..worktrees.taken import base_after, landed_in
from ..worktrees.trees import changes, compare_ahead, patched, with_files_of
from . import fix
from .branch import Branch
from .fix import Retry


class MergedRun(NamedTuple):
    """A run that is merged."""

    own: WorktreeRun
    landing: Landing
    held: Delta
    """As much of its work as the branch then holds."""
    head: str | None
    repair: Retry
    """The tree that the child starts from if the check fails."""
    message: str
    unaccepted: Sequence[Change]
    is_verified: bool
    turns: int
    has_commit: bool
    """This step, or an earlier landing, has put a commit of its own on the branch."""
    is_whole: bool
    """False if it leaves some of its changes to the run that has resolved their conflict."""

    @property
    def changes_dependencies(self) -> bool:
        return changes_dependencies(each.path for each in self.unaccepted)


class Obstacle(Exception):
    """A run cannot land. With `retry`, its child may mend that. `way_out` is for a person."""

    def __init__(self, own: WorktreeRun, cause: str, retry: Retry | None = None, way_out: str = "") -> None:
        super().__init__(f"{cause}\n{way_out}".strip())
        self.own, self.cause, self.retry, self.way_out = own, cause, retry, way_out


def look_ahead(branch: Branch, runs: Sequence[WorktreeRun]) -> None:
    """Spare `merge_run` two calls to git for each run that is packed. Any error is left for `merge_run` to report."""
    with suppress(SubagentError):
        compare_ahead(branch.git, [packed.work for own in runs if (packed := own.tree.state().packed)])


def merge_run(home: Home, branch: Branch, own: WorktreeRun, tip: str, chain: Sequence[WorktreeRun]) -> MergedRun:
    git, tree = branch.git, own.tree
    try:
        with exclusive(home, tree.git):
            state, work = own.state(), tree.work()
    except SubagentError as error:
        raise Obstacle(own, str(error)) from None
    if state and (not state.has_completed or (now := own.state()) is None or now.work_mark != state.work_mark):
        raise Obstacle(own, "it was given more work while `land` was running")
    earlier = landed_in(git, tree.handle, tree.state(), tip)
    base, result = base_after(git, earlier.work if earlier else None, work), work.delta.tree
    made, stored = changes(git, base, result), tree.state()
    if stored.replacing and any(git.descends(tip, each) for each in stored.replacing.commits):
        raise Obstacle(own, f"a `land --onto {stored.replacing.onto}` has not got to its end; run that again")
    if objection := own.objection(work, made) or (None if stored.first_commit else lacking(tree, work, tip, tip)):
        raise Obstacle(own, objection)
    below = tip if earlier else _with_earlier_turns(git, own, stored, tip)
    merged = merge(git, base, below, taken := less_resolved(chain, own, base, work))
    if merged.conflicts and state and stored.unmoved and stored.unmoved.turns + 1 == state.turns and not earlier:
        merged = _as_before_its_fix(git, merged, stored, tip)
    if merged.conflicts:
        raise _conflict(branch, own, base, tip, taken, merged)
    if merged.lost:
        raise Obstacle(own, f"a merge driver would drop what the branch has in: {listed(merged.lost)}")
    message = ""
    if changes(git, tip, merged.tree):
        if objection := own.unreviewed(work):
            raise Obstacle(own, objection)
        message = signed(message_of(tree, own.run, work, earlier), [own])
        landing = landing_of(branch, own, "landed", branch.commit(merged.tree, tip, message))
    else:
        landing = landing_of(branch, own, "already landed" if earlier else "no changes")
    if merged.dropped:
        landing.warnings.append(f"a merge driver dropped its changes to {listed(merged.dropped)}")
    if landing.result != "already landed":
        landing.warnings += own.warnings(work)
    held = patched(git, result, (each.undone for each in made if each.path in merged.dropped))
    return MergedRun(
        own,
        landing,
        Delta(work.delta.base, held),
        work.head,
        Retry(tip, taken, merged.tree, fix.REPAIR),
        message,
        changes(git, own.accepted_base(work), result),
        own.is_verified(work),
        state.turns if state else 0,
        has_commit=bool(landing.commit or earlier),
        is_whole=taken == result,
    )


def stands_on(git: Git, stored: WorktreeState, tip: str) -> dict[str, list[str]]:
    """The commits of each run that this one was brought up to, or started from, and that `tip` lacks."""
    form, found = f"--format=%H %(trailers:key={RUN_TRAILER},valueonly,separator=%x20)", dict[str, list[str]]()
    for commit, *handles in map(
        str.split, git("log", "--reverse", form, stored.origin.start, f"^{tip}", "--").splitlines()
    ):
        for handle in handles:
            found.setdefault(handle, []).append(commit)
    return found


def _with_earlier_turns(git: Git, own: WorktreeRun, stored: WorktreeState, tip: str) -> str:
    """The tip's files, with what the run had landed elsewhere before it was sent back. Its worktree stands on that."""
    files, handle = tip, own.tree.handle
    commits = stands_on(git, stored, tip).get(handle, []) if stored.first_commit else []
    if commits and git(
        "log", "-1", "-F", f"--grep={RUN_TRAILER}: {handle}", "--format=%H", tip, f"^{stored.origin.start}", "--"
    ):
        return tip
    for commit in commits:
        if (merged := merge(git, f"{commit}^", files, commit)).conflicts:
            raise Obstacle(
                own,
                f"its earlier commit {commit[:10]} conflicts in: {listed(merged.conflicts)}",
                way_out="Merge that commit first.",
            )
        files = merged.tree
    return files


def _as_before_its_fix(git: Git, merged: Merge, stored: WorktreeState, tip: str) -> Merge:
    """Where it has only resolved a conflict with work that this branch lacks, its own version needs none of that."""
    assert stored.unmoved
    plain = merge(git, stored.unmoved.work.base, tip, stored.unmoved.work.tree)
    if git.descends(tip, stored.origin.commit) or {*plain.conflicts}.intersection(merged.conflicts):
        return merged
    return Merge(with_files_of(git, merged.tree, plain.tree, merged.conflicts))


def landing_of(
    branch: Branch, own: WorktreeRun, result: str, commit: str | None = None, error: str | None = None
) -> Landing:
    return Landing(own.tree.handle, own.name, result, branch.name, commit, error, [])


def signed(message: Message, runs: Sequence[WorktreeRun]) -> str:
    """The message with our trailers."""
    models = (state.last.model for own in runs if (state := own.state()) and state.last.model)
    named = [f"{RUN_TRAILER}: {own.tree.handle}" for own in runs]
    return str(message.with_trailers([*named, *(f"{MODEL_TRAILER}: {printable(model)}" for model in models)]))


def _conflict(branch: Branch, own: WorktreeRun, base: str, tip: str, result: str, merged: Merge) -> Obstacle:
    git, origin = branch.git, own.tree.state().origin
    if origin.commit != origin.snapshot:
        without = merge(git, origin.snapshot, base, origin.commit)  # What it was given, less the uncommitted work.
        needed = {*without.conflicts, *merge(git, base, without.tree, result).conflicts} & {*merged.conflicts}
        if needed:
            cause = f"its changes conflict, since they need your uncommitted work in: {listed(sorted(needed))}"
            advice = f"Commit that work on {branch.name}, or use `subagent apply {own.tree.handle}`."
            return Obstacle(own, f"{cause}\n{advice}")
    cause = f"its changes conflict in: {listed(merged.conflicts)}"
    # As in a binary file, or one that a side has deleted. One side's change would simply replace the other's.
    if unmarked := sorted({*merged.conflicts} - {*marked(git, merged.tree)}):
        return Obstacle(own, cause, way_out=f"git cannot merge {listed(unmarked)}, so a person must choose a version.")
    return Obstacle(own, cause, Retry(tip, result, merged.tree, fix.RESOLVE))
