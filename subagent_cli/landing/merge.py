"""Making one run's changes into a commit on top of another, or saying why that cannot be done."""

from typing import NamedTuple

from ..core.calls import listed
from ..core.errors import SubagentError
from ..results.types import Landing
from ..store.paths import Home
from ..worktrees.branch import own_messages
from ..worktrees.merging import Merge, marked, merge
from ..worktrees.opening import exclusive
from ..worktrees.runs import WorktreeRun
from ..worktrees.state import Delta, Landed
from ..worktrees.taken import base_after, landed_in
from ..worktrees.trees import changes, patched, with_files_of
from ..worktrees.worktree import Work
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


class Obstacle(Exception):
    """A run cannot land. With `retry`, its child may mend that."""

    def __init__(self, own: WorktreeRun, cause: str, retry: Retry | None = None) -> None:
        self.own, self.cause, self.retry = own, cause, retry


def merge_run(home: Home, branch: Branch, own: WorktreeRun, tip: str) -> MergedRun:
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
    if objection := own.objection(work, made := changes(git, base, result), tip, tip):
        raise Obstacle(own, objection)
    merged = merge(git, base, tip, result)
    if merged.conflicts:
        raise _conflict(branch, own, base, tip, result, merged)
    if changes(git, tip, merged.tree):
        new = branch.commit(merged.tree, tip, message_of(own, work, earlier), tree.handle)
        landing = landing_of(branch, own, "landed", new)
    else:
        landing = landing_of(branch, own, "already landed" if earlier else "no changes")
    if merged.dropped:
        landing.warnings.append(f"a merge driver dropped its changes to {listed(merged.dropped)}")
    if landing.result != "already landed":
        landing.warnings += own.warnings(work)
    held = patched(git, result, (each.undone for each in made if each.path in merged.dropped))
    return MergedRun(own, landing, Delta(work.delta.base, held), work.head, Retry(tip, result, merged.tree, fix.REPAIR))


def landing_of(
    branch: Branch, own: WorktreeRun, result: str, commit: str | None = None, error: str | None = None
) -> Landing:
    name = (state := own.state()) and state.name
    return Landing(own.tree.handle, name, result, branch.name, commit, error, [])


def message_of(own: WorktreeRun, work: Work, earlier: Landed | None) -> str:
    """The commit message: that of the child's own commits, if it made any. A fix does not change it."""
    if kept := own.tree.state().message:
        return kept
    known = [work.delta.base, earlier.head if earlier else None, own.tree.git.commit_of("HEAD")]
    return (own_messages(own.tree, work.head, known) if work.head else "") or own.description()


def _conflict(branch: Branch, own: WorktreeRun, base: str, tip: str, result: str, merged: Merge) -> Obstacle:
    git, origin = branch.git, own.tree.state().origin
    if origin.commit != origin.snapshot:
        without = merge(git, origin.snapshot, base, origin.commit)  # What it was given, less the uncommitted work.
        needed = {*without.conflicts, *merge(git, base, without.tree, result).conflicts} & {*merged.conflicts}
        if needed:
            cause = f"its changes conflict, since they need your uncommitted work in: {listed(sorted(needed))}"
            advice = f"Commit that work on {branch.name}, or use `subagent apply {own.tree.handle}`."
            return Obstacle(own, f"{cause}\n{advice}")
    # Where git can write no markers, as in a binary file, the child keeps its own version.
    retry = Retry(tip, result, merged.tree, fix.RESOLVE)
    if unmarked := sorted({*merged.conflicts} - {*marked(git, merged.tree)}):
        retry = retry._replace(
            tree=with_files_of(git, merged.tree, result, unmarked),
            advice=fix.RESOLVE + fix.UNMARKED.format(paths=listed(unmarked)),
            warning=f"git could not merge {listed(unmarked)}, so the child chose a version",
        )
    return Obstacle(own, f"its changes conflict in: {listed(merged.conflicts)}", retry)
