"""`subagent budget`."""

import re

from ..core.errors import InputError
from . import output
from .latest_plan import session_or_plan
from .parameters import Json, SessionName, argument, switch


def budget_command(
    dollars: str | None = argument("[DOLLARS]", "The new budget."),
    clear: bool = switch("--clear", "Remove the budget."),
    as_json: Json = False,
    session: SessionName = None,
) -> None:
    """Set or show what a whole plan or session may spend.

    \b
    Example:
      subagent budget 20
    """
    if dollars is not None and clear:
        raise InputError("give DOLLARS or --clear, not both")
    if dollars is not None and not re.fullmatch(r"\$?(\d+\.?\d*|\.\d+)", dollars):
        raise InputError(f"{dollars!r} is not an amount; write it like 20 or 0.50")
    owner = session_or_plan(session)
    if clear or dollars is not None:
        money = owner.set_budget(None if dollars is None else float(dollars.removeprefix("$")))
    else:
        money = owner.budget()
    if as_json:
        output.emit(money)
    else:
        output.result(f"budget: {output.dollars(money.budget) if money.budget else '-'}")
        output.result(f"spent: {output.dollars(money.spent)}")
    for warning in money.warnings:
        output.warning(warning)
    if money.budget and money.spent >= money.budget:
        output.hint("The budget is spent. To carry on, set a higher one, then run `subagent resume --all`.")
