"""Deciding a tool call that is held."""

import os

from .core import events as ev
from .core.calls import summarize_call
from .core.errors import RunError
from .results import Request
from .store.grants import grant
from .store.journal import Journal
from .store.locks import is_held
from .store.sockets import poke


def is_agent() -> bool:
    return bool(os.environ.get("AI_AGENT") or os.environ.get("SUBAGENT_RUN"))


def decide(
    journal: Journal,
    request: Request | str | None,
    *,
    allow: bool,
    by: str,
    reason: str | None = None,
    remember: bool = False,
) -> Request:
    """Decide this request, which may be given by its id; or with None, the one that is pending."""
    run = journal.run
    if isinstance(request, Request):
        request = request.id
    if allow and is_agent():
        raise RunError(f"a model cannot approve; ask the person to run `subagent approve {run.handle}` in a terminal")
    with journal.locked() as state:
        asked = state.request if is_held(run.worker_lock) and not (state.ending or state.stopped) else None
        if request and (not asked or asked.id != request):
            raise RunError(f"the request {request} of {run.handle} is no longer pending")
        if not asked:
            raise RunError(f"{run.handle} has no pending request")
        call = summarize_call(asked.tool, asked.input)
        if allow and not request and state.decision and state.decision.by == "timeout":
            raise RunError(
                f"the last request of {run.handle} timed out, and it now asks to run {call}\n"
                f"To allow that, run `subagent approve {run.handle} --request {asked.id}`."
            )
        journal.append(ev.Decided(asked.id, call, allow, by, reason, remember))
        if remember:
            grant(run.session, asked.scope)
    poke(run)
    return Request(asked.id, asked.tool, asked.input)
