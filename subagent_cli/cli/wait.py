"""`subagent wait`."""

from contextlib import suppress

from ..api.session import Session
from ..core.errors import InputError, SubagentError
from . import output
from .answers import Progress, show_answers, show_first_ok, show_turn
from .finding import find
from .latest_plan import session_or_plan
from .parameters import All, Handles, Json, Raw, SessionName, Timeout, all_runs, option, switch


def wait_command(
    runs: Handles = None,
    everything: All = False,
    first: bool = switch("--any", "Print only the first run to end, however it ends."),
    first_ok: bool = switch("--first-ok", "Print only the first run to succeed."),
    turn: int | None = option("N", "Print the answer of turn N, counting from 1."),
    timeout: Timeout = None,
    raw: Raw = False,
    as_json: Json = False,
    session: SessionName = None,
) -> int:
    """Wait for a child to finish, and print its answer.

    It exits 0 only if all the work that the child was given since it was last idle completed.

    \b
    Examples:
      subagent wait review > report.md
      subagent wait review --turn 1 --json
      subagent wait --all
    """
    owner = session_or_plan(session) if everything else Session(session)
    if not runs and not everything:
        raise InputError("name at least one run, or give --all")
    children = all_runs(owner, runs) if everything else [find(owner, run) for run in runs or ()]
    if first and first_ok:
        raise InputError("give --any or --first-ok, not both")
    if everything or first or first_ok or len(children) > 1:
        if turn is not None:
            raise InputError("--turn takes one run")
        if not children:
            output.hint(f"The session {owner.name} has no subagents.")
            return 1 if first or first_ok else 0
        if first_ok:
            return show_first_ok(owner, children, timeout, as_json=as_json, raw=raw)
        if everything and not first:
            from .plan_end import show_plan  # Other waits need none of that code.

            return show_plan(owner, children, timeout, as_json=as_json, raw=raw)
        return show_answers(owner, children, timeout, first=first, as_json=as_json, raw=raw)
    [child] = children
    with Progress(as_json) as progress:
        ended = child.wait(timeout, turn=turn, progress=progress)
    exit_status = show_turn(ended, as_json=as_json, raw=raw)
    with suppress(SubagentError):
        if child.status().state == "idle":
            output.stop_hint(child.handle)
    return exit_status
