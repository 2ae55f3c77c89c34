"""`subagent approve` and `subagent deny`."""

import sys
from typing import Annotated

import typer

from ..api.session import Session
from ..results.types import Request
from . import output, terminal
from .control import report
from .finding import find
from .parameters import Handle, Json, SessionName, argument, switch

_Request = Annotated[str | None, typer.Option(metavar="ID", help="Decide only if this is still the waiting call.")]


def approve_command(
    run: Handle,
    remember: bool = switch("--remember", "Also allow the same call in this folder and session, for a day."),
    request: _Request = None,
    as_json: Json = False,
    session: SessionName = None,
) -> None:
    """Allow the tool call that a child is waiting on.

    `subagent status RUN` shows the call. Only a person can approve; a model cannot.

    \b
    Example:
      subagent approve review --remember
    """
    child = find(Session(session), run)
    decided = child.approve(request=request, remember=remember)
    report(child, "approved", as_json, request=decided)
    _show(decided)


def deny_command(
    run: Handle,
    words: list[str] | None = argument("[REASON]...", "Why; the child is told this."),
    request: _Request = None,
    as_json: Json = False,
    session: SessionName = None,
) -> None:
    """Refuse the tool call that a child is waiting on. The child is told, and carries on.

    \b
    Example:
      subagent deny review "Leave the database alone"
    """
    child = find(Session(session), run)
    decided = child.deny(" ".join(words or ()) or None, request=request)
    report(child, "denied", as_json, request=decided)
    _show(decided)


def _show(decided: Request) -> None:
    if sys.stderr.isatty():
        terminal.call.print_call("The call was", decided, stderr=True)
    else:
        output.hint(output.exact_call(decided))
