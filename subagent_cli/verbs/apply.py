"""Bringing a worktree's changes into the user's working tree."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from ..core.calls import listed
from ..core.errors import RunError
from ..core.permissions import PARENTS_SETTINGS
from ..store.paths import RunFolder
from ..store.settings import load_settings, save_settings
from ..supervision.control import controlling
from ..supervision.results import Applied
from ..supervision.worktrees import Part, exclusive, parts_of
from ..system.caller import Caller
from ..workspace import checkout
from ..workspace.branch import branch_of, drift
from ..workspace.checkout import refuse
from ..workspace.claims import Claim, check_patterns
from ..workspace.fate import landed_in
from ..workspace.merging import merge
from ..workspace.snapshot import changes, commit, patched, rewound, snapshot


def apply(caller: Caller, run: RunFolder, *, rebind: bool, exclude: Sequence[str]) -> Applied:
    with controlling(run):
        parts = parts_of(caller, run, settings := load_settings(run))
        git = parts[-1].tree.repository
        exclude = [*exclude, *(PARENTS_SETTINGS if caller.only_sandboxed else ())]
        excluded = Claim(git.folder, check_patterns(exclude, git.folder, "--exclude") if exclude else ())
        with exclusive(run.session.home, git):
            _check_resting(parts)
            if (moved := drift(git, settings.repository_branch)) and not rebind:
                raise RunError(f"{moved}\nSwitch back, or run `subagent apply --rebind {run.handle}`.")
            warnings = [each for part in parts for each in part.warnings(caller)]
            applied = _apply(parts, excluded)
            applied.warnings += warnings
        if moved:
            save_settings(run, settings._replace(repository_branch=branch_of(git)))
    return applied


def _apply(parts: Sequence[Part], excluded: Claim) -> Applied:
    own, git = parts[-1].tree, parts[-1].tree.repository
    aside = checkout.clear_aside(git)
    with ThreadPoolExecutor() as pool:
        pending = pool.map(lambda part: part.tree.result(), parts)
        on_disk, results = snapshot(git), list(pending)
    _check_resting(parts)
    cut_off = own.refs().get("applying")
    tree = before = rewound(git, on_disk, f"{cut_off}^", cut_off) if cut_off else on_disk
    applied, marks = Applied(), {}
    for part, result in zip(parts, results, strict=True):
        tree, marks[part.tree.handle] = _add(part, result, tree, excluded, applied)
    due = changes(git, on_disk, tree)
    # A merge against files that are half of each would conflict, so the way there is recorded first.
    own.set_refs({"applying": commit(git, tree, commit(git, before))})
    try:
        checkout.write(git, due, aside)
    except RunError:
        own.set_refs({"applying": cut_off})
        raise
    refs: dict[str, str | None] = {f"refs/subagent/{handle}/applied": mark for handle, mark in marks.items()}
    git.set_refs(refs | {f"refs/subagent/{own.handle}/applying": None})
    applied += [change.path for change in due]
    return applied


def _add(part: Part, result: str, tree: str, excluded: Claim, applied: Applied) -> tuple[str, str]:
    """The user's tree with this part merged in, and a commit of as much of the part as that holds."""
    git, refs, label = part.tree.repository, part.tree.refs(), part.label
    base = (refs["applied"] == refs["start"] and landed_in(part.tree, "HEAD")) or refs["applied"]
    made = changes(git, base, result)
    skipped = [each for each in made if excluded.patterns and excluded.covers(f"{git.folder}/{each.path}")]
    result = patched(git, result, (each.undone for each in skipped))
    if objection := part.objection(result, changes(git, base, result) if skipped else made, tree):
        raise RunError(f"nothing was applied: {objection}")
    refuse(f"{label} has left conflict markers in", part.tree.unresolved(result))
    merged = merge(git, base, tree, result)
    refuse(
        f"the changes of {part.tree.handle} conflict in",
        merged.conflicts,
        f"\nThe child's version is in {part.tree.path if part.tree.exists else f'`subagent diff {part.tree.handle}`'}.",
    )
    refuse("a merge driver would drop your changes to", merged.lost, "\nLeave them out with --exclude.")
    if merged.dropped:
        applied.warnings.append(f"a merge driver dropped the changes of {label} to {listed(merged.dropped)}")
    if part.fell_short:
        outcome = (state := part.state()) and state.outcome
        how = f"ended as {outcome}" if outcome not in (None, "completed") else "left work undone"
        applied.warnings.append(f"the last turn of {label} did not complete: it {how}; its changes may be half done")
    applied.left_out += [*(each.path for each in skipped), *merged.dropped]
    held = patched(git, result, (each.undone for each in made if each.path in merged.dropped))
    return merged.tree, commit(git, held, base)


def _check_resting(parts: Sequence[Part]) -> None:
    for part in parts:
        if (state := part.state()) and state.may_write:
            handle = part.tree.handle
            raise RunError(f"{handle} is still in a turn; run `subagent wait {handle}` first, or stop it")
