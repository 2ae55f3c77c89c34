"""Starting a plan, or carrying on with one that has been started."""

from collections.abc import Callable, Generator, Iterator, Sequence, Set
from contextlib import AbstractContextManager, closing, suppress
from typing import NamedTuple

from ..core import decisions, landing
from ..core.calls import listed
from ..core.errors import InputError, RunError, SubagentError, UnknownRunError
from ..core.events import LandingDue
from ..core.limits import Limits
from ..core.values import digest_of
from ..landing.branch import waiting_words
from ..plans.branching import judge_start, make_branch, new_start, unmake_branch
from ..plans.planning import Plan, PlannedTask, check_plan, stored_plan
from ..plans.reading import Source, path_of
from ..runtime.lander import start_lander
from ..session.plans import has_spawning, members_of, runs_of, surveys_mark
from ..store.journal import Journal
from ..store.line import filling
from ..store.locks import exclusive
from ..store.paths import Home, RunFolder, SessionFolder
from ..store.plans import StoredPlan, forget_plan, plans_of, read_plan, save_plan, save_source
from ..store.settings import load_settings
from ..system.caller import Caller
from .budget import set_budget
from .fresh import Fresh
from .resume import PATIENCE, follow_repository, resume
from .rm import remove
from .spawn import Spawner, SpawnRequest
from .stop import mark_stopped, stop

__all__ = ["check_plan", "spawn_later", "start", "starting", "stop_growing"]
_OUTPUT_SHOWN = 10
_WHILE_BROKEN = (
    "Until it passes, tasks land unchecked, and none is sent back for it. "
    "To hold a task to mending it, give that task a `check` of its own."
)
_NOT_FOUND = (
    "Nothing was started, since no work could be checked.\n"
    "Install or commit what it needs, or give the tasks a `setup`. "
    "If a task is to make it, give that task the same command as its own `check`."
)


class Started(NamedTuple):
    """`resumed` is None for a new run. `error` says why an earlier one could not be resumed."""

    name: str
    run: RunFolder
    warnings: Sequence[str] = ()
    resumed: bool | None = None
    error: SubagentError | None = None


def starting(caller: Caller, source: Source) -> AbstractContextManager[None]:
    """Two starts of one plan take turns, so that the second finds what the first has made."""
    return exclusive(caller.home.lock(f"batch-{digest_of(path_of(caller, source))}"))


def start(plan: Plan, say: Callable[[str], None], warn: Callable[[str], None]) -> Generator[Started, None, None]:
    caller, home, stored = plan.caller, plan.caller.home, plan.stored
    folder, new = home.session(stored.session), [step.task.key for step in plan.steps if not step.run]
    if plan.budget:
        set_budget(caller, folder, plan.budget, replace=stored.has_own_session and plan.budget != stored.budget)
    save_source(home, stored, plan.written._asdict())
    save_plan(home, stored := stored._replace(budget=plan.budget, unspawned=new, problem=None, seen=""))
    for run in (step.run for step in plan.steps if step.run and stored.was_moved):
        follow_repository(caller._replace(given_cwd=stored.root), run)
    if stored.branch:
        stored = _open_branch(plan._replace(stored=stored), say, warn)
    if stored.was_moved and stored.path != stored.id:
        say(f"This plan was begun as {stored.id}, so it carries on from there.")
    if stored.has_own_session or stored.branch:
        lands = f" Its tasks land on {stored.branch} as they finish." if stored.branch else ""
        say(f"The plan has the session {stored.session}.{lands}\n`subagent report` says how it is going.")
    if stored.deferred:
        say(f"Spawned once their items are known: {listed(stored.deferred)}")
    with filling(folder):
        try:
            yield from _spawn(plan, folder)
        except BaseException:  # After Ctrl-C, the rest is not to be spawned unasked.
            with suppress(SubagentError):
                save_plan(home, stored._replace(problem="`batch` ended before it had spawned every task"))
            raise
        stored = _all_spawned(home, stored)
    if stored.goes_on_alone and any(each.state.has_ended for each in members_of(home, stored)):
        start_lander(folder, stored, caller.env)


def spawn_later(caller: Caller, name: str, say: Callable[[str], None]) -> None:
    """Spawn the tasks that a survey has made known, and those that a kill has kept from being spawned."""
    home = caller.home
    if not (stored := read_plan(home, name)):
        return
    with starting(caller, stored.path), filling(folder := home.session(stored.session)):
        stored = read_plan(home, name) or stored
        if not has_spawning(stored, members := members_of(home, stored)):
            return
        stored = stored._replace(seen=surveys_mark(stored, members), problem=None)
        try:
            plan = stored_plan(caller, stored)
            removed = stored.tasks.keys() - {*stored.unspawned}
            steps = [step for step in plan.steps if step.run or step.task.key not in removed]
            save_plan(home, stored := plan.stored._replace(unspawned=[step.task.key for step in steps if not step.run]))
            for started in _spawn(plan._replace(steps=steps), folder, only_new=True):
                say(f"spawned {started.run.handle} {started.name}")
            _all_spawned(home, stored)
        except SubagentError as error:
            save_plan(home, stored._replace(problem=str(error)))


def stop_growing(caller: Caller, session: SessionFolder, handles: Set[str]) -> list[RunFolder]:
    """Mark as stopped all runs of each plan that has one of the `handles` and may spawn more, so that it does not."""
    stopped, home = [], session.home
    for plan in (each for each in plans_of(session) if each.surveys or each.counts):
        with starting(caller, plan.path):
            runs = [run for run, _ in runs_of(home, read_plan(home, plan.name) or plan).values()]
            if not handles.isdisjoint(run.handle for run in runs):
                mark_stopped(caller, runs)
                stopped += runs
    return stopped


def _open_branch(plan: Plan, say: Callable[[str], None], warn: Callable[[str], None]) -> StoredPlan:
    """A branch that is gone is made anew only if there is more to land, and then all lands again."""
    caller, stored, tasks = (
        plan.caller,
        plan.stored,
        [step.settings for step in (*plan.steps, *plan.later) if step.settings.worktree],
    )
    members = [each for each in members_of(caller.home, stored) if each.settings.worktree]
    landed = [each for each in members if each.state.landing and not each.state.is_left_out]
    start = new_start(caller, stored, has_landed=bool(landed)) if len(landed) < len(tasks) else None
    if start:
        for each in landed:
            Journal(each.run).append(LandingDue())
        save_plan(caller.home, stored := stored._replace(start=start))
        make_branch(caller, stored)
        if landed:
            warn(
                f"{stored.branch} was gone, so it starts anew from yours, and gets what that lacks of the earlier work"
            )
    if words := waiting_words(caller, stored):
        warn(words)
    if stored.check and (failure := judge_start(caller, stored, tasks, say, again=True)):
        first, *output = failure.words.splitlines()
        own_checks = {each.verification.check for each in tasks if not each.verification.is_plans_check}
        if failure.was_not_found and not (stored.check in own_checks or members_of(caller.home, stored)):
            forget_plan(caller.home, stored)
            if start:
                unmake_branch(caller, stored)
            raise InputError("\n".join([first, *output[-_OUTPUT_SHOWN:], _NOT_FOUND]))
        where = f"on {stored.branch} as it is" if landed else f"before any task has changed {stored.branch}"
        warn("\n".join([f"{where}, {first}", *output[-_OUTPUT_SHOWN:], _WHILE_BROKEN]))
    return stored


def _all_spawned(home: Home, plan: StoredPlan) -> StoredPlan:
    handles = {key: run.handle for key, (run, _) in runs_of(home, plan).items()}
    save_plan(home, plan := plan._replace(unspawned=(), handles={**plan.handles, **handles}))
    return plan


def _spawn(plan: Plan, folder: SessionFolder, *, only_new: bool = False) -> Iterator[Started]:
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
    for step in plan.steps:
        task, earlier = step.task, step.run
        if lot and (earlier or len(lot) >= spawner.room or any(name in lot for name in task.after)):
            yield from spawn_lot()
        if earlier and only_new:
            runs[task.name] = earlier
            state, has_worker = Journal(earlier).snapshot()
            if task.key in plan.stored.unspawned and decisions.was_never_launched(state, has_worker=has_worker):
                resume(caller, earlier, {})
            continue
        if removed := [name for name in task.after if name not in runs]:
            raise RunError(f"{task.name} waits for {listed(removed)}, which was removed; run `subagent batch` again")
        after, build_on = ([runs[name] for name in names] for names in (task.after, task.build_on))
        if earlier and not _stops_as_void(caller, earlier, after, build_on, is_edited=step.is_edited):
            runs[task.name] = earlier
            yield _carry_on(plan, earlier, step)
        else:
            in_plan = (task.squash, plan.stored.branch, step.awaits_landing, step.settings.verification.is_survey)
            lot[task.name] = SpawnRequest(task.prompts, task.options, after, build_on, task.item, earlier, *in_plan)
    if lot:
        yield from spawn_lot()


def _stops_as_void(
    caller: Caller, run: RunFolder, after: Sequence[RunFolder], build_on: Sequence[RunFolder], *, is_edited: bool
) -> bool:
    """Stop a task that never began, and now cannot: it was cancelled or edited, or is to wait for other runs."""
    stored = load_settings(run).order
    is_reordered = {each.handle for each in after} != set(stored.after)
    is_reordered |= {each.handle for each in build_on} != set(stored.build_on)
    with (journal := Journal(run)).locked() as state:
        if is_void := not state.has_begun and (is_reordered or is_edited or not state.pending):
            journal.decide(decisions.replace, caller.session)
    if is_void:
        stop(caller, run)  # Its Pi may have taken the task just now.
    return is_void and not journal.refresh().has_begun


def _discard(caller: Caller, run: RunFolder) -> None:
    """Remove a run that was replaced. Its messages are the new run's by now."""
    with suppress(UnknownRunError):
        if not Journal(run).refresh().has_begun:
            remove(caller, run, force=True, spare_work=True)


def _carry_on(plan: Plan, run: RunFolder, step: PlannedTask) -> Started:
    """Resume a task that is unfinished or fell short. One that hit a limit goes on only if the plan has raised it."""
    caller, task, branch = plan.caller, step.task, plan.stored.branch
    changes = {name: task.options.get(name) for name in (*Limits._fields, *PATIENCE)}
    try:
        state, has_worker = (journal := Journal(run)).snapshot()
        if resumes := step.is_edited:
            resolved = plan.resolver.prepare(task.prompts, task.options)
            resume(
                caller, run, changes, fresh=Fresh(resolved.task, resolved.settings.key), plans_check=plan.stored.check
            )
        elif resumes := decisions.fell_short(state, has_worker=has_worker):
            resume(caller, run, changes, again=True, plans_check=plan.stored.check)
        elif branch and journal.decide(landing.try_again, branch):
            resumes = True
    except SubagentError as error:
        return Started(task.name, run, error=error)
    return Started(task.name, run, resumed=resumes)
