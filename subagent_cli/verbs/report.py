"""The morning report: the plan's branch, what needs a person, and what became of each run."""

from ..core.limits import over_budget
from ..results.needs import Trouble, needs_of
from ..results.records import Branch, Report
from ..session.family import in_reach
from ..store.paths import SessionFolder
from ..store.plans import plans_of
from ..system.caller import Caller
from .budget import budget
from .report_branch import read_branch
from .report_runs import read_runs


def report(caller: Caller, session: SessionFolder) -> Report:
    name, money, plans = caller.session or "", budget(caller, session), plans_of(session)
    no_money = over_budget(money.budget, "") if money.budget and money.spent >= money.budget else None
    found = read_runs(caller, in_reach(caller, session.runs()), no_money)
    branches, troubles = list[Branch](), list[tuple[None, Trouble]]()
    for plan in plans if found else ():
        branch, own = read_branch(caller, plan, found)
        branches += filter(None, [branch])
        troubles += ((None, each) for each in own)
    more = f"{2 * max(money.budget or 0, money.spent):.6g}"
    of_runs = (
        (each.row, one._replace(more=more) if one.kind == "budget" else one) for each in found for one in each.troubles
    )
    rows = [each.row for each in found]
    seconds, needs = round(sum(row.seconds for row in rows), 1), needs_of([*troubles, *of_runs], name)
    path = plans[0].path if plans and found else None
    empty = [
        f"{task} has no items, since its survey found none"
        for plan in plans
        for task, (count, _) in plan.counts.items()
        if not count
    ]
    return Report(name, money.budget, money.spent, seconds, needs, rows, [*money.warnings, *empty], path, branches)
