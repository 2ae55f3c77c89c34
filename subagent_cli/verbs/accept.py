"""Accepting a child's changes to protected files."""

from collections.abc import Iterator
from contextlib import suppress

from ..core import decisions
from ..core.errors import RunError, SubagentError
from ..core.events import Disputed, TurnEnded
from ..core.state import State
from ..results.records import Acceptance
from ..runtime.control import controlling
from ..session.family import in_reach
from ..store.files import read_file, storing
from ..store.journal import Journal
from ..store.line import filling
from ..store.paths import RunFolder
from ..store.roster import roster_of
from ..store.sockets import poke
from ..system.caller import Caller
from .resume import resume, start_landing


def disputed_patch(run: RunFolder) -> bytes:
    _dispute(journal := Journal(run), journal.refresh())
    with storing(run.disputed_patch):
        return read_file(run.disputed_patch)


def accept(caller: Caller, run: RunFolder) -> Acceptance:
    """The runs that were held back by this one go on, with the caller's environment."""
    with controlling(run), (journal := Journal(run)).locked() as state:
        disputed = _dispute(journal, state)
        ended = journal.event_at(state.answer_offset or 0)
        assert isinstance(ended, TurnEnded)
        journal.decide(decisions.accept_changes, disputed, ended.text, "agent" if caller.is_model else "person")
    poke(run)
    acceptance = Acceptance(run.handle, [each.path for each in disputed.changes], [], [])
    start_landing(caller, [run])
    with filling(run.session):
        for other in _held_back(caller, run):
            try:
                resume(caller, other, {})
                acceptance.resumed.append(other.handle)
            except SubagentError as error:
                acceptance.warnings.append(f"{other.handle} waits for it, but was not resumed: {error}")
    return acceptance


def _dispute(journal: Journal, state: State) -> Disputed:
    if not state.has_dispute or state.unfinished:
        raise RunError(f"{journal.run.handle} has no changes to protected files that wait to be accepted")
    disputed = journal.event_at(state.proof.dispute_offset or 0)
    assert isinstance(disputed, Disputed)
    return disputed


def _held_back(caller: Caller, run: RunFolder) -> Iterator[RunFolder]:
    """The runs that have failed for want of this one, or of one another. Each comes after those that it waits for."""
    released = {run.handle}
    for other, settings in sorted(roster_of(run.session.home).all(), key=lambda each: each[1].created_at):
        with suppress(SubagentError):
            if released.intersection(settings.order.after) and Journal(other).refresh().is_held_back:
                released.add(other.handle)
                yield from in_reach(caller, [other])
