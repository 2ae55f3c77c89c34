"""What a session has spent. It is added up from the runs' own records, so a kill can neither lose nor double a cost."""

import os
from contextlib import nullcontext, suppress

from ..core import events as ev
from ..core.entries import Reply, Spent
from ..core.errors import InputError, StorageError, SubagentError
from ..core.failures import Cause
from ..core.limits import over_budget
from ..pi.transcript import Transcript
from ..store import budgets
from ..store.budgets import payers_of, read_budget
from ..store.files import entries, remove
from ..store.journal import Journal
from ..store.locks import is_held
from ..store.paths import Home, RunFolder, SessionFolder
from ..store.settings import salvage
from ..system.caller import Caller
from ..system.processes import agents_variable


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
        payers = [(name, run.session.home.session(name)) for name in payers_of(run)]
        self._sessions = [(name, each, Spending(each)) for name, each in (("", run.session), *payers)]

    @property
    def has_budget(self) -> bool:
        return any(budgets.read_budget(session) for _, session, _ in self._sessions)

    def refusal(self) -> Cause | None:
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
    for session in (run.session, *map(run.session.home.session, payers_of(run))):
        with nullcontext() if os.path.exists(session.budget) else suppress(StorageError):
            if cost:
                budgets.note_removed(session, key, cost)
            remove(f"{session.guests}/{run.handle}")


def _identity(run: RunFolder) -> tuple[str, int]:
    """A key that tells it from a later run with the same handle, and the size of its journal."""
    facts = os.stat(run.journal)
    return f"{run.handle}:{facts.st_ino}", facts.st_size


def _cost(run: RunFolder) -> tuple[float, bool]:
    """The run's cost, and whether that is final until its journal grows. After a kill, the transcript has more."""
    try:
        state = Journal(run).refresh()
    except SubagentError:
        return sum(each.usage.cost for each in salvage(run) if isinstance(each, ev.Replied | ev.Spent)), False
    cost = state.usage.cost
    if state.process.pi != "down" and not is_held(run.worker_lock):
        with suppress(OSError):
            tail = (entry for _, entry in Transcript(run.transcript).read(state.line))
            cost += sum(each.usage.cost for each in tail if isinstance(each, Reply | Spent) and each.usage)
        return cost, not is_held(run.pi_lock)
    return cost, state.process.pi == "down"


def payers_for(caller: Caller, home: Home) -> list[str]:
    """A model spends its own session's money, whichever session it names."""
    if own := caller.own_run(home):
        return list(payers_of(own))
    if not caller.is_model:
        return []
    names = [caller.agents_session, caller.env.get("SUBAGENT_SESSION")]
    if caller.given_env is None and entries(home.budgets):  # Its command may have set the variable anew.
        names.append(agents_variable("SUBAGENT_SESSION"))
    return [name for name in dict.fromkeys(names) if name and name != caller.session]


def check_payers(caller: Caller, run: RunFolder) -> None:
    """A model must not get round its budget by giving work to a run that the budget does not cover."""
    home = run.session.home
    if caller.is_child or not (caller.is_model and entries(home.budgets)):
        return
    paying = {run.session, *map(home.session, payers_of(run))}
    for name in filter(None, [caller.session, *payers_for(caller, home)]):
        if home.session(name) not in paying and read_budget(home.session(name)):
            raise InputError(
                f"the budget of {name} does not cover {run.handle}, which is another session's, "
                "so a model cannot give it work; spawn a run, or ask the person"
            )
