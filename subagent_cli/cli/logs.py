"""`subagent logs`."""

import sys

from ..api.session import Session
from ..results.log_events import NAMES
from ..results.narration import Narrator
from ..session.steps import blocking
from . import output, terminal
from .finding import find
from .parameters import Handle, Json, Raw, SessionName, option, switch


def logs_command(
    run: Handle,
    follow: bool = switch("--follow -f", "Keep printing as the child works."),
    tail: int | None = option("N", "Print only the last N events."),
    raw: Raw = False,
    as_json: Json = False,
    session: SessionName = None,
) -> None:
    """Print a run's conversation: messages, tool calls and answers.

    \b
    Example:
      subagent logs review -f --tail 10
    """
    child = find(Session(session), run)
    if as_json:
        for event in child.logs(tail=tail, follow=follow):
            output.emit({"event": NAMES[type(event)], **vars(event)})
    elif sys.stdout.isatty():
        terminal.story.print_story(lambda told: blocking(child._logs(tail, follow, told)), raw=raw)
    else:
        narrator = Narrator()
        for event in child.logs(tail=tail, follow=follow):
            print(narrator.tell(event), end="", flush=follow)
        sys.stdout.write(narrator.end_line())
