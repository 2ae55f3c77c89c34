"""Whose budgets a new run counts against, beside that of its own session."""

from ..store.budgets import load_payers
from ..store.files import entries
from ..store.paths import Home
from ..system.caller import Caller
from ..system.processes import agents_variable


def payers_for(caller: Caller, home: Home) -> list[str]:
    """A model spends its own session's money, whichever session it names."""
    if own := caller.own_run(home):
        return load_payers(own)
    if not caller.is_model:
        return []
    names = [caller.agents_session, caller.env.get("SUBAGENT_SESSION")]
    if caller.given_env is None and entries(home.budgets):  # Its command may have set the variable anew.
        names.append(agents_variable("SUBAGENT_SESSION"))
    return [name for name in dict.fromkeys(names) if name and name != caller.session]
