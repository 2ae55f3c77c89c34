"""Checking a whole plan, and carrying on with one that has been started. Starting a task is just `spawn`."""

import os
import shlex
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ..core import decisions, order
from ..core.errors import InputError
from ..core.limits import Limits
from ..request.idempotency import keyed_runs, modelless_digest, request_digest
from ..request.models import with_model
from ..request.options import read_options
from ..request.plans import Task, read_plan
from ..request.resolve import Resolver
from ..request.schemas import is_same_schema, load_schema
from ..store.files import read_file
from ..store.journal import Journal
from ..store.locks import is_held
from ..store.model_choices import load_choices
from ..store.paths import RunFolder, SessionFolder
from ..store.settings import Settings, load_settings
from ..supervision.claims import rivals
from ..supervision.family import check_reach
from ..system.caller import Caller
from ..workspace.claims import Claim
from .resume import PATIENCE, resume


class Step(NamedTuple):
    """A task, with the run that an earlier start of the plan made for it."""

    task: Task
    run: RunFolder | None


class Plan(NamedTuple):
    """Each step comes after those that it waits for."""

    steps: list[Step]
    budget: float | None


def check_plan(caller: Caller, folder: SessionFolder, path: str, *, is_named: bool) -> Plan:
    """Raises one error with every problem."""
    tasks, budget, found = read_plan(caller, path)
    if budget and not is_named:
        found.append(
            "budget: needs a named session, since all terminals share the session `shell`; give --session NAME"
        )
    earlier, resolver = keyed_runs(folder), Resolver(caller, folder.home)
    steps, new = {}, {}
    for task in tasks:
        run, settings = earlier.get(task.options["idempotency_key"], (None, None))
        try:
            if run and settings:
                check_reach(caller, run)
                _check_unchanged(caller, task, run, settings)
            else:
                new[task.name] = resolver.prepare(task.prompts, task.options).settings
            steps[task.name] = Step(task, run)
        except InputError as error:
            found.append(f"task {task.name}: {error}")
    after = {task.name: task.after for task in tasks}
    cycles = list(order.cycles(after))
    found += _order_problems(tasks, cycles)
    after |= {name: [] for cycle in cycles for name in cycle}
    started = {name: step.run.handle for name, step in steps.items() if step.run}
    found += _build_problems(tasks, new | {name: load_settings(step.run) for name, step in steps.items() if step.run})
    found += _claim_problems(caller, folder, new, after, started)
    needed = max(len(tasks), len(new) + sum(is_held(run.worker_lock) for run in folder.runs()))
    if needed > (most := resolver.config.per_session):
        found.append(f"the plan would make {needed} live runs in this session, but limits.per_session is {most}")
    if found:
        raise InputError("\n  ".join([f"nothing was started, since {path} has problems:", *found]))
    return Plan([steps[name] for name in order.in_order(after)], budget)


def is_void(run: RunFolder, after: list[str], build_on: list[str]) -> bool:
    """Whether a task never began, and now cannot: it was cancelled, or waits for runs that the plan no longer has."""
    state = Journal(run).refresh()
    is_reordered = (set((settings := load_settings(run)).after), set(settings.build_on)) != (set(after), set(build_on))
    return not (state.turn or state.turns) and (not state.pending or is_reordered)


def carry_on(caller: Caller, run: RunFolder, task: Task) -> bool:
    """Resume a task that is unfinished or fell short. One that hit a limit goes on only if the plan has raised it."""
    state, has_worker = Journal(run).snapshot()
    if resumes := decisions.fell_short(state, has_worker=has_worker):
        resume(caller, run, {name: task.options.get(name) for name in (*Limits._fields, *PATIENCE)}, again=True)
    return resumes


def _check_unchanged(caller: Caller, task: Task, run: RunFolder, settings: Settings) -> None:
    options = read_options("spawn", task.options)
    request = (task.prompts, caller.folder(options.get("cwd")), task.options)
    same_schema = "schema" not in options or is_same_schema(load_schema(caller, options["schema"]), settings.schema)
    if same_schema and (settings.fingerprint or "").startswith(request_digest(*request)):
        return
    if not (
        same_schema and os.path.exists(run.digest) and read_file(run.digest).decode() == modelless_digest(*request)
    ):
        raise InputError(
            f"it, or its folder, has changed since it ran as {run.handle}. To run it again, rename the task; "
            f"to continue {run.handle}, undo the change and use `subagent send` or `subagent resume --model`"
        )
    model = {name: options[name] for name in ("provider", "model", "thinking") if name in options}
    wanted = with_model(settings, model.get("provider"), model.get("model"), model.get("thinking"))
    names = (settings.model_name, *(choice.model for choice in load_choices(run)[:1]))
    if wanted.thinking != settings.thinking or not (wanted.model_name in names or wanted.model in names):
        flags = shlex.join(word for name, value in model.items() for word in (f"--{name}", value))
        raise InputError(f"the task's model has changed since it ran; first run `subagent resume {run.handle} {flags}`")


def _build_problems(tasks: list[Task], settings: dict[str, Settings]) -> Iterator[str]:
    for task in (each for each in tasks if each.name in settings):
        for name in (each for each in task.options.get("build_on", ()) if each in settings):
            if not settings[name].repository:
                yield f"task {task.name}: build_on: {name} has no worktree; give it one, or use `after`"
            elif settings[name].repository != settings[task.name].repository:
                yield f"task {task.name}: build_on: {name} is in another repository"


def _order_problems(tasks: list[Task], cycles: list[list[str]]) -> Iterator[str]:
    names, keys = Counter(task.name for task in tasks), Counter(task.options["idempotency_key"] for task in tasks)
    yield from (f"task {name}: {count} tasks have this name" for name, count in names.items() if count > 1)
    yield from (
        f"task {cycle[0]}: after: the task waits for itself, in a cycle of {', '.join(cycle)}" for cycle in cycles
    )
    for task in tasks:
        yield from (f"task {task.name}: after: no task is named {name}" for name in task.after if name not in names)
        if keys[task.options["idempotency_key"]] > names[task.name]:
            yield f"task {task.name}: idempotency_key: another task has the same key"


def _claim_problems(
    caller: Caller, folder: SessionFolder, new: dict[str, Settings], after: order.Graph, started: dict[str, str]
) -> Iterator[str]:
    claimants = {name: settings for name, settings in new.items() if settings.only_write and not settings.repository}
    for one, other in order.side_by_side(list(claimants), after):
        if path := Claim(*claimants[one].claims[-1]).shared_path(Claim(*claimants[other].claims[-1]), caller.env):
            yield f"task {other}: only_write overlaps that of {one}: both could write {path}; order them with `after`"
    for name, settings in claimants.items():
        earlier = order.before(name, after) if started else ()
        waiting = settings._replace(after=[started[each] for each in earlier if each in started])
        yield from (f"task {name}: {complaint}" for _, complaint in rivals(caller, folder.home, "", waiting))
