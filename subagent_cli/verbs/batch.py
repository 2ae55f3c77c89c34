"""Starting a plan, or carrying on with one that has been started."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

from ..core import decisions, landing
from ..core.errors import SubagentError, UnknownRunError
from ..core.limits import Limits
from ..core.values import digest_of
from ..landing.branch import waiting_words
from ..plans.branching import judge_start, open_branch
from ..plans.checks import Plan, check_plan
from ..plans.reading import Task
from ..runtime.lander import start_lander
from ..session.plans import Member, members_of
from ..store.journal import Journal
from ..store.line import filling
from ..store.locks import exclusive
from ..store.paths import RunFolder, SessionFolder
from ..store.plans import StoredPlan, save_plan
from ..store.settings import load_settings
from ..system.caller import Caller
from .budget import set_budget
from .resume import PATIENCE, follow_repository, resume
from .rm import remove
from .spawn import Spawner, SpawnRequest
from .stop import stop

__all__ = ["check_plan", "start", "starting"]
_OUTPUT_SHOWN = 10
_WHILE_BROKEN = (
    "Until it passes, tasks land unchecked, and none is sent back for it. "
    "To hold a task to mending it, give that task a `check` of its own."
)


class Started(NamedTuple):
    """`resumed` is None for a new run. `error` says why an earlier one could not be resumed."""

    name: str
    run: RunFolder
    warnings: Sequence[str] = ()
    resumed: bool | None = None
    error: SubagentError | None = None


@contextmanager
def starting(caller: Caller, path: str) -> Iterator[None]:
    """Two starts of one plan take turns, so that the second finds what the first has made."""
    with exclusive(caller.home.lock(f"batch-{digest_of(os.path.realpath(caller.absolute(path)))}")):
        yield


def start(plan: Plan, say: Callable[[str], None], warn: Callable[[str], None]) -> Generator[Started, None, None]:
    caller, home, stored = plan.caller, plan.caller.home, plan.stored
    folder, is_new = home.session(stored.session), any(not step.run for step in plan.steps)
    if plan.budget:
        set_budget(caller, folder, plan.budget, replace=stored.has_own_session and plan.budget != stored.budget)
    save_plan(home, stored := stored._replace(budget=plan.budget, is_spawned=stored.is_spawned and not is_new))
    for run in (step.run for step in plan.steps if step.run and stored.was_moved):
        follow_repository(caller._replace(given_cwd=stored.root), run)
    if stored.branch and (is_new or not all(map(_has_landed, members_of(home, stored)))):
        _open_branch(plan, say, warn)
    if stored.was_moved and stored.path != stored.id:
        say(f"This plan was begun as {stored.id}, so it carries on from there.")
    if stored.has_own_session or stored.branch:
        lands = f"Its tasks land on {stored.branch} as they finish. " if stored.branch else ""
        say(f"The plan has the session {stored.session}. {lands}`subagent report` says how it is going.")
    with filling(folder):
        yield from _spawn(plan, folder)
        save_plan(home, stored := stored._replace(is_spawned=True))
    if stored.branch and any(each.state.has_ended for each in members_of(home, stored)):
        start_lander(folder, stored, caller.env)


def _has_landed(member: Member) -> bool:
    return not member.settings.worktree or bool(member.state.landing and not member.state.is_left_out)


def _open_branch(plan: Plan, say: Callable[[str], None], warn: Callable[[str], None]) -> None:
    caller, stored, tasks = plan.caller, plan.stored, [step.settings for step in plan.steps if step.settings.worktree]
    open_branch(caller, stored)
    if words := waiting_words(caller, stored):
        warn(words)
    if stored.check and tasks and (failure := judge_start(caller, stored, tasks, say)):
        first, *output = failure.splitlines()
        warn(
            "\n".join(
                [f"before any task has changed {stored.branch}, {first}", *output[-_OUTPUT_SHOWN:], _WHILE_BROKEN]
            )
        )


def _spawn(plan: Plan, folder: SessionFolder) -> Iterator[Started]:
    """New tasks are spawned in lots. A lot ends before a task that waits for one of its own."""
    caller = plan.caller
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

    for run in plan.replaced:
        _discard(caller, run)
    for task, earlier, _, awaits_landing in plan.steps:
        if lot and (earlier or len(lot) >= spawner.room or any(name in lot for name in task.after)):
            yield from spawn_lot()
        after, build_on = ([runs[name] for name in names] for names in (task.after, task.build_on))
        if earlier and not _stops_as_void(caller, earlier, after, build_on):
            runs[task.name] = earlier
            yield _carry_on(caller, plan.stored, earlier, task)
        else:
            in_plan = (task.squash, plan.stored.branch, awaits_landing)
            lot[task.name] = SpawnRequest(task.prompts, task.options, after, build_on, task.item, earlier, *in_plan)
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


def _carry_on(caller: Caller, plan: StoredPlan, run: RunFolder, task: Task) -> Started:
    """Resume a task that is unfinished or fell short. One that hit a limit goes on only if the plan has raised it."""
    try:
        state, has_worker = (journal := Journal(run)).snapshot()
        if resumes := decisions.fell_short(state, has_worker=has_worker):
            changes = {name: task.options.get(name) for name in (*Limits._fields, *PATIENCE)}
            resume(caller, run, changes, again=True, plans_check=plan.check)
        elif plan.branch and journal.decide(landing.try_again, plan.branch):
            resumes = True
    except SubagentError as error:
        return Started(task.name, run, error=error)
    return Started(task.name, run, resumed=resumes)
