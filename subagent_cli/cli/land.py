"""`subagent land`."""

from ..api.session import Session
from ..core.calls import counted, labelled
from ..core.errors import InputError
from ..results.records import Landing
from . import output
from .finding import find
from .latest_plan import session_or_plan
from .parameters import Handles, Json, SessionName, all_runs, option, switch


def land_command(
    runs: Handles = None,
    branch: str | None = option("NAME", "The branch to make or extend; by default, the plan's."),
    everything: bool = switch("--all", "Every worktree run of this session or plan."),
    check: str | None = option("COMMAND", "What each merged result must pass; by default, the runs' own checks."),
    onto: str | None = option("REF", "First make the branch again on this commit, such as a main that has moved."),
    no_verify: bool = switch("--no-verify", "Skip your pre-commit and commit-msg hooks."),
    fix: bool = switch("--fix", "Ask the child to fix a conflict or a failed check, up to twice."),
    group: int = option("N", "Check this many runs together, and split a group that fails.", default=1),
    as_json: Json = False,
    session: SessionName = None,
) -> int:
    """Commit children's changes to a branch, one commit for each run. Your files and current branch are left alone.

    \b
    Examples:
      subagent land api docs --branch pr/parser --check "pytest -q" --fix
      subagent land --all --onto main
    """
    owner = session_or_plan(session) if everything else Session(session)
    if everything:
        all_runs(owner, runs)
    elif not runs:
        raise InputError("name at least one run, or give --all")
    chosen = [find(owner, run) for run in runs] if runs else None

    def show(landing: Landing) -> None:
        label = labelled(landing.handle, landing.name)
        if as_json:
            output.emit(landing)
        else:
            output.result(" ".join(filter(None, [landing.handle, landing.result, landing.name])))
        for warning in landing.warnings:
            output.warning(f"{label}: {warning}")
        if landing.error:
            output.error(f"{label} was left out: {landing.error}")

    landings = owner.land(
        chosen,
        branch=branch,
        check=check,
        fix=fix,
        group=group,
        verify=not no_verify,
        onto=onto,
        progress=output.hint,
        on_landing=show,
    )
    if not onto and (count := len({landing.commit for landing in landings if landing.result == "landed"})):
        output.hint(f"{landings[0].branch} has {counted(count, 'new commit')}.")
    return 0 if all(landing.ok for landing in landings) else 1
