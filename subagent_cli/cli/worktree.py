"""`subagent diff` and `subagent apply`."""

import os
import sys

from ..api.session import Session
from ..core.calls import listed
from ..core.display import inert
from ..results.records import Removal
from . import output, terminal
from .control import report
from .finding import find
from .parameters import Handle, Json, Rebind, SessionName, argument, option, switch

_NOTHING_NEW = "There was nothing new. To bring in again what you have undone, run `subagent diff {} | git apply`."


def diff_command(
    run: Handle,
    paths: list[str] | None = argument("[PATH]...", "Only these files, folders or globs."),
    stat: bool = switch("--stat", "List the changed files, without the patch."),
    protected: bool = switch("--protected", "Only the changes to protected files that wait for `accept`."),
    as_json: Json = False,
    session: SessionName = None,
) -> None:
    """Print a child's changes in its worktree, as a patch.

    \b
    Examples:
      subagent diff api --stat
      subagent diff api src/routes.py tests
    """
    child = find(Session(session), run)
    patch = child.diff(*paths or (), stat=stat, protected=protected)
    if as_json:
        output.emit({"handle": child.handle, "diff": patch.decode(errors="surrogateescape")})
    elif sys.stdout.isatty():
        terminal.patch.print_patch(patch)
    else:
        sys.stdout.buffer.write(patch)
    if protected:
        output.hint(f"If these changes are right, run `subagent accept {child.handle}`.")
    if not patch and (paths or sys.stdout.isatty()):
        output.hint(f"{run} has changed nothing{f' in {listed(paths)}' if paths else ''}.")


def apply_command(
    run: Handle,
    exclude: list[str] | None = option("GLOB", "Leave out these files. Repeatable."),
    ignored: bool = switch("--ignored", "Copy the files that the child made and git ignores, and nothing else."),
    force: bool = switch("--force", "Take work that has not passed its check or its review."),
    rebind: Rebind = False,
    as_json: Json = False,
    session: SessionName = None,
) -> None:
    """Merge a child's changes into your working tree, uncommitted. On a conflict, nothing changes.

    \b
    Examples:
      subagent apply api
      subagent apply --ignored audit
    """
    owner = Session(session)
    kept = {os.path.basename(path): path for path in owner.kept_worktrees(all_sessions=True)} if ignored else {}
    if run in kept:
        handle, files = run, owner.apply_ignored(kept[run], exclude=exclude or ())
    else:
        child = find(owner, run)
        handle, files = child.handle, child.apply(rebind=rebind, exclude=exclude or (), ignored=ignored, force=force)
    result = "applied" if files.has_changes else "no changes"
    report(Removal(handle), result, as_json, files=files, left_out=files.left_out, warnings=files.warnings)
    nothing = "It has no new ignored files." if ignored else _NOTHING_NEW.format(handle)
    if not files.has_changes:
        nothing = f"There was nothing to apply, since {handle} has changed nothing."
    output.hint("\n".join(map(inert, files)) or nothing)
    for warning in files.warnings:
        output.warning(warning)
    if files.left_out:
        output.hint(f"Not applied, so `rm` will keep the worktree: {inert(listed(files.left_out))}")
