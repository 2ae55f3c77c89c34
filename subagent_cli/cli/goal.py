"""`subagent goal`."""

from typing import Annotated

import typer

from ..api.session import Session
from ..core.errors import InputError
from . import output
from .finding import find
from .parameters import Handle, Json, SessionName, read_prompts


def goal_command(
    run: Handle,
    words: Annotated[list[str] | None, typer.Argument(metavar="[TEXT]...", help="The new goal.")] = None,
    done: Annotated[bool, typer.Option("--done", help="Mark the goal as reached.")] = False,
    clear: Annotated[bool, typer.Option("--clear", help="Remove the goal.")] = False,
    as_json: Json = False,
    session: SessionName = None,
) -> None:
    """Show or set a goal that a child must reach before it is done.

    \b
    Example:
      subagent goal api "Every endpoint has a test"
    """
    if bool(words) + done + clear > 1:
        raise InputError("give one of a text, --done and --clear")
    child = find(Session(session), run)
    if words:
        child.set_goal("\n\n".join(read_prompts(words)))
    elif done:
        child.finish_goal()
    elif clear:
        child.clear_goal()
    status = child.status()
    if as_json:
        output.emit({"handle": child.handle, "goal": status.goal, "goal_status": status.goal_status})
    else:
        output.result(
            f"{child.handle} goal {status.goal_status}: {status.goal}" if status.goal else f"{child.handle} has no goal"
        )
    if words and status.state == "idle":
        output.hint(f'A goal starts no turn. To set the child to work: subagent send {child.handle} "MESSAGE"')
