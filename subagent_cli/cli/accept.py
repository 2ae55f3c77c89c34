"""`subagent accept`."""

from ..api.session import Session
from ..core.calls import listed
from ..core.display import inert
from ..results.records import Removal
from . import output
from .control import report
from .finding import find
from .parameters import Handle, Json, SessionName


def accept_command(run: Handle, as_json: Json = False, session: SessionName = None) -> None:
    """Accept a child's changes to protected files, so that its work can land and what waits for it goes on.

    \b
    Example:
      subagent diff api --protected
      subagent accept api
    """
    done = find(Session(session), run).accept()
    report(Removal(done.handle), "accepted", as_json, files=done.files, resumed=done.resumed, warnings=done.warnings)
    output.hint(inert(listed(done.files)))
    if done.resumed:
        output.hint(f"These waited for it, and go on: {listed(done.resumed)}")
    for warning in done.warnings:
        output.warning(warning)
