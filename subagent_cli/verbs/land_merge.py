"""Making one run's changes into a commit on top of another, or saying why that cannot be done."""

from typing import NamedTuple

from ..core.calls import listed
from ..core.errors import SubagentError
from ..store.paths import Home
from ..supervision.results import Landing
from ..supervision.worktrees import Part, exclusive
from ..workspace.fate import landed_in
from ..workspace.landing import Branch
from ..workspace.merging import Merge, marked, merge
from ..workspace.snapshot import changes, commit, patched
from . import land_fix
from .land_fix import Retry


class Step(NamedTuple):
    """A part that is merged. `held` is a commit of as much of its result as the branch then holds."""

    part: Part
    landing: Landing
    held: str
    repair: Retry
    """What its child would go on from, should the check fail."""


class Setback(Exception):
    """A part cannot land. With `retry`, its child may mend that."""

    def __init__(self, part: Part, cause: str, retry: Retry | None = None) -> None:
        self.part, self.cause, self.retry = part, cause, retry


def merge_part(home: Home, branch: Branch, part: Part, tip: str) -> Step:
    git, tree = branch.git, part.tree
    try:
        with exclusive(home, tree.repository):
            state, result, own_head = part.state(), tree.result(), tree.head()
    except SubagentError as error:
        raise Setback(part, str(error)) from None
    if state and (not state.has_completed or (now := part.state()) is None or now.work_mark != state.work_mark):
        raise Setback(part, "it was given more work while `land` was running")
    base = (earlier := landed_in(tree, tip)) or tree.origin().start
    if objection := part.objection(result, made := changes(git, base, result), tip):
        raise Setback(part, objection)
    merged = merge(git, base, tip, result)
    if merged.conflicts:
        raise _conflict(branch, part, base, tip, result, merged)
    if paths := tree.unresolved(result):
        retry = Retry(tip, result, merged.tree, land_fix.RESOLVE)
        raise Setback(part, f"it has left conflict markers in: {listed(paths)}", retry)
    held = patched(git, result, (each.undone for each in made if each.path in merged.dropped))
    held = commit(git, held, *dict.fromkeys(filter(None, [base, own_head])))
    warnings = [f"a merge driver dropped its changes to {listed(merged.dropped)}"] * bool(merged.dropped)
    if changes(git, tip, merged.tree):
        new = branch.commit(merged.tree, tip, message_of(part, base), tree.handle)
        landing = landing_of(branch, part, "landed", new)
    else:
        landing = landing_of(branch, part, "already landed" if earlier else "no changes")
    landing.warnings += warnings
    return Step(part, landing, held, Retry(tip, result, merged.tree, land_fix.REPAIR))


def landing_of(branch: Branch, part: Part, result: str, commit: str | None = None, error: str | None = None) -> Landing:
    name = (state := part.state()) and state.name
    return Landing(part.tree.handle, name, result, branch.name, commit, error, [])


def message_of(part: Part, base: str) -> str:
    """That of the child's own commits, if it made any. After a fix it is still the one for the work itself."""
    git = part.tree.repository
    if kept := part.tree.refs().get("message"):
        return git("log", "-1", "--no-show-signature", "--format=%B", kept)
    form = ("log", "--reverse", "--no-merges", "--first-parent", "--no-show-signature", "--format=%B")
    others = (f"^{each}" for each in (base, git.commit_of("HEAD")) if each)
    return (git(*form, head, *others, "--").strip() if (head := part.tree.head()) else "") or part.description()


def _conflict(branch: Branch, part: Part, base: str, tip: str, result: str, merged: Merge) -> Setback:
    git, (head, foot, _) = branch.git, part.tree.origin()
    if head != foot:
        without = merge(git, foot, base, head)  # What it was given, less the user's uncommitted work.
        needed = {*without.conflicts, *merge(git, base, without.tree, result).conflicts} & {*merged.conflicts}
        if needed:
            cause = f"its changes conflict, since they need your uncommitted work in: {listed(sorted(needed))}"
            return Setback(
                part,
                f"{cause}\nCommit that work on {branch.name}, or use `subagent apply {part.tree.handle}`.",
            )
    # Where git can write no markers, as in a binary file, the child keeps its own version.
    unmarked = sorted({*merged.conflicts} - {*marked(git, merged.tree)})
    tree = patched(git, merged.tree, (each for each in changes(git, merged.tree, result) if each.path in unmarked))
    advice = land_fix.RESOLVE + land_fix.UNMARKED.format(paths=listed(unmarked)) * bool(unmarked)
    warning = f"git could not merge {listed(unmarked)}, so the child chose a version" if unmarked else None
    retry = Retry(tip, result, tree, advice, warning)
    return Setback(part, f"its changes conflict in: {listed(merged.conflicts)}", retry)
