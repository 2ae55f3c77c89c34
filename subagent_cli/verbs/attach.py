"""Putting a person's terminal on a child's screen."""

import sys

from ..core.errors import InputError, RunError
from ..store.journal import Journal
from ..store.paths import RunFolder
from ..supervision.feed import Feed
from ..system import tmux
from ..system.caller import Caller
from .resume import wake


def attach(caller: Caller, run: RunFolder) -> None:
    if not tmux.server_of(caller) and not sys.stdin.isatty():
        raise InputError(f"attach needs a terminal; for the answer alone, run `subagent wait {run.handle}`")
    wake(caller, run, visit=True)
    with Feed() as feed:
        if feed.follow(run):
            feed.wait()  # A new worker speaks once it has recorded its server.
    socket = Journal(run).refresh().tmux_socket
    if not socket or not tmux.has_session(caller, socket, run.tmux_session):
        raise RunError(f"{run.handle} has no tmux session; run `subagent resume {run.handle}`")
    tmux.visit(caller, socket, run.tmux_session)
