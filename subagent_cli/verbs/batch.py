"""Starting a plan, or carrying on with one that has been started."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from typing import NamedTuple

from ..core import decisions
from ..core.errors import SubagentError, UnknownRunError
from ..core.limits import Limits
from ..plans.checks import Plan, check_plan
from ..plans.reading import Task
from ..store.journal import Journal
from ..store.line import filling
from ..store.paths import RunFolder, SessionFolder
from ..store.settings import load_settings
from ..system.caller import Caller
from .budget import set_budget
from .resume import PATIENCE, resume
from .rm import remove
from .spawn import Spawner, SpawnRequest
from .stop import stop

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
    runs, lot = dict[str, RunFolder](), dict[str, SpawnRequest]()

    def spawn_lot() -> Iterator[Started]:
        with closing(spawner.spawn(list(lot.values()))) as made:
            for request, (run, warnings) in made:
                if request.replaces:
                    _discard(caller, request.replaces)
                runs[name := request.given["name"]] = run
                yield Started(name, run, warnings)
        lot.clear()

    with filling(folder):
        for run in plan.replaced:
            _discard(caller, run)
        for task, earlier in plan.steps:
            if lot and (earlier or len(lot) >= spawner.room or any(name in lot for name in task.after)):
                yield from spawn_lot()
            after, build_on = ([runs[name] for name in names] for names in (task.after, task.build_on))
            if earlier and not _stops_as_void(caller, earlier, after, build_on):
                runs[task.name] = earlier
                yield _carry_on(caller, earlier, task)
            else:
                lot[task.name] = SpawnRequest(task.prompts, task.options, after, build_on, task.item, replaces=earlier)
        if lot:
            yield from spawn_lot()


def _stops_as_void(caller: Caller, run: RunFolder, after: Sequence[RunFolder], build_on: Sequence[RunFolder]) -> bool:
    """Stop a task that never began, and now cannot: it was cancelled, or the plan has it wait for other runs."""
    stored = load_settings(run).order
    is_reordered = {each.handle for each in after} != set(stored.after)
    is_reordered |= {each.handle for each in build_on} != set(stored.build_on)
    with (journal := Journal(run)).locked() as state:
        if is_void := not state.has_begun and (is_reordered or not state.pending):
            journal.decide(decisions.replace, caller.session)
    if is_void:
        stop(caller, run)  # Its Pi may have taken the task just now.
    return is_void and not journal.refresh().has_begun


def _discard(caller: Caller, run: RunFolder) -> None:
    """Remove a run that was replaced. Its messages are the new run's by now."""
    with suppress(UnknownRunError):
        if not Journal(run).refresh().has_begun:
            remove(caller, run, force=True, spare_work=True)


def _carry_on(caller: Caller, run: RunFolder, task: Task) -> Started:
    """Resume a task that is unfinished or fell short. One that hit a limit goes on only if the plan has raised it."""
    try:
        state, has_worker = Journal(run).snapshot()
        if resumes := decisions.fell_short(state, has_worker=has_worker):
            resume(caller, run, {name: task.options.get(name) for name in (*Limits._fields, *PATIENCE)}, again=True)
    except SubagentError as error:
        return Started(task.name, run, error=error)
    return Started(task.name, run, resumed=resumes)
