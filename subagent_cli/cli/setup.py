"""`subagent setup`."""

import os
import shlex
import sys
from typing import Annotated, Literal

import typer

from ..agents import claude, codex
from ..agents.programs import run_agent
from ..core.errors import InputError
from ..pi import registration
from ..sandbox.engine import NoSandboxError, find_engine, try_engine
from ..system.caller import PROCESS
from . import output
from .parameters import Json, SessionName, option, switch

_UNCONFINED = "Without a sandbox, the children that Codex starts run as you, outside Codex's own sandbox."


def setup_command(
    agent: Annotated[
        Literal["pi", "claude", "codex"], typer.Argument(metavar="[AGENT]", help="pi, claude or codex.")
    ] = "pi",
    remove: bool = switch("--remove", "Undo the setup."),
    no_sandbox: bool = switch("--no-sandbox", "For codex: let its children run without a sandbox."),
    skill_dir: str | None = option("DIR", "Install only the skill, for another agent that has a shell."),
    as_json: Json = False,
    session: SessionName = None,
) -> None:
    """Let your Pi, Claude Code or Codex delegate, and get the answers.

    \b
    Examples:
      subagent setup
      subagent setup claude
      subagent setup codex --remove
    """
    if no_sandbox and agent != "codex":
        raise InputError("--no-sandbox is only for `subagent setup codex`")
    if skill_dir is not None and agent != "pi":
        raise InputError("give an agent or --skill-dir, not both")
    is_pi = agent == "pi" and skill_dir is None
    if is_pi and remove and not as_json and not os.path.exists(registration.registered_folder(PROCESS)):
        output.hint("`subagent setup` has added nothing to Pi. To undo a `pi install`, use `pi remove`.")
        return
    if skill_dir is not None:
        path = (registration.remove_skill if remove else registration.install_skill)(PROCESS, skill_dir)
    elif is_pi:
        path = registration.unregister(PROCESS) if remove else registration.register(PROCESS, _this_command())
    else:
        path = _claude(remove) if agent == "claude" else _codex(remove, no_sandbox)
    done = "removed" if remove else "installed"
    if as_json:
        output.emit({"result": done, "path": path, "extension": registration.EXTENSION if is_pi else None})
    else:
        output.result(f"{done} {path}")
    if is_pi:
        output.hint("If Pi is already running, type /reload in it.")
    elif skill_dir is None:
        output.hint(f"If {agent.title()} is already running, start it again.")


def _claude(remove: bool) -> str:
    folder = PROCESS.claude_plugin
    action = "deletes the" if remove else "writes a"
    output.hint(f"This {action} plugin in {folder}: a skill, and hooks that bring answers.")
    output.hint("It changes none of Claude Code's settings.")
    if remove:
        claude.unregister(PROCESS)
    else:
        claude.register(PROCESS, _this_command())
        if problem := claude.problem(PROCESS):
            output.warning(problem)
    return folder


def _codex(remove: bool, no_sandbox: bool) -> str:
    if remove:
        arguments = codex.removal(PROCESS)
    else:
        arguments = codex.addition(PROCESS, _this_command(), sandbox=_will_sandbox(no_sandbox))
    if arguments:
        output.hint(
            f"This changes [mcp_servers.subagent] in {codex.config_path(PROCESS)}, and nothing else, by running:"
        )
        output.hint(f"  codex {shlex.join(arguments)}")
        run_agent(PROCESS, "codex", *arguments)
    else:
        output.hint("There is nothing to change.")
    if not remove and "required" not in codex.entry(PROCESS):
        output.hint("It also sets `required = true` there, so that Codex waits for the server when it starts.")
        output.hint("Before you uninstall subagent, run: subagent setup codex --remove")
        codex.require(PROCESS)
        if "required" not in codex.entry(PROCESS):
            output.warning("that could not be set, because of how the entry is written; add the line yourself")
    return codex.config_path(PROCESS)


def _will_sandbox(no_sandbox: bool) -> bool:
    """The server runs outside Codex's sandbox, so only the person may give up ours."""
    if no_sandbox and PROCESS.is_model:
        raise InputError("a model cannot give --no-sandbox; ask the person to run this in a terminal")
    if no_sandbox:
        output.warning(_UNCONFINED)
        return False
    try:
        try_engine(find_engine(PROCESS))
    except NoSandboxError as error:
        output.warning(f"{error}\n{_UNCONFINED}")
        if PROCESS.is_model or not sys.stdin.isatty():
            raise InputError("nothing was changed. To accept that, run: subagent setup codex --no-sandbox") from None
        if not typer.confirm("Go ahead without a sandbox?", err=True):
            raise InputError("nothing was changed") from None
        return False
    return True


def _this_command() -> str:
    if not (command := PROCESS.which(sys.argv[0]) or PROCESS.which("subagent")):
        raise InputError("the `subagent` command was not found; run setup through it")
    return command
