"""Accepting a message for a run."""

from contextlib import suppress

from .core.errors import RunError, StorageError
from .core.events import Accepted
from .core.state import Phase, State, message_kind, phase
from .message import Content
from .ownership import claiming
from .queueing import line_up
from .store.journal import Journal
from .store.locks import is_held
from .store.settings import Settings
from .store.sockets import poke


def needs_resume(handle: str, state: State, current: Phase) -> RunError:
    command = f"`subagent resume {handle}`"
    if current == "failed":
        return RunError(f"{handle} failed: {state.failure}\nRun {command} to try again.")
    so_far = f"\n`subagent wait {handle} --turn {state.turns}` prints its last turn." if state.answer_offset else ""
    return RunError(f"{handle} is {current}; run {command} to continue it{so_far}")


def send(journal: Journal, settings: Settings, content: Content, *, follow_up: bool) -> Accepted:
    """Store the message, and wake the worker. The journal is left before anything that answers the message."""
    run = journal.run
    for _ in range(5):
        # A worker leaves only while it holds this lock, so one that is seen here will see the message.
        with claiming(run.session.home, run.handle, settings), journal.locked() as state:
            has_worker = is_held(run.worker_lock)
            if (current := phase(state, has_worker=has_worker)) in ("stopped", "failed"):
                raise needs_resume(run.handle, state, current)
            if has_worker:
                accepted = content.accepted(message_kind(state, follow_up=follow_up))
                journal.append(accepted)
                if accepted.kind == "prompt":
                    with suppress(StorageError):  # The message is stored, and the worker lines up too.
                        line_up(journal, settings)
                break
        from .resuming import wake

        wake(run)  # This refuses an interrupted run, once no command is about to give it a worker.
    else:
        raise RunError(f"the worker of {run.handle} keeps ending; run `subagent doctor`")
    poke(run)
    return accepted
