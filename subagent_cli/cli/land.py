"""`subagent land`."""

from typing import Annotated

import typer

from ..api.session import Session
from ..core.errors import InputError
from . import output
from .finding import find
from .parameters import Handles, Json, SessionName, all_runs


def land_command(
    branch: Annotated[str, typer.Option(metavar="NAME", help="The branch to make or extend.")],
    runs: Handles = None,
    everything: Annotated[bool, typer.Option("--all", help="The session's worktree runs that none builds on.")] = False,
    check: Annotated[str | None, typer.Option(metavar="COMMAND", help="It must pass on each merged result.")] = None,
    fix: Annotated[bool, typer.Option("--fix", help="Send a conflict or failure back to its child, twice.")] = False,
    as_json: Json = False,
    session: SessionName = None,
) -> int:
    """Put runs' changes on a branch, a commit each. Your files and current branch are left alone.

    \b
    Example:
      subagent land api docs --branch pr/parser --check "pytest -q" --fix
    """
    owner = Session(session)
    if everything:
        all_runs(owner, runs)
    elif not runs:
        raise InputError("name at least one run, or give --all")
    landings = owner.land(
        [find(owner, run) for run in runs or ()] or None, branch=branch, check=check, fix=fix, progress=output.hint
    )
    for landing in landings:
        label = " ".join(filter(None, [landing.handle, landing.name]))
        if as_json:
            output.emit(landing)
        else:
            output.result(" ".join(filter(None, [landing.handle, landing.result, landing.name])))
        for warning in landing.warnings:
            output.warning(f"{label}: {warning}")
        if landing.error:
            output.error(f"{label} was left out: {landing.error}")
    if count := sum(landing.result == "landed" for landing in landings):
        output.hint(f"{branch} has {count} new commit{'s' * (count > 1)}.")
    return 0 if all(landing.ok for landing in landings) else 1
