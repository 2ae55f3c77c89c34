"""Showing and setting a session's budget."""

from contextlib import suppress

from ..core.errors import InputError, SubagentError
from ..results.records import Budget
from ..session.spending import spent
from ..store.budgets import guests_of, read_budget, write_budget
from ..store.files import storing
from ..store.journal import Journal
from ..store.locks import locked
from ..store.paths import SessionFolder
from ..system.caller import Caller


def budget(caller: Caller, session: SessionFolder) -> Budget:
    unpriced = set()
    for run in (*session.runs(), *guests_of(session)):
        with suppress(SubagentError):
            if (state := Journal(run).refresh()).usage.total_tokens and not state.usage.cost and state.model.name:
                unpriced.add(state.model.name)
    warnings = [
        f"Pi knows no price for {name}, so its use does not count against the budget" for name in sorted(unpriced)
    ]
    return Budget(caller.session or "", read_budget(session), spent(session), warnings)


def set_budget(caller: Caller, session: SessionFolder, dollars: float | None, *, replace: bool = True) -> None:
    """None clears it. Without `replace`, one that is there stays."""
    with storing(session.budget), locked(session.home.lock("budgets")):
        old = read_budget(session) if caller.is_model or not replace else None
        if old and not replace:
            return
        if caller.is_child:
            raise InputError("a subagent cannot change its session's budget")
        if old and (dollars is None or dollars > old):
            raise InputError(
                f"a model cannot raise or clear a budget, and the session's budget is ${old:g}; ask the person"
            )
        write_budget(session, dollars)
