"""Waiting for a whole plan, for `batch --wait` and `wait --all`: its answers, and then its branch."""

import time
from collections.abc import Sequence

from .. import verbs
from ..api.run import Run, seconds
from ..api.session import Session
from ..core.calls import listed, named
from ..session.plans import runs_of
from ..store.plans import plans_of
from . import output
from .answers import show_answers
from .report import about


def show_plan(
    session: Session, runs: Sequence[Run], timeout: str | None, *, as_json: bool, raw: bool, bar: bool = False
) -> int:
    """Returns the exit status. Of a session's branches, only those count that one of these runs is for."""
    home, own = session._folder.home, {run._folder for run in runs}
    plans = (plan for plan in plans_of(session._folder) if plan.branch)
    if not (wanted := {plan.branch for plan in plans if any(run in own for run, _ in runs_of(home, plan).values())}):
        return show_answers(session, runs, timeout, first=False, as_json=as_json, raw=raw, bar=bar)
    began, limit = time.monotonic(), seconds(timeout)
    verbs.resume.start_landing(session._caller, own)
    notices = verbs.wait_landing.Notices(session._caller, session._folder, output.warning)
    status = show_answers(session, runs, timeout, first=False, as_json=as_json, raw=raw, bar=bar, look=notices.look)
    left = None if limit is None else max(0.001, began + limit - time.monotonic())
    report = session.wait_for_landing(left, progress=output.warning)
    names = {row.handle: row.name for row in report.runs}
    for need in report.needs:
        who = listed([named(handle, names[handle]) for handle in need.runs])
        if need.cause == "left_out":
            output.error(f"{who} was left out: {need.message}")
        elif need.cause == "no_changes":
            output.warning(f"{who} changed nothing")
    for branch in (branches := [each for each in report.branches if each.name in wanted]):
        (output.hint if branch.ok else output.error)(about(branch))
    if report.needs:
        output.hint("For what needs you, see `subagent report`.")
    return status if all(branch.ok for branch in branches) else 1
