"""`subagent setup`."""

import sys
from typing import Annotated

import typer

from ..core.errors import InputError
from ..pi import registration
from ..system.caller import PROCESS
from . import output
from .parameters import Json, SessionName


def setup_command(
    remove: Annotated[bool, typer.Option("--remove", help="Undo the setup.")] = False,
    skill_dir: Annotated[
        str | None, typer.Option(metavar="DIR", help="Install only the skill, for another agent that has a shell.")
    ] = None,
    as_json: Json = False,
    session: SessionName = None,
) -> None:
    """Let your own Pi show its children and receive their answers.

    \b
    Examples:
      subagent setup
      subagent setup --skill-dir ~/.claude/skills
    """
    if skill_dir is not None:
        path = (
            registration.remove_skill(PROCESS, skill_dir) if remove else registration.install_skill(PROCESS, skill_dir)
        )
    else:
        path = registration.unregister(PROCESS) if remove else registration.register(PROCESS, _this_command())
    done = "removed" if remove else "installed"
    if as_json:
        output.emit({"result": done, "path": path, "extension": registration.EXTENSION if skill_dir is None else None})
    else:
        output.result(f"{done} {path}")
    if skill_dir is None:
        output.hint("If Pi is already running, type /reload in it.")


def _this_command() -> str:
    if not (command := PROCESS.which(sys.argv[0]) or PROCESS.which("subagent")):
        raise InputError("the `subagent` command was not found; run setup through it")
    return command
