"""Accepting a message for a run."""

import os
from collections.abc import Sequence
from contextlib import suppress

from ..core.calls import no_images
from ..core.errors import InputError, RunError, StorageError
from ..core.events import Accepted, Cancelled
from ..core.settings import Settings
from ..core.state import message_kind, needs_resume
from ..core.values import check_text, digest_of, paths
from ..request.message import Content, compose
from ..session.claims import claiming
from ..session.payers import check_payers
from ..session.slots import line_up
from ..store.files import storing
from ..store.journal import Journal
from ..store.locks import is_held, locked
from ..store.paths import RunFolder
from ..store.settings import load_settings
from ..store.sockets import poke
from ..system.caller import Caller
from ..system.checkout import drift
from ..system.git import Git


def send(
    caller: Caller, run: RunFolder, messages: Sequence[str], files: object, *, follow_up: bool, key: str | None
) -> tuple[Journal, Accepted, list[str]]:
    """The journal from before anything that answers the message, the message as stored, and what to warn of."""
    if (attached := paths("files", files or ())) and caller.is_model:
        from ..request.sandbox_options import check_attached  # It would slow every `send`.

        check_attached(caller, attached)
    check_payers(caller, run)
    content, settings = compose(caller, messages, attached), load_settings(run)
    warnings: list[str] = []
    if not settings.repository:
        warnings += filter(None, [drift(Git(settings.cwd, caller.env), settings.branch)])
    elif not os.path.exists(f"{settings.repository}/.git"):
        from .resume import follow_repository  # It would slow every `send`.

        settings = follow_repository(caller, run)
    if (journal := Journal(run)).refresh().takes_answer_while_stopped:
        warnings.append(
            f"it is stopped, and gets the answer after `subagent resume {run.handle}` or its plan's `batch`"
        )
    if key is None:
        return journal, accept(caller, journal, settings, content, follow_up=follow_up), warnings
    id = digest_of(check_text(key, "--idempotency-key"))
    with storing(run.path), locked(run.send_lock):  # The first try may still be under way.
        journal = Journal(run, from_start=True)
        for event, *_ in journal.advance():
            if isinstance(event, Accepted) and event.id == id:
                if (event.text, list(event.images)) != (content.text, list(content.images)):
                    raise InputError(f"the key {key!r} belongs to another message to {run.handle}; use another key")
                _check_stands(run, id)
                return journal, event, warnings
        return journal, accept(caller, journal, settings, content, follow_up=follow_up, id=id), warnings


def _check_stands(run: RunFolder, id: str) -> None:
    """A retry must not report as sent what will never arrive. The first try may have died before it woke the worker."""
    for event, *_ in Journal(run).records():
        if isinstance(event, Cancelled) and id in event.ids:
            raise RunError(f"the message to {run.handle} was cancelled: {event.reason}; send it with another key")
    poke(run)


def accept(
    caller: Caller, journal: Journal, settings: Settings, content: Content, *, follow_up: bool, id: str | None = None
) -> Accepted:
    """Store the message, and wake the worker. The journal is left before anything that answers the message."""
    run = journal.run
    for _ in range(5):
        # A worker leaves only while it holds this lock, so one that is seen here will see the message.
        with claiming(caller, run, settings), journal.locked() as state:
            keeps_answer = state.takes_answer_while_stopped and not follow_up
            if not keeps_answer and (refusal := needs_resume(state, run.handle, has_worker=True)):
                raise refusal
            if content.images and state.model.is_blind:
                raise InputError(no_images(state.model.own, content.images))
            if keeps_answer or is_held(run.worker_lock):
                accepted = content.accepted(message_kind(state, follow_up=follow_up), id)
                journal.append(accepted)
                if accepted.kind in ("prompt", "answer") and not keeps_answer:
                    with suppress(StorageError):  # The message is stored, and the worker lines up too.
                        line_up(journal, settings)
                break
        from .resume import wake  # Most runs have a worker, and this would slow every `send`.

        wake(caller, run)  # This refuses an interrupted run, once no command is about to give it a worker.
    else:
        raise RunError(f"the background process of {run.handle} keeps exiting; run `subagent doctor`")
    poke(run)
    return accepted
