"""`subagent top`."""

import sys
from typing import Annotated

import typer

from ..api.session import Session
from ..core.errors import InputError
from . import completion
from .finding import find
from .latest_plan import session_or_plan
from .parameters import AllSessions, SessionName


def top_command(
    run: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="Open this run at once.", autocompletion=completion.runs)
    ] = None,
    all_sessions: AllSessions = False,
    session: SessionName = None,
) -> int:
    """Watch, read and steer runs on one live screen.

    Press ? there for the keys. In Pi, /subagent opens the same screen.

    \b
    Examples:
      subagent top
      subagent top review
    """
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError("top needs a terminal; a script can use `subagent list` or `subagent watch`")
    chosen = find(Session(session), run).status() if run else None
    owner = Session(session) if all_sessions else session_or_plan(session, names_it=False)
    everywhere = all_sessions or not owner.is_named or bool(chosen and chosen.session != owner.name)
    from .dashboard.app import show_dashboard

    return show_dashboard(owner, chosen.handle if chosen else None, all_sessions=everywhere)
