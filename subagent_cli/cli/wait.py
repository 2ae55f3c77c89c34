"""`subagent wait`."""

from contextlib import suppress
from typing import Annotated

import typer

from ..core.errors import UnknownRunError
from ..session import Session
from . import output
from .answers import Progress, show_turn
from .parameters import Handle, Json, SessionName, Timeout


def wait_command(
    run: Handle,
    turn: Annotated[int | None, typer.Option(metavar="N", help="The answer of turn N, counting from 1.")] = None,
    timeout: Timeout = None,
    as_json: Json = False,
    session: SessionName = None,
) -> int:
    """Wait until everything is answered, and print the last answer.

    Exits 0 only if every turn since the run was last idle completed.

    \b
    Examples:
      subagent wait review > report.md
      subagent wait review --turn 1 --json
    """
    child = Session(session).get(run)
    with Progress() as progress:
        ended = child.wait(timeout, turn=turn, progress=progress)
    exit_status = show_turn(ended, as_json=as_json)
    with suppress(UnknownRunError):
        if child.status().state == "idle":
            output.stop_hint(child.handle)
    return exit_status
