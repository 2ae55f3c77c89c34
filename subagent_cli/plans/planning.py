"""What starting a plan would do, worked out in full before anything is started."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from ..core import order
from ..core.errors import InputError, StorageError
from ..core.landing import before_reviews
from ..core.settings import Settings
from ..core.shards import Shard, members, read_shard
from ..pi.tools import is_review
from ..request.idempotency import by_key
from ..request.resolve import Resolver
from ..session.family import check_reach
from ..session.plans import place_of
from ..store.locks import is_held
from ..store.paths import SHARED_SESSION, RunFolder
from ..store.plans import StoredPlan, read_source
from ..store.settings import load_settings
from ..system.caller import Caller
from . import checks, surveys
from .branching import branch_problems, on_branch, with_branch
from .finding import plan_for
from .reading import Source, Written, read_plan
from .tasks import Task, Tasks, without

Warn = Callable[[str], None]


class PlannedTask(NamedTuple):
    """A task, with the run that an earlier start of the plan made for it."""

    task: Task
    run: RunFolder | None
    settings: Settings
    awaits_landing: bool = False
    is_edited: bool = False
    """Its run has not got the task done, and is to start afresh."""


class Plan(NamedTuple):
    """Each step comes after those that it waits for. `caller` acts for the plan's session."""

    caller: Caller
    stored: StoredPlan
    written: Written
    steps: list[PlannedTask]
    later: list[PlannedTask]
    """The tasks that cannot be spawned until a survey has completed."""
    budget: float | None
    resolver: Resolver
    replaced: Sequence[RunFolder]
    """Runs that a killed `batch` had replaced, and not yet removed."""


def check_plan(caller: Caller, source: Source, part: str | None, warn: Warn, *, is_named: bool) -> Plan:
    """The whole plan, or one shard of it. Raises one error with every problem."""
    shard, written = Shard() if part is None else read_shard(part), read_plan(caller, source)
    stored = plan_for(caller, written, f"{shard.number}/{shard.of}" if shard.of > 1 else "", is_named=is_named)
    caller, found = caller._replace(session=stored.session), list(written.problems)
    with suppress(StorageError, InputError):  # Its tasks work where it was first started, wherever it is started again.
        if (
            stored.tasks
            and not stored.was_moved
            and place_of(cwd := read_source(caller.home, stored)["cwd"]) == stored.started_in
        ):
            caller, written = caller._replace(given_cwd=caller.folder(cwd)), written._replace(cwd=cwd)
    try:
        stored = with_branch(caller, stored, written, warn)._replace(check=written.check)
    except InputError as error:
        found.append(f"branch: {error}")
    if written.budget and stored.session == SHARED_SESSION and not is_named:
        found.append(
            "budget: this plan was begun in the session `shell`, which all terminals share; give --session shell"
        )
    found += checks.list_problems(caller, written)
    return _planned(caller, written._replace(problems=found), stored, warn, compares=True)


def stored_plan(caller: Caller, stored: StoredPlan) -> Plan:
    """The plan as it was last started, with the items of the surveys that have completed since."""
    written = Written(**read_source(caller.home, stored))
    return _planned(caller._replace(given_cwd=written.cwd), written, stored, lambda _: None, compares=False)


def _planned(caller: Caller, written: Written, stored: StoredPlan, warn: Warn, *, compares: bool) -> Plan:
    folder, shard = caller.home.session(stored.session), read_shard(stored.shard or "1/1")
    keyed = by_key(folder)
    runs = {key: newest for key, (newest, *_) in keyed.items()}
    resolver = Resolver(caller, folder.home, stored)
    found = Tasks(caller, written, stored, runs, warn, resolver.config.per_session * shard.of)
    lacking = [task for task in found.all if task.key not in runs and task.key in stored.handles]
    held = on_branch(caller, stored) if stored.branch and lacking else set()
    done = [task for task in lacking if stored.handles[task.key] in held]  # Its run was removed after it had landed.
    tasks, tables = without(found.all, {task.name for task in done}), {task.name: task.table for task in found.all}
    links = {task.name: [*task.after, *filter(None, [task.survey])] for task in tasks}
    cycles = list(order.cycles(links))
    problems = list(checks.order_problems(tasks, cycles))
    links |= {name: [] for cycle in cycles for name in cycle}
    if shard.of > 1:
        tasks = _own_share(shard, tasks, links, warn)
        links = {task.name: links[task.name] for task in tasks}
    steps, asked = {}, {surveys.survey_of(each) for each in found.tables}
    for task in tasks:
        try:
            earlier = None if task.is_stand_in else runs.get(task.key)
            steps[task.name] = _step(
                caller, resolver, stored, task, earlier and earlier[0], compares=compares, is_survey=task.name in asked
            )
        except InputError as error:
            problems.append((task.name, str(error)))
    settings = {name: step.settings for name, step in steps.items()}
    started = {name: step.run.handle for name, step in steps.items() if step.run}
    deferred = found.deferred() - started.keys()
    new = {name: each for name, each in settings.items() if name not in started and name not in deferred}
    problems += checks.build_problems(tasks, settings)
    problems += branch_problems(caller, stored, settings)
    problems += checks.claim_problems(caller, folder, new, links, started, tables)
    wrong = [*written.problems, *found.problems, *checks.in_short(problems, tables)]
    needed = max(len(tasks), len(new) + sum(is_held(run.worker_lock) for run in folder.runs()))
    if needed > (most := resolver.config.per_session):
        wrong.append(f"the plan would make {needed} live runs in this session, but limits.per_session is {most}")
    if wrong:
        new_lists = (name for name, each in found.answers.items() if each and not stored.surveyed.get(name))
        wrong += (f"If its list is the cause, `subagent resume {name} --fresh` asks for another." for name in new_lists)
        raise InputError("\n  ".join([f"nothing was started, since {written.name} has problems:", *wrong]))
    reviews = [task.name for task in tasks if task.build_on and is_review(settings[task.name])]
    early = before_reviews(reviews, links)
    ordered = [
        steps[name]._replace(awaits_landing=bool(stored.branch) and name not in early) for name in order.in_order(links)
    ]
    now, later = ([step for step in ordered if (step.task.name in deferred) == is_later] for is_later in (False, True))
    caps = {table["name"]: table.get("max_items", surveys.MOST_ITEMS) for table in found.tables}
    stored = stored._replace(
        tasks={task.key: task.name for task in (*done, *(step.task for step in now))},
        deferred=list(dict.fromkeys(step.task.table for step in later)),
        surveys=list(
            dict.fromkeys(
                steps[step.task.survey].task.key for step in later if step.task.is_stand_in and step.task.survey
            )
        ),
        under_review=_to_be_reviewed(later, reviews, steps),
        surveyed={name: [[*each] for each in items] for name, items in found.answers.items()},
        counts={name: (count, caps[name]) for name, count in found.counts.items()},
    )
    replaced = [run for _, *older in keyed.values() for run, _ in older]
    budget = written.budget and written.budget / shard.of
    return Plan(caller, stored, written._replace(tables=found.tables), now, later, budget, resolver, replaced)


def _to_be_reviewed(later: Sequence[PlannedTask], reviews: Sequence[str], steps: dict[str, PlannedTask]) -> list[str]:
    """The keys of the tasks whose review cannot be spawned yet."""
    built_on = {name: step.task.build_on for name, step in steps.items()}
    names = {name for step in later if step.task.name in reviews for name in order.before(step.task.name, built_on)}
    return [steps[name].task.key for name in names if name in steps]


def _own_share(shard: Shard, tasks: list[Task], links: order.Graph, warn: Warn) -> list[Task]:
    own = members(shard, links, tables := {task.name: task.table for task in tasks})
    tasks = [task for task in tasks if task.name in own]
    linked = {name for task in tasks for name in task.after} | {task.name for task in tasks if task.after}
    for table, count in Counter(tables[name] for name in linked).items():
        if count > 1:
            warn(f"task {table}: all its {count} items fall to this shard, since `after` or `build_on` links them")
    return tasks


def _step(
    caller: Caller,
    resolver: Resolver,
    plan: StoredPlan,
    task: Task,
    run: RunFolder | None,
    *,
    compares: bool,
    is_survey: bool,
) -> PlannedTask:
    if not run:
        return PlannedTask(task, None, resolver.prepare(task.prompts, task.options, is_survey=is_survey).settings)
    check_reach(caller, run)
    settings = load_settings(run)
    is_edited = compares and checks.is_edited(caller, task, run, settings, was_moved=plan.was_moved)
    if is_edited:
        resolver.prepare(task.prompts, task.options)
    if settings.worktree and plan.was_moved:  # Its own settings are told only when the plan is started.
        settings = settings._replace(worktree=settings.worktree._replace(repository=plan.root))
    return PlannedTask(task, run, settings, is_edited=is_edited)
