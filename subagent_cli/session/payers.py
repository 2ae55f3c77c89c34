"""Whose budgets pay for the work that a model gives."""

from ..core.errors import InputError
from ..store.budgets import payers_of, read_budget
from ..store.files import entries
from ..store.paths import Home, RunFolder
from ..system.caller import Caller
from ..system.processes import agents_variable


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
