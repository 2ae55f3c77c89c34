"""Checking a whole plan before anything is started."""

import os
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ..core import order
from ..core.errors import InputError
from ..core.landing import before_reviews
from ..core.settings import Order, Settings
from ..core.shards import Shard, members, read_shard
from ..pi.tools import may_review
from ..request.idempotency import by_key, modelless_digest, request_digest
from ..request.models import with_model
from ..request.options import read_options
from ..request.resolve import Resolver
from ..request.schemas import is_same_schema, load_schema
from ..session.claims import rivals
from ..session.family import check_reach
from ..store.locks import is_held
from ..store.paths import SHARED_SESSION, RunFolder, SessionFolder
from ..store.plans import StoredPlan
from ..store.settings import load_settings
from ..system.caller import Caller
from ..system.claims import Claim
from .branching import branch_problems, with_branch
from .finding import asks_the_same, plan_for
from .reading import Task, read_plan, tasks_of

_SHOWN = 3


class PlannedTask(NamedTuple):
    """A task, with the run that an earlier start of the plan made for it."""

    task: Task
    run: RunFolder | None
    settings: Settings
    awaits_landing: bool = False


class Plan(NamedTuple):
    """Each step comes after those that it waits for. `caller` acts for the plan's session."""

    caller: Caller
    stored: StoredPlan
    steps: list[PlannedTask]
    budget: float | None
    resolver: Resolver
    replaced: Sequence[RunFolder]
    """Runs that a killed `batch` had replaced, and not yet removed."""


def check_plan(caller: Caller, path: str, part: str | None, warn: Callable[[str], None], *, is_named: bool) -> Plan:
    """The whole plan, or one shard of it. Raises one error with every problem."""
    shard, written = Shard() if part is None else read_shard(part), read_plan(caller, path)
    stored = plan_for(caller, written, f"{shard.number}/{shard.of}" if shard.of > 1 else "", is_named=is_named)
    caller, found = caller._replace(session=stored.session), list(written.problems)
    folder = caller.home.session(stored.session)
    try:
        stored = with_branch(caller, stored, written, warn)._replace(check=written.check)
    except InputError as error:
        found.append(f"branch: {error}")
    if written.budget and stored.session == SHARED_SESSION and not is_named:
        found.append(
            "budget: this plan was begun in the session `shell`, which all terminals share; give --session shell"
        )
    keyed = by_key(folder)
    keys = {key: newest for key, (newest, *_) in keyed.items()}
    items = {key: settings.item for key, (_, settings) in keys.items() if settings.item is not None}
    tasks, more = tasks_of(caller, written, stored, items, warn)
    after, tables = {task.name: task.after for task in tasks}, {task.name: task.table for task in tasks}
    cycles = list(order.cycles(after))
    problems = list(_order_problems(tasks, cycles))
    after |= {name: [] for cycle in cycles for name in cycle}
    if shard.of > 1:
        tasks = _own_share(shard, tasks, after, warn)
        after = {task.name: after[task.name] for task in tasks}
    resolver, steps = Resolver(caller, folder.home, stored), {}
    for task in tasks:
        try:
            steps[task.name] = _step(caller, resolver, stored, task, keys.get(task.options["idempotency_key"]))
        except InputError as error:
            problems.append((task.name, str(error)))
    settings = {name: step.settings for name, step in steps.items()}
    started = {name: step.run.handle for name, step in steps.items() if step.run}
    new = {name: each for name, each in settings.items() if name not in started}
    problems += _build_problems(tasks, settings)
    problems += branch_problems(caller, stored, settings)
    problems += _claim_problems(caller, folder, new, after, started, tables)
    found += [*more, *_in_short(problems, tables)]
    needed = max(len(tasks), len(new) + sum(is_held(run.worker_lock) for run in folder.runs()))
    if needed > (most := resolver.config.per_session):
        found.append(f"the plan would make {needed} live runs in this session, but limits.per_session is {most}")
    if found:
        raise InputError("\n  ".join([f"nothing was started, since {path} has problems:", *found]))
    early = before_reviews([task.name for task in tasks if task.build_on and may_review(settings[task.name])], after)
    ordered = [
        steps[name]._replace(awaits_landing=bool(stored.branch) and name not in early) for name in order.in_order(after)
    ]
    stored = stored._replace(tasks={step.task.options["idempotency_key"]: step.task.name for step in ordered})
    replaced = [run for _, *older in keyed.values() for run, _ in older]
    return Plan(caller, stored, ordered, written.budget and written.budget / shard.of, resolver, replaced)


def _own_share(shard: Shard, tasks: list[Task], after: order.Graph, warn: Callable[[str], None]) -> list[Task]:
    own = members(shard, after, tables := {task.name: task.table for task in tasks})
    tasks = [task for task in tasks if task.name in own]
    linked = {name for task in tasks for name in task.after} | {task.name for task in tasks if task.after}
    for table, count in Counter(tables[name] for name in linked).items():
        if count > 1:
            warn(f"task {table}: all its {count} items fall to this shard, since `after` or `build_on` links them")
    return tasks


def _step(
    caller: Caller, resolver: Resolver, plan: StoredPlan, task: Task, earlier: tuple[RunFolder, Settings] | None
) -> PlannedTask:
    if not earlier:
        return PlannedTask(task, None, resolver.prepare(task.prompts, task.options).settings)
    check_reach(caller, run := earlier[0])
    settings = load_settings(run)
    if not plan.was_moved:
        _check_unchanged(caller, task, run, settings)
    elif not asks_the_same(run, task.prompts):  # The digest of a request holds its old paths.
        raise _changed(run)
    if settings.worktree and plan.was_moved and not os.path.exists(settings.in_worktree.repository):
        settings = settings._replace(worktree=settings.worktree._replace(repository=plan.root))
    return PlannedTask(task, run, settings)


def _changed(run: RunFolder) -> InputError:
    return InputError(
        f"it, or its folder, has changed since it ran as {run.handle}. To run it again, rename the task; "
        f"to continue {run.handle}, undo the change and use `subagent send` or `subagent resume --model`"
    )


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
        raise _changed(run)
    model = {name: options[name] for name in ("provider", "model", "thinking") if name in options}
    wanted = with_model(settings.models, model.get("provider"), model.get("model"), model.get("thinking"))
    names = (settings.models.name, *(choice.model for choice in settings.models.choices[:1]))
    if wanted.thinking != settings.models.thinking or not (wanted.name in names or wanted.model in names):
        flags = shlex.join(word for name, value in model.items() for word in (f"--{name}", value))
        raise InputError(f"the task's model has changed since it ran; first run `subagent resume {run.handle} {flags}`")


def _build_problems(tasks: list[Task], settings: dict[str, Settings]) -> Iterator[tuple[str, str]]:
    for task in (each for each in tasks if each.name in settings):
        if task.squash and not settings[task.name].worktree:
            yield task.name, "squash: only runs with a worktree become commits; give the plan a `branch`"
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
