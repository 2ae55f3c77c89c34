"""`subagent top`."""

import sys

from ..api.session import Session
from ..core.errors import InputError
from .parameters import AllSessions, SessionName


def top_command(all_sessions: AllSessions = False, session: SessionName = None) -> None:
    """Watch the session's runs on one live screen.

    Attach, send, abort or stop from it.

    \b
    Example:
      subagent top
    """
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError("top needs a terminal; a script can use `subagent list` or `subagent watch`")
    from .dashboard import Dashboard

    owner = Session(session)
    with owner.watch(all_sessions=all_sessions or not owner.is_named) as watch:
        Dashboard(owner, watch).run()
