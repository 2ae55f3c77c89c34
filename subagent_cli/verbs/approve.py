"""Approving or denying a tool call that is held."""

from ..core import decisions
from ..core.errors import InputError, RunError
from ..results.types import Request
from ..store.grants import grant
from ..store.journal import Journal
from ..store.locks import is_held
from ..store.paths import RunFolder
from ..store.settings import load_settings
from ..store.sockets import poke
from ..system.caller import Caller


def approve(caller: Caller, run: RunFolder, request: Request | str | None, *, by: str, remember: bool) -> Request:
    if caller.is_model:
        raise RunError(f"a model cannot approve; ask the person to run `subagent approve {run.handle}` in a terminal")
    return _decide(run, request, by, None, allow=True, remember=remember)


def deny(caller: Caller, run: RunFolder, request: Request | str | None, *, by: str, reason: str | None) -> Request:
    if not isinstance(reason, str | None):
        raise InputError("the reason must be text; name the request with `request=`")
    return _decide(run, request, "agent" if caller.is_model else by, reason, allow=False)


def _decide(
    run: RunFolder, request: Request | str | None, by: str, reason: str | None, *, allow: bool, remember: bool = False
) -> Request:
    id = request.id if isinstance(request, Request) else request
    with (journal := Journal(run)).locked() as state:
        asked = decisions.open_request(state, run.handle, id, has_worker=is_held(run.worker_lock), allowing=allow)
        journal.append(verdict := decisions.verdict(asked, allow, by, reason, remember))
        if remember:
            grant(run.session, load_settings(run), asked.scope, verdict.call)
    poke(run)
    return Request(asked.id, asked.tool, asked.input)
