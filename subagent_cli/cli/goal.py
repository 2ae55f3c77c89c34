"""`subagent goal`."""

from ..api.session import Session
from ..core.errors import InputError
from . import output
from .finding import find
from .parameters import Handle, Json, SessionName, argument, read_prompts, switch


def goal_command(
    run: Handle,
    words: list[str] | None = argument("[TEXT]...", "The new goal."),
    done: bool = switch("--done", "Mark the goal as reached."),
    clear: bool = switch("--clear", "Remove the goal."),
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
    elif status.goal:
        output.result(f"{child.handle} goal {status.goal_status}: {status.goal}")
    else:
        output.result(f"{child.handle} has no goal")
    if words and status.state == "idle":
        output.hint(f'A goal starts no turn. To set the child to work: subagent send {child.handle} "MESSAGE"')
