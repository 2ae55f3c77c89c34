"""Putting a person's terminal on a child's screen."""

import sys

from ..core.errors import InputError, RunError
from ..runtime.control import await_worker
from ..store.journal import Journal
from ..store.paths import RunFolder
from ..system import tmux
from ..system.caller import Caller
from .resume import wake

_TIMEOUT = 10.0


def attach(caller: Caller, run: RunFolder) -> None:
    if not tmux.server_of(caller) and not sys.stdin.isatty():
        raise InputError(f"attach needs a terminal; for the answer alone, run `subagent wait {run.handle}`")
    wake(caller, run, visit=True)
    journal = Journal(run)

    def has_session() -> bool:
        server = journal.state.process.tmux_socket
        return bool(server and tmux.has_session(caller, server, run.tmux_session))

    # A held run may get its session only now.
    if not (await_worker(journal, has_session, _TIMEOUT) and (socket := journal.state.process.tmux_socket)):
        raise RunError(f"{run.handle} has no tmux session; run `subagent resume {run.handle}`")
    tmux.visit(caller, socket, run.tmux_session)
