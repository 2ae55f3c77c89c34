"""`subagent spawn`."""

from typing import Annotated, Any

import typer
from typer import Option

from ..api.run import seconds
from ..api.session import Session
from ..core.errors import InputError
from ..request.options import OPTIONS
from . import completion, output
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

_MANY, _VERIFY, _SANDBOX = "Worktrees, and many at once", "Verifying the answer", "Sandbox"
_MODEL, _RESOURCES, _PARENT = "Model and tools", "What Pi loads", "Under a parent Pi"


def _value(metavar: str, panel: str, help: str, *flags: str) -> object:
    complete = completion.runs if metavar == "RUN" else None
    return Option(*flags, metavar=metavar, help=help, rich_help_panel=panel, autocompletion=complete)


def _switch(flag: str, panel: str, help: str) -> object:
    return Option(flag, help=help, rich_help_panel=panel)


def spawn_command(
    words: Annotated[list[str] | None, typer.Argument(metavar="[PROMPT]...", help="The task.")] = None,
    prompt: Annotated[
        list[str] | None, Option("--prompt", "-p", metavar="TEXT", help="The task; - reads stdin. Repeatable.")
    ] = None,
    files: Files = None,
    name: Annotated[
        str | None,
        Option("--name", "-n", metavar="NAME", help="A label for the run. Commands accept it in place of the handle."),
    ] = None,
    role: Annotated[
        str | None,
        Option(
            "--role",
            metavar="NAME",
            autocompletion=completion.roles,
            help="A preset, such as explore or review. `subagent roles` lists them.",
        ),
    ] = None,
    cwd: Annotated[
        str | None, Option(metavar="DIR", help="The folder to work in. By default, the current one.")
    ] = None,
    wait: Annotated[bool, Option("--wait", help="Wait, and print only the answer.")] = False,
    rm: Annotated[bool, Option("--rm", help="With --wait, delete the run if it completes.")] = False,
    timeout: Timeout = None,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Print only the handle.")] = False,
    raw: Raw = False,
    as_json: Json = False,
    session: SessionName = None,
    model: Annotated[
        str | None, _value("ID", _MODEL, "An id or provider/id. By default, the parent's model or Pi's.")
    ] = None,
    provider: Annotated[str | None, _value("NAME", _MODEL, "The model's provider.", "--provider")] = None,
    thinking: Annotated[str | None, _value("LEVEL", _MODEL, "off, minimal, low, medium, high, xhigh or max.")] = None,
    tools: Annotated[list[str] | None, _value("NAMES", _MODEL, "Give it only these tools, such as read,grep.")] = None,
    ask: Annotated[
        list[str] | None, _value("NAMES", _MODEL, "Ask you before each call to these tools, such as bash,write.")
    ] = None,
    can_ask: Annotated[
        bool | None, _switch("--can-ask", _MODEL, "Let it ask you a question, which `send` answers.")
    ] = None,
    sandbox: Annotated[
        bool | None, _switch("--sandbox", _SANDBOX, "Keep it from your other files, your keys and the network.")
    ] = None,
    allow_read: Annotated[list[str] | None, _value("PATH", _SANDBOX, "Let it also read this path. Repeatable.")] = None,
    allow_write: Annotated[
        list[str] | None, _value("PATH", _SANDBOX, "Let it also write to this path. Repeatable.")
    ] = None,
    allow_host: Annotated[
        list[str] | None, _value("NAME", _SANDBOX, "Let it reach this host, or *.domain. Repeatable.")
    ] = None,
    extensions: Annotated[
        list[str] | None, _value("PATH", _RESOURCES, "Load a Pi extension. Repeatable.", "--extension", "-e")
    ] = None,
    no_extensions: Annotated[
        bool, _switch("--no-extensions", _RESOURCES, "Load no extensions but those given with -e.")
    ] = False,
    no_skills: Annotated[bool, _switch("--no-skills", _RESOURCES, "Load no skills.")] = False,
    no_prompt_templates: Annotated[
        bool, _switch("--no-prompt-templates", _RESOURCES, "Load no prompt templates.")
    ] = False,
    no_context_files: Annotated[
        bool, _switch("--no-context-files", _RESOURCES, "Do not read AGENTS.md or CLAUDE.md.")
    ] = False,
    no_mcp: Annotated[bool, _switch("--no-mcp", _RESOURCES, "Start no MCP servers.")] = False,
    max_cost: MaxCost = None,
    max_total_tokens: MaxTotalTokens = None,
    max_time: MaxTime = None,
    max_steps: MaxSteps = None,
    retry_for: RetryFor = None,
    fallback_model: Fallbacks = None,
    check: Annotated[
        str | None, _value("COMMAND", _VERIFY, "A shell command that must pass, such as 'pytest -q'.", "--check")
    ] = None,
    schema: Annotated[str | None, _value("PATH", _VERIFY, "A JSON Schema that the answer must fit.")] = None,
    goal: Annotated[str | None, _value("TEXT", _VERIFY, "A goal that it must reach before it is done.")] = None,
    max_fixes: Annotated[
        int | None, _value("N", _VERIFY, "How often it may try again after these fail. By default 2.")
    ] = None,
    worktree: Annotated[
        bool | None, _switch("--worktree/--no-worktree", _MANY, "Work in its own copy of the repository.")
    ] = None,
    base: Annotated[
        str | None, _value("REF", _MANY, "Start the worktree from this commit, not from your files.")
    ] = None,
    setup: Annotated[
        str | None, _value("COMMAND", _MANY, "Run this in the worktree first, such as 'npm ci'.", "--setup")
    ] = None,
    copy: Annotated[
        list[str] | None, _value("GLOB", _MANY, "Copy these git-ignored files into the worktree. Repeatable.", "--copy")
    ] = None,
    build_on: Annotated[
        list[str] | None, _value("RUN", _MANY, "Wait for that run, and start from its code. Repeatable.")
    ] = None,
    only_write: Annotated[list[str] | None, _value("GLOB", _MANY, "Let it edit only these paths. Repeatable.")] = None,
    after: Annotated[
        list[str] | None, _value("RUN", _MANY, "Wait for that run, and read its answer. Repeatable.")
    ] = None,
    idempotency_key: Annotated[
        str | None, _value("KEY", _MANY, "If a run with this key exists, print it and start no other.")
    ] = None,
    fork: Annotated[
        bool | None, _switch("--fork/--no-fork", _PARENT, "Start from a copy of the parent's conversation.")
    ] = None,
    no_notify: Annotated[bool, _switch("--no-notify", _PARENT, "Do not deliver its answers to the parent.")] = False,
    outlive_parent: Annotated[
        bool, _switch("--outlive-parent", _PARENT, "Keep working after the parent quits.")
    ] = False,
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
    elif status.sandbox and status.worktree and not (worktree or quiet) and turn.ok and run.diff(stat=True):
        output.hint(f"Its changes are in its worktree. To get them, run `subagent apply {run.handle}`.")
    return exit_status
