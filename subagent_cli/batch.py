"""Checking a whole plan, and carrying on with one that has been started. Starting a task is just `spawn`."""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from .config import load_config
from .core.errors import InputError
from .idempotency import keyed_runs, request_digest
from .options import with_limits, working_folder
from .ownership import before, rivals
from .plans import Task, read_plan
from .preparing import prepare
from .resuming import resume
from .schemas import load_schema
from .store.journal import Journal
from .store.locks import is_held
from .store.paths import RunFolder, SessionFolder
from .store.settings import Settings, load_settings
from .workspace.claims import Claim


class Step(NamedTuple):
    """A task, with the run that an earlier start of the plan made for it."""

    task: Task
    run: RunFolder | None


def check_plan(folder: SessionFolder, session: str, path: str) -> list[Step]:
    """The plan's steps, each after those that it waits for. Raises one error with every problem."""
    tasks, found = read_plan(path)
    earlier, config = keyed_runs(folder), load_config()
    steps, new = [], {}
    for task in tasks:
        try:
            run, settings = earlier.get(task.options.get("idempotency_key") or "", (None, None))
            if run and settings:
                digest = request_digest(task.prompts, working_folder(task.options.get("cwd")), task.options)
                schema = task.options.get("schema")
                if not (settings.fingerprint or "").startswith(digest) or (
                    schema and load_schema(schema) != settings.schema
                ):
                    raise InputError(
                        f"it, or its folder, has changed since it ran; run `subagent rm --force {run.handle}`"
                    )
                with_limits(settings, task.options)
                steps.append(Step(task, run))
            else:
                new[task.name] = prepare(folder.home, session, task.prompts, task.options).settings
                steps.append(Step(task, None))
        except InputError as error:
            found.append(f"task {task.name}: {error}")
    after = {task.name: task.after for task in tasks}
    found += _order_problems(tasks, after)
    found += _claim_problems(folder, new, after, {step.task.name: step.run.handle for step in steps if step.run})
    needed = max(len(tasks), len(new) + sum(is_held(run.worker_lock) for run in folder.runs()))
    if needed > config.per_session:
        found.append(
            f"it would make {needed} live runs in this session, and limits.per_session is {config.per_session}"
        )
    if found:
        raise InputError("\n  ".join([f"nothing was started, since {path} has problems:", *found]))
    return _in_order(steps)


def is_void(run: RunFolder, after: list[str]) -> bool:
    """Whether a task never began, and now cannot: it was cancelled, or waits for runs that the plan no longer has."""
    state = Journal(run).refresh()
    return not (state.turn or state.turns) and (not state.pending or set(load_settings(run).after) != set(after))


def carry_on(run: RunFolder, task: Task) -> None:
    """Resume a task that is unfinished or fell short. One that hit a limit goes on only if the plan has raised it."""
    state, has_worker = Journal(run).snapshot()
    if (has_worker and not state.stopped) if state.unfinished else state.outcome == "completed":
        return
    resume(run, lambda settings: with_limits(settings, task.options), again=state.outcome != "over_limit")


def _order_problems(tasks: list[Task], after: dict[str, list[str]]) -> Iterator[str]:
    for name, count in Counter(task.name for task in tasks).items():
        if count > 1:
            yield f"task {name}: {count} tasks have this name"
    keys = {task.name: task.options.get("idempotency_key") for task in tasks}
    for task in tasks:
        yield from (f"task {task.name}: after: no task is named {name}" for name in task.after if name not in after)
        if task.name in (earlier := before(task.name, after)):
            others = [name for name in after if name in earlier and task.name in before(name, after)]
            yield f"task {task.name}: after: it waits for itself, in a cycle of {', '.join(others)}"
        if list(keys.values()).count(keys[task.name]) > 1:
            yield f"task {task.name}: idempotency_key: another task has the same"


def _claim_problems(
    folder: SessionFolder, new: dict[str, Settings], after: dict[str, list[str]], started: dict[str, str]
) -> Iterator[str]:
    claimants = {name: settings for name, settings in new.items() if settings.only_write and not settings.repository}
    earlier = {name: before(name, after) for name in claimants}
    for (one, first), (other, second) in combinations(claimants.items(), 2):
        ordered = one in earlier[other] or other in earlier[one]
        if not ordered and (path := Claim(*first.claims[-1]).shared_path(Claim(*second.claims[-1]))):
            yield f"task {other}: only_write overlaps that of {one}, as at {path}; order them with `after`"
    for name, settings in claimants.items():
        waiting = settings._replace(after=[started[each] for each in earlier[name] if each in started])
        yield from (f"task {name}: {complaint}" for _, complaint in rivals(folder.home, "", waiting))


def _in_order(steps: list[Step]) -> list[Step]:
    """The plan's own order, except that none comes before a task that it waits for."""
    ordered: dict[str, Step] = {}
    while len(ordered) < len(steps):
        step = next(each for each in steps if each.task.name not in ordered and ordered.keys() >= set(each.task.after))
        ordered[step.task.name] = step
    return list(ordered.values())
