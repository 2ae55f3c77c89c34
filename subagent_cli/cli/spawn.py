"""`subagent spawn`."""

from typing import Annotated, Any

import typer
from typer import Option

from ..api.run import seconds
from ..api.session import Session
from ..core.errors import InputError
from ..request.options import OPTIONS
from . import output
from .answers import Progress, show_notice, show_turn
from .finding import find
from .parameters import (
    Fallbacks,
    Files,
    Json,
    MaxCost,
    MaxSteps,
    MaxTime,
    MaxTotalTokens,
    Raw,
    RetryFor,
    SessionName,
    Timeout,
    read_prompts,
)

_MANY, _VERIFY, _SANDBOX = "Many at once", "Verifying the answer", "Sandbox"
_MODEL, _RESOURCES, _PARENT = "Model and tools", "What Pi loads", "Under a parent Pi"


def _value(metavar: str, panel: str, help: str, *flags: str) -> object:
    return Option(*flags, metavar=metavar, help=help, rich_help_panel=panel)


def _switch(flag: str, panel: str, help: str) -> object:
    return Option(flag, help=help, rich_help_panel=panel)


def spawn_command(
    words: Annotated[list[str] | None, typer.Argument(metavar="[PROMPT]...", help="The task.")] = None,
    prompt: Annotated[
        list[str] | None, Option("--prompt", "-p", metavar="TEXT", help="The task; - reads stdin. Repeatable.")
    ] = None,
    files: Files = None,
    name: Annotated[str | None, Option("--name", "-n", metavar="NAME", help="A name to use for its handle.")] = None,
    role: Annotated[
        str | None, Option("--role", metavar="NAME", help="Such as explore or review; see `roles`.")
    ] = None,
    cwd: Annotated[str | None, Option(metavar="DIR", help="The child's folder, if not this one.")] = None,
    wait: Annotated[bool, Option("--wait", help="Wait, and print only the answer.")] = False,
    rm: Annotated[bool, Option("--rm", help="With --wait: delete the run once it has completed.")] = False,
    timeout: Timeout = None,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Print only the handle.")] = False,
    raw: Raw = False,
    as_json: Json = False,
    session: SessionName = None,
    model: Annotated[str | None, _value("ID", _MODEL, "An id or provider/id; else the parent's, or Pi's.")] = None,
    provider: Annotated[str | None, _value("NAME", _MODEL, "The model's provider.", "--provider")] = None,
    thinking: Annotated[str | None, _value("LEVEL", _MODEL, "off, minimal, low, medium, high, xhigh or max.")] = None,
    tools: Annotated[list[str] | None, _value("NAMES", _MODEL, "The only tools it has, such as read,grep.")] = None,
    ask: Annotated[list[str] | None, _value("NAMES", _MODEL, "Tools whose every call needs approval.")] = None,
    can_ask: Annotated[bool | None, _switch("--can-ask", _MODEL, "It may ask a question, and wait for `send`.")] = None,
    sandbox: Annotated[bool | None, _switch("--sandbox", _SANDBOX, "Confine its tools, checks and set-up.")] = None,
    allow_read: Annotated[list[str] | None, _value("PATH", _SANDBOX, "More that it may read. Repeatable.")] = None,
    allow_write: Annotated[list[str] | None, _value("PATH", _SANDBOX, "More that it may write. Repeatable.")] = None,
    allow_host: Annotated[
        list[str] | None, _value("NAME", _SANDBOX, "A host that it may reach, or *.name. Repeatable.")
    ] = None,
    extensions: Annotated[
        list[str] | None, _value("PATH", _RESOURCES, "Load a Pi extension. Repeatable.", "--extension", "-e")
    ] = None,
    no_extensions: Annotated[bool, _switch("--no-extensions", _RESOURCES, "Only those given with -e.")] = False,
    no_skills: Annotated[bool, _switch("--no-skills", _RESOURCES, "No skills.")] = False,
    no_prompt_templates: Annotated[bool, _switch("--no-prompt-templates", _RESOURCES, "No templates.")] = False,
    no_context_files: Annotated[bool, _switch("--no-context-files", _RESOURCES, "No AGENTS.md or CLAUDE.md.")] = False,
    no_mcp: Annotated[bool, _switch("--no-mcp", _RESOURCES, "No MCP servers.")] = False,
    max_cost: MaxCost = None,
    max_total_tokens: MaxTotalTokens = None,
    max_time: MaxTime = None,
    max_steps: MaxSteps = None,
    retry_for: RetryFor = None,
    fallback_model: Fallbacks = None,
    check: Annotated[str | None, _value("COMMAND", _VERIFY, "A shell command that must pass.", "--check")] = None,
    schema: Annotated[str | None, _value("PATH", _VERIFY, "A JSON Schema that the answer must fit.")] = None,
    goal: Annotated[str | None, _value("TEXT", _VERIFY, "A standing goal that it must close.")] = None,
    max_fixes: Annotated[int | None, _value("N", _VERIFY, "More tries after a failure; 2 by default.")] = None,
    worktree: Annotated[
        bool | None, _switch("--worktree/--no-worktree", _MANY, "Work in a git worktree of its own.")
    ] = None,
    base: Annotated[str | None, _value("REF", _MANY, "Start the worktree there, not from your files.")] = None,
    setup: Annotated[
        str | None, _value("COMMAND", _MANY, "Run once in the worktree, before the model.", "--setup")
    ] = None,
    copy: Annotated[
        list[str] | None, _value("GLOB", _MANY, "Ignored files for the worktree. Repeatable.", "--copy")
    ] = None,
    build_on: Annotated[list[str] | None, _value("RUN", _MANY, "Start after it, from its code. Repeatable.")] = None,
    only_write: Annotated[list[str] | None, _value("GLOB", _MANY, "The paths it may edit. Repeatable.")] = None,
    after: Annotated[list[str] | None, _value("RUN", _MANY, "Start after it, with its answer. Repeatable.")] = None,
    idempotency_key: Annotated[str | None, _value("KEY", _MANY, "Retry safely: one key makes one run.")] = None,
    fork: Annotated[bool | None, _switch("--fork/--no-fork", _PARENT, "Start from a copy of its conversation.")] = None,
    no_notify: Annotated[bool, _switch("--no-notify", _PARENT, "Do not bring its answers to the parent.")] = False,
    outlive_parent: Annotated[bool, _switch("--outlive-parent", _PARENT, "Work on after the parent quits.")] = False,
) -> int:
    """Start a child with a task, and print its handle.

    \b
    Examples:
      subagent spawn --name review "Review the current diff"
      git diff | subagent spawn --wait --rm "Find the bugs in this diff" -
    """
    options: dict[str, Any] = {name: value for name, value in locals().items() if name in OPTIONS}
    options["notify"] = not no_notify
    if not wait and (rm or timeout):
        raise InputError(f"{'--rm' if rm else '--timeout'} needs --wait")
    if quiet and as_json and not wait:
        raise InputError("give --quiet or --json, not both")
    limit = seconds(timeout)
    owner = Session(session)
    for key in ("after", "build_on"):
        options[key] = options[key] and [find(owner, word).handle for word in options[key]]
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
    return exit_status
