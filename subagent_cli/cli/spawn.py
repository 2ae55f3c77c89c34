"""`subagent spawn`."""

from typing import Annotated, Unpack

from typer import Option

from ..api.run import seconds
from ..api.session import Session
from ..core.errors import InputError
from ..core.values import several
from ..request.options import SpawnOptions
from . import output
from .finding import find
from .flags import with_flags
from .parameters import MOST_USED, Json, Raw, SessionName, Timeout, argument, read_prompts, switch


@with_flags(SpawnOptions)
def spawn_command(
    words: list[str] | None = argument("[PROMPT]...", "The task."),
    prompt: Annotated[
        list[str] | None, Option("--prompt", "-p", metavar="TEXT", help="The task; - reads stdin. Repeatable.")
    ] = None,
    wait: bool = Option(False, "--wait", help="Wait, and print only the answer.", rich_help_panel=MOST_USED),
    rm: bool = switch("--rm", "With --wait, delete the run if it completes."),
    timeout: Timeout = None,
    quiet: bool = switch("--quiet -q", "Print only the handle."),
    raw: Raw = False,
    as_json: Json = False,
    session: SessionName = None,
    **options: Unpack[SpawnOptions],
) -> int:
    """Start a child with a task, and print its handle.

    \b
    Examples:
      subagent spawn --name review "Review the current diff"
      git diff | subagent spawn --wait --rm "Find the bugs in this diff" -
    """
    if not wait and (rm or timeout):
        raise InputError(f"{'--rm' if rm else '--timeout'} needs --wait")
    if quiet and as_json and not wait:
        raise InputError("give --quiet or --json, not both")
    limit = seconds(timeout)
    owner = Session(session)
    options["after"] = [find(owner, word) for word in several(options["after"])]
    options["build_on"] = [find(owner, word) for word in several(options["build_on"])]
    run = owner.spawn(*read_prompts(words or (), prompt or ()), **options)
    for warning in run.warnings:
        output.warning(warning)
    status = run.status()
    spawned = " ".join(filter(None, ["spawned", run.handle, status.name]))
    if not wait:
        if as_json:
            output.emit(status)
        else:
            output.result(run.handle if quiet else spawned)
    if not quiet:
        ways = f"`subagent attach {run.handle}` or `tmux attach -t {status.tmux_session}`"
        output.hint(f"{spawned}; watch it with {ways}." if wait else f"Watch it with {ways}.")
    if not wait:
        return 0
    from .answers import Progress, show_notice, show_turn  # At the top, it would hold up the child's start.

    with Progress(as_json) as progress:
        turn = run.task.wait(limit, progress=progress)
    exit_status = show_turn(turn, as_json=as_json, raw=raw)
    show_notice(run)
    if rm and turn.ok:
        status = run.status()
        if status.state != "idle" or status.turns != turn.turn:
            output.hint(f"{run.handle} is kept, since it was given more work.")
        elif status.worktree and run.diff(stat=True):
            output.hint(f"{run.handle} is kept for `subagent apply {run.handle}`; its changes are in {status.worktree}")
        else:
            output.kept_hint(run.remove())
    elif status.sandbox and status.worktree and not (options["worktree"] or quiet) and turn.ok and run.diff(stat=True):
        output.hint(f"Its changes are in its worktree. To get them, run `subagent apply {run.handle}`.")
    return exit_status
