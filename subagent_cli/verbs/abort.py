"""Ending the open turn, and keeping the child."""

from ..core import decisions
from ..core.events import Cancelled
from ..runtime.control import await_worker, controlling, take_over
from ..store.journal import Journal
from ..store.paths import RunFolder
from ..system.caller import Caller
from .stop import swap_back

_TIMEOUT = 10.0


def abort(caller: Caller, run: RunFolder) -> int:
    """Returns how many waiting messages were cancelled."""
    with controlling(run):
        journal = Journal(run)
        with journal.locked():
            start = journal.offset
            if not journal.decide(decisions.abort, caller.session):
                return 0
        if not await_worker(journal, lambda: not journal.state.is_aborting, _TIMEOUT):
            take_over(journal)
            swap_back(caller, run)
        return sum(len(event.ids) for event, *_ in journal.records(start) if isinstance(event, Cancelled))
