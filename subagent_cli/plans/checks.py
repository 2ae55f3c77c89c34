"""Checking a whole plan before anything is started."""

import os
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ..core import order
from ..core.errors import InputError
from ..core.settings import Order, Settings
from ..core.shards import Shard, members, read_shard
from ..request.idempotency import by_key, modelless_digest, request_digest
from ..request.models import with_model
from ..request.options import read_options
from ..request.resolve import Resolver
from ..request.schemas import is_same_schema, load_schema
from ..session.claims import rivals
from ..session.family import check_reach
from ..store.locks import is_held
from ..store.paths import RunFolder, SessionFolder
from ..store.settings import load_settings
from ..system.caller import Caller
from ..system.claims import Claim
from .reading import Task, read_plan

_SHOWN = 3


class PlannedTask(NamedTuple):
    """A task, with the run that an earlier start of the plan made for it."""

    task: Task
    run: RunFolder | None


class Plan(NamedTuple):
    """Each step comes after those that it waits for."""

    steps: list[PlannedTask]
    budget: float | None
    resolver: Resolver
    replaced: Sequence[RunFolder]
    """Runs that a killed `batch` had replaced, and not yet removed."""


def check_plan(
    caller: Caller, folder: SessionFolder, path: str, part: str | None, warn: Callable[[str], None], *, is_named: bool
) -> Plan:
    """The whole plan, or one shard of it. Raises one error with every problem."""
    shard = Shard() if part is None else read_shard(part)
    keyed = by_key(folder)
    keys = {key: newest for key, (newest, *_) in keyed.items()}
    replaced = [run for _, *older in keyed.values() for run, _ in older]
    items = {key: settings.item for key, (_, settings) in keys.items() if settings.item is not None}
    tasks, budget, found = read_plan(caller, path, items, warn)
    if budget and not is_named:
        found.append(
            "budget: needs a named session, since all terminals share the session `shell`; give --session NAME"
        )
    after, tables = {task.name: task.after for task in tasks}, {task.name: task.table for task in tasks}
    cycles = list(order.cycles(after))
    problems = list(_order_problems(tasks, cycles))
    after |= {name: [] for cycle in cycles for name in cycle}
    if shard.of > 1:
        own = members(shard, after, tables)
        tasks = [task for task in tasks if task.name in own]
        after = {name: after[name] for name in after if name in own}
        linked = {name for task in tasks for name in task.after} | {task.name for task in tasks if task.after}
        for table, count in Counter(tables[name] for name in linked).items():
            if count > 1:
                warn(f"task {table}: all its {count} items fall to this shard, since `after` or `build_on` links them")
    resolver = Resolver(caller, folder.home, os.path.realpath(caller.absolute(path)))
    steps, new = {}, {}
    for task in tasks:
        run, settings = keys.get(task.options["idempotency_key"], (None, None))
        try:
            if run and settings:
                check_reach(caller, run)
                _check_unchanged(caller, task, run, load_settings(run))
            else:
                new[task.name] = resolver.prepare(task.prompts, task.options).settings
            steps[task.name] = PlannedTask(task, run)
        except InputError as error:
            problems.append((task.name, str(error)))
    started = {name: step.run.handle for name, step in steps.items() if step.run}
    problems += _build_problems(tasks, new | {name: load_settings(run) for name, (_, run) in steps.items() if run})
    problems += _claim_problems(caller, folder, new, after, started, tables)
    found += _in_short(problems, tables)
    needed = max(len(tasks), len(new) + sum(is_held(run.worker_lock) for run in folder.runs()))
    if needed > (most := resolver.config.per_session):
        found.append(f"the plan would make {needed} live runs in this session, but limits.per_session is {most}")
    if found:
        raise InputError("\n  ".join([f"nothing was started, since {path} has problems:", *found]))
    return Plan([steps[name] for name in order.in_order(after)], budget and budget / shard.of, resolver, replaced)


def _in_short(problems: list[tuple[str, str]], tables: dict[str, str]) -> Iterator[str]:
    """A mistake in a `for_each` is one in each of its items, and a few of those show it."""
    shown, passed = defaultdict[str, set[str]](set), Counter[str]()
    for name, problem in dict.fromkeys(problems):
        table = tables[name]
        if name == table or (len(shown[table]) < _SHOWN and problem not in shown[table]):
            shown[table].add(problem)
            yield f"task {name}: {problem}"
        else:
            passed[table] += 1
    yield from (f"task {table}: its other items have {count} more" for table, count in passed.items())


def _check_unchanged(caller: Caller, task: Task, run: RunFolder, settings: Settings) -> None:
    options = read_options("spawn", task.options)
    request = (task.prompts, caller.folder(options.get("cwd")), task.options)
    stored = settings.verification.schema
    same_schema = "schema" not in options or is_same_schema(load_schema(caller, options["schema"]), stored)
    assert settings.key
    if same_schema and settings.key.request == request_digest(*request):
        return
    if not same_schema or settings.key.modelless != modelless_digest(*request):
        raise InputError(
            f"it, or its folder, has changed since it ran as {run.handle}. To run it again, rename the task; "
            f"to continue {run.handle}, undo the change and use `subagent send` or `subagent resume --model`"
        )
    model = {name: options[name] for name in ("provider", "model", "thinking") if name in options}
    wanted = with_model(settings.models, model.get("provider"), model.get("model"), model.get("thinking"))
    names = (settings.models.name, *(choice.model for choice in settings.models.choices[:1]))
    if wanted.thinking != settings.models.thinking or not (wanted.name in names or wanted.model in names):
        flags = shlex.join(word for name, value in model.items() for word in (f"--{name}", value))
        raise InputError(f"the task's model has changed since it ran; first run `subagent resume {run.handle} {flags}`")


def _build_problems(tasks: list[Task], settings: dict[str, Settings]) -> Iterator[tuple[str, str]]:
    for task in (each for each in tasks if each.name in settings):
        for name in (each for each in task.build_on if each in settings):
            if not settings[name].repository:
                yield task.name, f"build_on: {name} has no worktree; give it one, or use `after`"
                break
            if settings[name].repository != settings[task.name].repository:
                yield task.name, f"build_on: {name} is in another repository"
                break


def _order_problems(tasks: list[Task], cycles: list[list[str]]) -> Iterator[tuple[str, str]]:
    names, keys = Counter(task.name for task in tasks), Counter(task.options["idempotency_key"] for task in tasks)
    yield from ((cycle[0], f"after: the task waits for itself, in a cycle of {', '.join(cycle)}") for cycle in cycles)
    for task in tasks:
        if task.item is not None and names[task.name] > 1:
            yield task.name, "another task has this item's name"
        elif keys[task.options["idempotency_key"]] > names[task.name]:
            yield task.name, "idempotency_key: another task has the same key"


def _claim_problems(
    caller: Caller,
    folder: SessionFolder,
    new: dict[str, Settings],
    after: order.Graph,
    started: dict[str, str],
    tables: dict[str, str],
) -> Iterator[tuple[str, str]]:
    claimants = {name: each for name, each in new.items() if each.access.only_write and not each.repository}
    claims, clashing = {name: Claim(*each.claims[-1]) for name, each in claimants.items()}, set[tuple[str, str]]()
    for one, other in order.side_by_side(list(claimants), after):
        pair = (tables[one], tables[other])
        if pair not in clashing and (path := claims[one].shared_path(claims[other], caller.env)):
            clashing.add(pair)
            yield other, f"only_write overlaps that of {one}: both could write {path}; order them with `after`"
    for name, settings in claimants.items():
        earlier = order.before(name, after) if started else ()
        waiting = settings._replace(order=Order(after=[started[each] for each in earlier if each in started]))
        yield from ((name, complaint) for _, complaint in rivals(caller, folder.home, "", waiting))
