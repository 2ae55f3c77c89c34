"""Bringing a worktree's changes into the user's working tree."""

from ..core.errors import RunError
from ..store.journal import Journal
from ..store.paths import RunFolder
from ..store.settings import Settings, load_settings, save_settings
from ..supervision.control import controlling
from ..supervision.worktrees import exclusive, worktree_of
from ..system.caller import Caller
from ..workspace import checkout
from ..workspace.branch import branch_of, drift
from ..workspace.claims import Claim
from ..workspace.snapshot import changes
from ..workspace.worktree import Merge, Worktree

_NAMED = 20


def apply(caller: Caller, run: RunFolder, *, rebind: bool) -> list[str]:
    with controlling(run):
        tree = worktree_of(caller, run, settings := load_settings(run))
        with exclusive(run, tree):
            _check_resting(run)
            if (moved := drift(tree.repository, settings.repository_branch)) and not rebind:
                raise RunError(f"{moved}\nSwitch back, or run `subagent apply --rebind {run.handle}`.")
            merge = tree.merge()
            _check_resting(run)
            _check_merge(tree, settings, merge)
            due = changes(tree.repository, merge.ours, merge.tree)
            _refuse("ignored files are in the way of", checkout.obstacles(tree.repository.folder, due))
            checkout.write(tree.repository, merge.tree, due)
            tree.repository("update-ref", tree.ref("applied"), merge.theirs)
        if moved:
            save_settings(run, settings._replace(repository_branch=branch_of(tree.repository)))
    return [change.path for change in due]


def _check_resting(run: RunFolder) -> None:
    if Journal(run).refresh().may_write:
        raise RunError(f"{run.handle} is in a turn; run `subagent wait {run.handle}` first, or stop it")


def _check_merge(tree: Worktree, settings: Settings, merge: Merge) -> None:
    made = changes(tree.repository, merge.base, merge.theirs)
    for claim in (Claim(*each) for each in settings.claims):
        outside = [change.path for change in made if not claim.covers(f"{tree.path}/{change.path}")]
        _refuse(f"{tree.handle} may write only {', '.join(claim.patterns)}, and changed", outside)
    _refuse("these have changed, and are repositories of their own", tree.changed_submodules(merge))
    advice = f"\nRead `subagent diff {tree.handle}`, and take what you want of it with `git apply`."
    _refuse(
        f"{tree.handle} reset or left its branch, and may undo your uncommitted work in",
        tree.dropped_work(merge),
        advice,
    )
    _refuse(f"the changes of {tree.handle} conflict in", merge.conflicts, f"\nIts version is in {tree.path}.")


def _refuse(cause: str, paths: list[str], advice: str = "") -> None:
    if paths:
        more = f" and {len(paths) - _NAMED} more" if len(paths) > _NAMED else ""
        raise RunError(f"nothing was applied: {cause}: {', '.join(paths[:_NAMED])}{more}{advice}")
