"""`subagent logs`."""

import sys
from typing import Annotated

import typer

from .. import verbs
from ..api.session import Session
from . import output, terminal
from .finding import find
from .narration import Narrator, event_name
from .parameters import Handle, Json, Raw, SessionName


def logs_command(
    run: Handle,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing as the child works.")] = False,
    tail: Annotated[int | None, typer.Option(metavar="N", help="Print only the last N events.")] = None,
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
            output.emit({"event": event_name(event), **vars(event)})
    elif sys.stdout.isatty():
        folder = child._open(only_looks=True)
        terminal.story.print_story(lambda told: verbs.logs.log(folder, tail, follow=follow, on_output=told), raw=raw)
    else:
        narrator = Narrator()
        for event in child.logs(tail=tail, follow=follow):
            print(narrator.tell(event), end="", flush=follow)
        sys.stdout.write(narrator.end_line())
