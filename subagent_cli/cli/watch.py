"""`subagent watch`."""

import os
import signal
import stat
import sys
import time
from typing import Annotated

import typer

from ..api.session import Session
from ..core.display import inert
from ..results.turn import Turn
from ..results.types import Status
from ..verbs.watch import Change
from . import output
from .finding import find
from .parameters import AllSessions, Handles, Json, SessionName


def watch_command(
    runs: Handles = None,
    all_sessions: AllSessions = False,
    as_json: Json = False,
    session: SessionName = None,
    parent: Annotated[bool, typer.Option("--parent", hidden=True)] = False,
) -> None:
    """Print a line for each change to a run, as it happens.

    \b
    Example:
      subagent watch --json | jq -c 'select(.event == "turn")'
    """
    owner = Session(session)
    if parent:
        from ..parent.channel import serve

        serve(owner.name, sys.stdin.fileno(), output.emit)
        return
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    chosen = [find(owner, run) for run in runs or ()]
    with owner.watch(chosen, all_sessions=all_sessions or not owner.is_named, on_damaged=output.warning) as watch:
        if stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode):
            watch.feed.add("reader gone", sys.stdout.fileno())
        for change in watch.changes():
            _show(change, as_json)
        if as_json:
            output.emit({"event": "ready"})
        while "reader gone" not in watch.wait():
            for change in watch.changes():
                _show(change, as_json)


def _show(change: Change, as_json: bool) -> None:
    if isinstance(change, Status):
        event, words = "run", [change.name, change.state, change.activity or change.error]
    elif isinstance(change, Turn):
        event, words = "turn", [change.name, f"turn {change.turn} {change.outcome}", change.error]
    else:
        event, words = "removed", ["removed"]
    if as_json:
        output.emit({"event": event, **({"handle": change.handle} if event == "removed" else vars(change))})
    else:
        output.result(inert("  ".join(filter(None, [time.strftime("%H:%M:%S"), change.handle, *words]))))
