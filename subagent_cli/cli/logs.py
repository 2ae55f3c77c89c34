"""`subagent logs`."""

import sys
from typing import Annotated

import typer

from ..api.session import Session
from . import output
from .narration import Narrator, event_name
from .parameters import Handle, Json, SessionName


def logs_command(
    run: Handle,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on with what comes, until the run stops.")] = False,
    tail: Annotated[int | None, typer.Option(metavar="N", help="Only the last N events.")] = None,
    as_json: Json = False,
    session: SessionName = None,
) -> None:
    """Print a run's messages, tool calls and answers, turn by turn.

    \b
    Example:
      subagent logs review -f --tail 10
    """
    narrator = Narrator()
    for event in Session(session).get(run).logs(tail=tail, follow=follow):
        if as_json:
            output.emit({"event": event_name(event), **vars(event)})
        else:
            text, colour = narrator.tell(event)
            print(output.paint(text, colour) if colour else text, end="", flush=follow)
    sys.stdout.write(narrator.end_line())
