"""Merging the work of a run, and of those that it builds on, into the user's files."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from ..core.calls import listed
from ..core.errors import RunError
from ..system.claims import Claim
from . import checkout
from .checkout import refuse
from .merging import merge
from .moving import lacking
from .runs import WorktreeRun, less_resolved
from .state import Delta, WorktreeState
from .taken import base_after, landed_in
from .trees import changes, patched, rewound, snapshot
from .worktree import Work


class AppliedFiles(NamedTuple):
    changed: list[str]
    left_out: list[str]
    warnings: list[str]
    has_changes: bool


def apply(chain: Sequence[WorktreeRun], excluded: Claim, *, force: bool) -> AppliedFiles:
    """The caller holds the lock of the working tree."""
    own = chain[-1].tree
    aside = checkout.clear_aside(git := own.git)
    with ThreadPoolExecutor() as pool:
        pending = pool.map(lambda each: each.tree.work(), chain)
        on_disk, works = snapshot(git), list(pending)
    check_resting(chain)
    outcome = AppliedFiles([], [], [], any(changes(git, *work.delta) for work in works))
    for each, work in zip(chain, works, strict=True):
        if not force and (why := _unproven(each, work)):
            forcing = f"To take it anyway, run `subagent apply --force {own.handle}`."
            raise RunError(f"nothing was applied, since the work of {each.label} has not passed: {why}\n{forcing}")
    cut_off = own.state().applying
    files = before = rewound(git, on_disk, *cut_off) if cut_off else on_disk
    taken = []
    for each, work in zip(chain, works, strict=True):
        files, held = _add(chain, each, work, files, excluded, outcome)
        taken.append(held)
    due = changes(git, on_disk, files)
    # A merge against files that are half of each would conflict, so the way there is recorded first.
    own.storage.change(own.handle, WorktreeState.begin_apply, Delta(before, files))
    try:
        checkout.write(git, due, aside)
    except RunError:
        own.storage.change(own.handle, WorktreeState.begin_apply, cut_off)
        raise
    for each, held in zip(chain, taken, strict=True):
        each.tree.storage.change(each.tree.handle, WorktreeState.end_apply, held)
    outcome.changed.extend(change.path for change in due)
    return outcome


def check_resting(chain: Sequence[WorktreeRun]) -> None:
    for each in chain:
        if (state := each.state()) and state.may_write:
            handle = each.tree.handle
            raise RunError(f"{handle} is still in a turn; run `subagent wait {handle}` first, or stop it")


def _unproven(run: WorktreeRun, work: Work) -> str | None:
    """A turn that is cut short before its check is no better than one that fails it."""
    if not (run.settings and (state := run.state())) or not changes(run.tree.git, *work.delta):
        return None
    if state.last.outcome == "check_failed" or (run.settings.verification.judges_work and state.last.cause):
        return f"its last turn ended as {state.last.outcome}: {state.last.cause}\n{run.way_out(state)}".strip()
    return run.unreviewed(work)


def _add(
    chain: Sequence[WorktreeRun], run: WorktreeRun, work: Work, files: str, excluded: Claim, outcome: AppliedFiles
) -> tuple[str, Delta]:
    """The user's files with this work merged in, and as much of the work as those then hold."""
    git, handle, state, label = run.tree.git, run.tree.handle, run.tree.state(), run.label
    landed = None if state.applied else landed_in(git, handle, state, "HEAD")
    base = base_after(git, landed.work if landed else state.applied, work)
    made = changes(git, base, work.delta.tree)
    skipped = [each for each in made if excluded.patterns and excluded.covers(f"{git.folder}/{each.path}")]
    wanted = patched(git, work.delta.tree, (each.undone for each in skipped))
    if objection := run.objection(work, changes(git, base, wanted) if skipped else made) or lacking(
        run.tree, work, "HEAD", files
    ):
        raise RunError(f"nothing was applied: {objection}")
    merged = merge(
        git, base, files, patched(git, less_resolved(chain, run, base, work), (each.undone for each in skipped))
    )
    where = run.tree.path if run.tree.exists else f"`subagent diff {handle}`"
    refuse(f"the changes of {handle} conflict in", merged.conflicts, f"\nThe child's version is in {where}.")
    refuse("a merge driver would drop your changes to", merged.lost, "\nLeave them out with --exclude.")
    if merged.dropped:
        outcome.warnings.append(f"a merge driver dropped the changes of {label} to {listed(merged.dropped)}")
    if run.fell_short:
        ended = (last := run.state()) and last.last.outcome
        how = f"ended as {ended}" if ended not in (None, "completed") else "left work undone"
        outcome.warnings.append(f"the last turn of {label} did not complete: it {how}; its changes may be half done")
    outcome.warnings.extend(f"{label}: {warning}" for warning in run.warnings(work))
    outcome.left_out.extend([*(each.path for each in skipped), *merged.dropped])
    held = patched(git, wanted, (each.undone for each in made if each.path in merged.dropped))
    return merged.tree, Delta(work.delta.base, held)
