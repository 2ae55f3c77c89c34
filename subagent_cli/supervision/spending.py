"""What a session has spent. It is added up from the runs' own records, so a kill can neither lose nor double a cost."""

import os
from contextlib import suppress

from ..core import events as ev
from ..core.entries import Reply, Spent
from ..core.errors import StorageError, SubagentError
from ..core.limits import over_budget
from ..pi.transcript import Transcript
from ..store import budgets
from ..store.files import remove
from ..store.journal import Journal
from ..store.locks import is_held
from ..store.paths import RunFolder, SessionFolder
from ..store.settings import salvage


class Spending:
    """Asked again, it reads only the runs that may have changed."""

    def __init__(self, session: SessionFolder) -> None:
        self._session = session
        self._settled: dict[str, tuple[int, float]] = {}

    def total(self) -> float:
        costs = {}
        for run in (*self._session.runs(), *budgets.guests_of(self._session)):
            with suppress(FileNotFoundError):
                key, size = _identity(run)
                known, cost = self._settled.get(key, (None, 0.0))
                if known != size:
                    cost, is_settled = _cost(run)
                    self._settled[key] = (size if is_settled else -1, cost)
                costs[key] = cost
        # This is read last, since it is written before a run goes.
        for key, cost in budgets.read_removed(self._session).items():
            costs[key] = max(cost, costs.get(key, 0.0))
        return round(sum(costs.values()), 9)


class Purse:
    """The budgets that one run is held to."""

    def __init__(self, run: RunFolder) -> None:
        payers = [(name, run.session.home.session(name)) for name in budgets.load_payers(run)]
        self._sessions = [(name, each, Spending(each)) for name, each in (("", run.session), *payers)]

    @property
    def has_budget(self) -> bool:
        return any(budgets.read_budget(session) for _, session, _ in self._sessions)

    def refusal(self) -> str | None:
        """Why no request may begin, if that is so."""
        for name, session, spending in self._sessions:
            if (budget := budgets.read_budget(session)) and spending.total() >= budget:
                return over_budget(budget, name)
        return None


def note_removal(run: RunFolder) -> None:
    """Call this before the run goes. Without a budget, a full disk must not keep it from going."""
    try:
        key, cost = _identity(run)[0], _cost(run)[0]
    except FileNotFoundError:
        return
    for session in (run.session, *map(run.session.home.session, budgets.load_payers(run))):
        with suppress(*(() if os.path.exists(session.budget) else (StorageError,))):
            if cost:
                budgets.note_removed(session, key, cost)
            remove(f"{session.guests}/{run.handle}")


def _identity(run: RunFolder) -> tuple[str, int]:
    """A key that tells it from a later run with the same handle, and the size of its journal."""
    facts = os.stat(run.journal)
    return f"{run.handle}:{facts.st_ino}", facts.st_size


def _cost(run: RunFolder) -> tuple[float, bool]:
    """Also whether that holds for as long as its journal does not grow. A killed worker has not recorded the end."""
    try:
        state = Journal(run).refresh()
    except SubagentError:
        return sum(each.usage.cost for each in salvage(run) if isinstance(each, ev.Replied | ev.Spent)), False
    cost = state.usage.cost
    if state.pi != "down" and not is_held(run.worker_lock):
        with suppress(OSError):
            tail = (entry for _, entry in Transcript(run.transcript).read(state.line))
            cost += sum(each.usage.cost for each in tail if isinstance(each, Reply | Spent) and each.usage)
        return cost, not is_held(run.pi_lock)
    return cost, state.pi == "down"
