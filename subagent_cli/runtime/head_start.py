"""The worker that `subagent spawn` starts before it reads its options, so that the two Pythons load side by side.

The run does not exist yet, and may never. Until it does, the worker has only a handle that is free.
"""

import os
from contextlib import suppress

from ..core.errors import SubagentError
from ..store import line
from ..store.paths import RunFolder, SessionFolder, new_handle
from ..system import tmux
from ..system.caller import Caller
from .new_worker import NewWorker

_started: dict[SessionFolder, NewWorker] = {}


def begin(caller: Caller, session: SessionFolder) -> None:
    """Start the worker, unless the run would have to wait behind others. This makes no state folder."""
    run = session.run(new_handle())
    if os.path.isdir(session.home.locks) and not (os.path.lexists(run.link) or line.anyone_waits(session)):
        _started[session] = NewWorker(caller, run, "")


def handle_in(session: SessionFolder) -> str | None:
    return _started[session].run.handle if session in _started else None


def take(run: RunFolder) -> NewWorker | None:
    return _started.pop(run.session) if handle_in(run.session) == run.handle else None


def give_up(caller: Caller) -> None:
    """End the worker, unless it has been taken."""
    while _started:
        _, worker = _started.popitem()
        with suppress(SubagentError):
            tmux.end_session(caller, worker.pane.socket, worker.run.tmux_session)
        worker.close()
