"""What a session has spent. It is added up from the runs' own records, so a kill can neither lose nor double a cost.

Reading them all before each request would take too long, so a subtotal is kept of the runs whose cost cannot change. A
worker takes its run out of the subtotal before it starts Pi, and puts it back once Pi has ended. A missing subtotal is
made anew.
"""

import os
from collections.abc import Container, Iterable, Iterator
from contextlib import nullcontext, suppress

from ..core import events as ev
from ..core.entries import Reply, Spent
from ..core.errors import StorageError, SubagentError
from ..core.failures import Cause
from ..core.limits import over_budget
from ..pi.transcript import Transcript
from ..store import budgets
from ..store.budgets import Subtotal, payers_of, read_budget
from ..store.files import remove
from ..store.journal import Journal
from ..store.locks import is_held
from ..store.paths import RunFolder, SessionFolder
from ..store.settings import load_settings, salvage


def spent(session: SessionFolder) -> float:
    """From the records of all its runs."""
    return _total(session, 0.0, [*session.runs(), *budgets.guests_of(session)])


def spent_by_subtotal(session: SessionFolder) -> float:
    """The same, from the records of only those that may be spending."""
    with budgets.subtotal_lock(session):
        if not (subtotal := budgets.read_subtotal(session)):
            budgets.write_subtotal(session, subtotal := _new_subtotal(session))
        return _total(session, subtotal.dollars, filter(None, map(session.home.find, subtotal.lacks)))


class Purse:
    """The budgets that one run is held to."""

    def __init__(self, run: RunFolder) -> None:
        self._run = run
        payers = [(name, run.session.home.session(name)) for name in payers_of(run)]
        self._sessions = [("", run.session), *payers]

    @property
    def has_budget(self) -> bool:
        return any(read_budget(session) for _, session in self._sessions)

    def refusal(self) -> Cause | None:
        """Why no request may begin, if that is so."""
        for name, session in self._sessions:
            if (budget := read_budget(session)) and spent_by_subtotal(session) >= budget:
                return over_budget(budget, name)
        return None

    def open(self) -> None:
        """Call this before the run's cost can change. If that is for a Pi, record its start first."""
        run = self._run
        for session, (dollars, lacks) in self._subtotals():
            if run.handle not in lacks:
                budgets.write_subtotal(session, Subtotal(dollars - _cost(run), [*lacks, run.handle]))

    def close(self) -> None:
        """For the run's worker, once Pi has ended."""
        run = self._run
        with suppress(StorageError, FileNotFoundError):
            for session, (dollars, lacks) in self._subtotals():
                if run.handle in lacks and _is_settled(run, budgets.read_removed(session)):
                    rest = [each for each in lacks if each != run.handle and session.home.find(each)]
                    budgets.write_subtotal(session, Subtotal(dollars + _cost(run), rest))

    def _subtotals(self) -> Iterator[tuple[SessionFolder, Subtotal]]:
        """Each is locked in turn."""
        for _, session in self._sessions:
            with budgets.subtotal_lock(session):
                if subtotal := budgets.read_subtotal(session):
                    yield session, subtotal


def note_removal(run: RunFolder) -> None:
    """Call this before the run goes. Without a budget, a full disk must not keep it from going."""
    try:
        key, cost = _key(run), _cost(run)
    except FileNotFoundError:
        return
    for session in (run.session, *map(run.session.home.session, payers_of(run))):
        with nullcontext() if os.path.exists(session.budget) else suppress(StorageError):
            if cost:
                with budgets.subtotal_lock(session):
                    budgets.forget_subtotal(session)
                    budgets.note_removed(session, key, cost)
            remove(f"{session.guests}/{run.handle}")


def _total(session: SessionFolder, dollars: float, runs: Iterable[RunFolder]) -> float:
    costs = {}
    for run in runs:
        with suppress(FileNotFoundError):
            costs[_key(run)] = _cost(run)
    # This is read last, since it is written before a run goes.
    for key, cost in budgets.read_removed(session).items():
        costs[key] = max(cost, costs.get(key, 0.0))
    return round(dollars + sum(costs.values()), 9)


def _new_subtotal(session: SessionFolder) -> Subtotal:
    dollars, lacks, removed = 0.0, [], budgets.read_removed(session)
    for run in (*session.runs(), *budgets.guests_of(session)):
        with suppress(FileNotFoundError):
            if _is_settled(run, removed):
                dollars += _cost(run)
            else:
                lacks.append(run.handle)
    return Subtotal(dollars, lacks)


def _is_settled(run: RunFolder, removed: Container[str]) -> bool:
    """Whether its cost can go into a subtotal. That of a reviewer is about to become part of another run's."""
    if _key(run) in removed or os.path.exists(run.reviewer):
        return False
    with suppress(SubagentError):
        return Journal(run).refresh().process.pi == "down" and not load_settings(run).family.is_reviewer
    return False


def _key(run: RunFolder) -> str:
    """This tells it from a later run with the same handle."""
    return f"{run.handle}:{os.stat(run.journal).st_ino}"


def _cost(run: RunFolder) -> float:
    """After a kill, the transcript has more than the journal."""
    try:
        state = Journal(run).refresh()
    except SubagentError:
        return sum(each.usage.cost for each in salvage(run) if isinstance(each, ev.Replied | ev.Spent))
    cost = state.usage.cost
    if state.process.pi != "down" and not is_held(run.worker_lock):
        with suppress(OSError):
            tail = (entry for _, entry in Transcript(run.transcript).read(state.line))
            cost += sum(each.usage.cost for each in tail if isinstance(each, Reply | Spent) and each.usage)
    return cost
