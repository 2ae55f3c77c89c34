"""Starting a plan, or carrying on with one that has been started."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from ..core import decisions
from ..core.errors import SubagentError
from ..core.limits import Limits
from ..request.plan_checks import Plan, check_plan
from ..request.plans import Task
from ..store.journal import Journal
from ..store.line import filling
from ..store.paths import RunFolder, SessionFolder
from ..store.settings import load_settings
from ..system.caller import Caller
from .budget import set_budget
from .resume import PATIENCE, resume
from .rm import remove
from .spawn import Order, Spawner

__all__ = ["check_plan", "start"]


class Started(NamedTuple):
    """`resumed` is None for a new run. `error` says why an earlier one could not be resumed."""

    name: str
    run: RunFolder
    warnings: Sequence[str] = ()
    resumed: bool | None = None
    error: SubagentError | None = None


def start(caller: Caller, folder: SessionFolder, plan: Plan) -> Generator[Started, None, None]:
    """New tasks are spawned in lots. A lot ends before a task that waits for one of its own."""
    if plan.budget:
        set_budget(caller, folder, plan.budget, replace=False)
    spawner = Spawner(caller, folder, plan.resolver, sum(not step.run for step in plan.steps))
    runs, lot = dict[str, RunFolder](), dict[str, Order]()

    def spawn_lot() -> Iterator[Started]:
        with closing(spawner.spawn(list(lot.values()))) as made:
            for order, (run, warnings) in made:
                runs[name := order.given["name"]] = run
                yield Started(name, run, warnings)
        lot.clear()

    with filling(folder):
        for task, earlier in plan.steps:
            if lot and (earlier or len(lot) >= spawner.room or any(name in lot for name in task.after)):
                yield from spawn_lot()
            after, build_on = ([runs[name] for name in names] for names in (task.after, task.build_on))
            if earlier and _is_void(earlier, after, build_on):
                remove(caller, earlier, force=True, spare_work=True)
                earlier = None
            if earlier:
                runs[task.name] = earlier
                yield _carry_on(caller, earlier, task)
            else:
                lot[task.name] = Order(task.prompts, task.options, after, build_on, task.item)
        yield from spawn_lot() if lot else ()


def _is_void(run: RunFolder, after: Sequence[RunFolder], build_on: Sequence[RunFolder]) -> bool:
    """Whether a task never began, and now cannot: it was cancelled, or waits for runs that the plan no longer has."""
    state, settings = Journal(run).refresh(), load_settings(run)
    wanted = [{each.handle for each in runs} for runs in (after, build_on)]
    return not (state.turn or state.turns) and (
        not state.pending or wanted != [{*settings.after}, {*settings.build_on}]
    )


def _carry_on(caller: Caller, run: RunFolder, task: Task) -> Started:
    """Resume a task that is unfinished or fell short. One that hit a limit goes on only if the plan has raised it."""
    try:
        state, has_worker = Journal(run).snapshot()
        if resumes := decisions.fell_short(state, has_worker=has_worker):
            resume(caller, run, {name: task.options.get(name) for name in (*Limits._fields, *PATIENCE)}, again=True)
    except SubagentError as error:
        return Started(task.name, run, error=error)
    return Started(task.name, run, resumed=resumes)
