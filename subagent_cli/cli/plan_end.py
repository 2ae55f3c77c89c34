"""Waiting for a whole plan, for `batch --wait` and `wait --all`: its answers, and then its branch."""

import time
from collections.abc import Sequence

from .. import verbs
from ..api.run import Run, seconds
from ..api.session import Session
from ..core.calls import listed, named
from ..session.plans import runs_of
from ..session.steps import blocking
from ..store.paths import RunFolder
from ..store.plans import StoredPlan, plans_of, read_plan
from . import output
from .answers import Progress, show_answers
from .report import about


def show_plan(
    session: Session, runs: Sequence[Run], timeout: str | None, *, as_json: bool, raw: bool, bar: bool = False
) -> int:
    """Returns the exit status. Of a session's branches, only those count that one of these runs is for."""
    own, began, limit = {run._folder for run in runs}, time.monotonic(), seconds(timeout)
    plans = [plan for plan in plans_of(session._folder) if own.intersection(_runs_of(session, plan))]
    if not any(plan.goes_on_alone or plan.counts for plan in plans):
        return show_answers(session, runs, timeout, first=False, as_json=as_json, raw=raw, bar=bar)

    def left() -> float | None:
        return None if limit is None else max(0.001, began + limit - time.monotonic())

    verbs.resume.start_landing(session._caller, own)
    notices, status = verbs.wait_landing.Notices(session._caller, plans, output.warning), 0
    while True:
        status |= show_answers(session, runs, left(), first=False, as_json=as_json, raw=raw, bar=bar, look=notices.look)
        for plan in plans:  # The holder may be doing the same.
            verbs.batch.spawn_later(session._caller, plan.name, lambda _: None)
        if not (later := [run for plan in plans for run in _runs_of(session, plan) if run not in own]):
            break
        own.update(later)
        runs = [*map(session._run, later)]
    with Progress(as_json):  # A child may ask a question during a fix.
        list(blocking(verbs.wait_landing.until_landed(session._caller, session._folder, plans, left(), output.warning)))
    report = session.report()
    wanted = {plan.branch for plan in plans}
    for warning in report.warnings:
        output.warning(warning)
    names = {row.handle: row.name for row in report.runs}
    for need in report.needs:
        who = listed([named(handle, names[handle]) for handle in need.runs])
        if need.cause == "left_out":
            output.error(f"{who} was left out: {need.message}")
        elif need.cause in ("unstarted", "too_many"):
            output.error(need.message)
            status = 1
        elif need.cause == "no_changes":
            output.warning(f"{who} changed nothing")
    for branch in (branches := [each for each in report.branches if each.name in wanted]):
        (output.hint if branch.ok else output.error)(about(branch))
    if report.needs:
        output.hint("For what needs you, see `subagent report`.")
    return status if all(branch.ok for branch in branches) else 1


def _runs_of(session: Session, plan: StoredPlan) -> list[RunFolder]:
    """Those that it has now."""
    home = session._folder.home
    return [run for run, _ in runs_of(home, read_plan(home, plan.name) or plan).values()]
