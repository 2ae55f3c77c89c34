"""The run that a word on the command line means, with the shortcuts that only a person gets."""

import re
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..api.run import Run
from ..api.session import Session
from ..core.calls import one_line
from ..core.display import inert
from ..core.errors import InputError, UnknownRunError
from ..system.caller import PROCESS
from . import output

if TYPE_CHECKING:
    from ..results.types import Status

_CANDIDATES_SHOWN = 12


def find(session: Session, word: str, *, exactly: bool = False) -> Run:
    """A handle comes first, then a name in the session, then a name in any session, then the start of a handle."""
    try:
        return session.get(word)
    except InputError as error:
        if PROCESS.is_model:
            raise
        refusal = error
    statuses = session.statuses(all_sessions=True)
    named = [status for status in statuses if status.name == word]
    if not isinstance(refusal, UnknownRunError):
        raise _choose(str(refusal), [status for status in named if status.session == session.name])
    if named and not session.is_named and (sys.stdout.isatty() or sys.stderr.isatty()):
        found, alike = named, f"are named {word!r}"
    elif re.fullmatch("[0-9a-f]{4,5}", word) and not named:
        found = [each for each in statuses if each.handle.startswith(word)]
        alike = f"have a handle that starts with {word}"
    elif re.fullmatch("[0-9a-f]{1,3}", word) and any(each.handle.startswith(word) for each in statuses):
        raise UnknownRunError(f"{word!r} is too short for a handle; give at least four digits")
    else:
        raise refusal
    if not found:
        raise refusal
    if exactly:
        raise _choose(f"to delete a run, give its whole handle; {word!r} could mean:", found)
    if len(found) > 1:
        raise _choose(f"{len(found)} runs {alike}; use one of these handles:", found)
    return session.get(found[0].handle)


def _choose(problem: str, candidates: Sequence["Status"]) -> InputError:
    lines = [
        inert(f"  {each.handle}  {output.folder_of(each)}  {one_line(each.task, 50)}")
        for each in candidates[-_CANDIDATES_SHOWN:]
    ]
    if more := len(candidates) - len(lines):
        lines.append(f"  and {more} older; `subagent list` shows them all")
    return InputError("\n".join([problem, *lines]))
