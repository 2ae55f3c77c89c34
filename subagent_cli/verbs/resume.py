"""Giving a run a worker again."""

import os
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Any

from ..core import decisions, landing, routes
from ..core import events as ev
from ..core.calls import named
from ..core.errors import InputError, RunError
from ..core.limits import Limits, reached
from ..core.settings import Models, Settings, filled
from ..core.state import State, needs_resume
from ..pi.command import find_pi
from ..request.config import Config, from_config, load_config, why_always
from ..request.message import new_id
from ..request.models import with_model
from ..request.nesting import limits_within
from ..request.options import read_options
from ..runtime.control import controlling, take_over
from ..runtime.lander import start_lander
from ..runtime.launch import launch, worker_lock
from ..runtime.recorder import Recorder
from ..session.claims import claiming
from ..session.family import check_parent
from ..session.payers import check_payers
from ..session.plans import Member, due, has_spawning, members_of
from ..session.slots import line_up
from ..session.spending import Purse
from ..store import sockets
from ..store.journal import Journal
from ..store.line import filling
from ..store.locks import is_held
from ..store.paths import RunFolder
from ..store.pauses import changing_pauses
from ..store.plans import StoredPlan, plans_of
from ..store.settings import load_settings, save_settings
from ..system import tmux
from ..system.caller import Caller
from ..system.checkout import branch_of, drift
from ..system.git import Git

if TYPE_CHECKING:
    from .fresh import Fresh

_MODEL = ("provider", "model", "thinking")
PATIENCE = ("retry_for", "fallback_model", "max_quiet")


def wake(caller: Caller, run: RunFolder, *, visit: bool = False) -> None:
    """Give an idle run a worker. For a `visit`, also bring up its Pi."""
    with controlling(run):
        journal = Journal(run)
        state, has_worker = journal.snapshot()
        if refusal := needs_resume(state, run.handle, has_worker=has_worker):
            raise refusal
        if not has_worker:
            _relaunch(caller, journal, load_settings(run), [ev.Resumed()], awake=visit)
        elif visit:
            sockets.poke(run, {"type": "visit"})


def revive(caller: Caller, run: RunFolder) -> None:
    """Bring a run back for its returning parent. An idle one comes back asleep, with a worker if it is recent."""
    with controlling(run):
        settings, journal = load_settings(run), Journal(run)
        state, has_worker = journal.snapshot()
        is_recent = time.time() < state.activity.last_at + settings.leave_after
        if decisions.comes_back(state, has_worker=has_worker, is_recent=is_recent):
            if state.unfinished:
                _check_branch(caller, run, settings)
            take_over(journal)
            _relaunch(caller, journal, settings, [ev.Resumed()], awake=False)


def resume(
    caller: Caller,
    run: RunFolder,
    given: Mapping[str, Any],
    *,
    rebind: bool = False,
    again: bool = False,
    awake: bool = False,
    lifts_pause: bool = False,
    plans_check: str | None = None,
    fresh: "Fresh | None" = None,
) -> list[str]:
    """Carry on, with another model or other limits if they are given. With `again`, retry any turn that fell short.

    With `awake`, Pi starts even if it has nothing to do. No slot bounds that, so it is for one run at a time.
    Returns what to tell the user.
    """
    changes = _read_changes(given)
    check_payers(caller, run)
    if own := caller.own_run(run.session.home):
        limits_within(own, filled(Limits(), changes))
    with controlling(run):
        journal = Journal(run)
        stored = follow_repository(caller, run)
        stored = stored._replace(models=stored.models.as_switched(journal.refresh()))
        settings = stored._replace(models=_models(stored.models, changes), limits=filled(stored.limits, changes))
        settings = settings._replace(max_quiet=changes.get("max_quiet", stored.max_quiet))
        if plans_check and settings.verification.is_plans_check:  # The plan's file may have a new one.
            settings = settings._replace(verification=settings.verification._replace(check=plans_check))
        if rebind and not settings.worktree and os.path.isdir(settings.cwd):
            settings = settings._replace(branch=branch_of(Git(settings.cwd, caller.env)))
        _check_branch(caller, run, settings)
        state, has_worker = journal.snapshot()
        if fresh or state.renewing is not None:
            return _start_afresh(caller, journal, stored, settings, fresh)
        over_budget = Purse(run).refusal() if state.is_over_budget else None
        who, limits_then = named(run.handle, state.name), stored.limits
        retry = decisions.tries_again(
            state, who, limits_then, settings.limits, whatever_fell_short=again, over_budget=over_budget
        )
        is_healthy = decisions.is_served(state, has_worker=has_worker) and not state.is_paused_by_account
        if lifts_pause and has_worker and state.pauses.current:
            _lift_pause(run, state)
        if is_healthy and settings == stored and not retry:
            return []
        tmux.require(caller)
        check_parent(run)
        from_config(caller, config := load_config(caller))  # A mistake is reported while the old worker is there.
        _confined(caller, run, settings, config)
        if has_worker:  # A new worker takes this command's environment, which may hold the key that was missing.
            journal.decide(decisions.dismiss, "the run is being restarted")
        take_over(journal)
        Recorder(journal, settings).verify()
        state = journal.refresh()
        remodelled = (settings.models.name, settings.models.thinking) != (stored.models.name, stored.models.thinking)
        events = decisions.resume(state, new_id(), retry=retry, remodelled=remodelled)
        with claiming(caller, run, settings) if state.unfinished or retry else nullcontext():
            _relaunch(caller, journal, settings, events, awake=awake)
    return []


def _start_afresh(
    caller: Caller, journal: Journal, stored: Settings, settings: Settings, fresh: "Fresh | None"
) -> list[str]:
    """With no `fresh`, it finishes one that was cut off. What the run has spent still counts."""
    from .fresh import begin, carry_out  # Few runs ever need that code.

    run = journal.run
    if cause := reached(settings.limits, journal.state.usage) or Purse(run).refusal():
        raise InputError(f"{named(run.handle, journal.state.name)} cannot start afresh: {cause}; raise that first")
    tmux.require(caller)
    check_parent(run)
    from_config(caller, config := load_config(caller))
    _confined(caller, run, settings, config)
    said = begin(caller, journal, settings, fresh) if fresh else []
    events, more = carry_out(caller, journal, settings)
    if settings.models != stored.models:
        events.append(ev.Remodelled())
    now = load_settings(run)  # Opening its worktree may have changed them.
    settings = settings._replace(worktree=now.worktree, key=(fresh and fresh.key) or settings.key)
    with claiming(caller, run, settings):
        _relaunch(caller, journal, settings, events, awake=False)
    return [*said, *more]


@contextmanager
def together(runs: Collection[RunFolder]) -> Iterator[None]:
    """Resume them in this block. Their sessions do not count as done meanwhile."""
    with ExitStack() as stack:
        for session in {run.session for run in runs}:
            stack.enter_context(filling(session))
        mark_due(runs)
        yield


def mark_due(runs: Collection[RunFolder]) -> None:
    """Those of these runs that were left out of their plan's branch are to be tried again."""
    for plan, members in _in_plans(runs):
        for run, _, state in members:
            if run in runs and state.is_left_out and plan.branch:
                Journal(run).decide(landing.try_again, plan.branch)


def start_landing(caller: Caller, runs: Collection[RunFolder]) -> list[RunFolder]:
    """Have their plans land those of these runs that are due. Returns those, unless landing was under way."""
    found = []
    for plan, members in _in_plans(runs):
        ready = [each.run for each in due(plan, members) if each.run in runs]
        if ready or has_spawning(plan, members):
            found += [] if is_held(plan.lock(caller.home)) else ready
            start_lander(caller.home.session(plan.session), plan, caller.env)
    return found


def _in_plans(runs: Collection[RunFolder]) -> Iterator[tuple[StoredPlan, list[Member]]]:
    for session in {run.session for run in runs}:
        yield from ((plan, members_of(session.home, plan)) for plan in plans_of(session) if plan.goes_on_alone)


def _lift_pause(run: RunFolder, state: State) -> None:
    """One run then tries the model first, as at the end of any pause."""
    with changing_pauses(run.session) as pauses:
        pauses |= routes.lifted(state, pauses, time.time())
    for each in (run, *run.session.runs()):
        sockets.poke(each)


def needs_resuming(run: RunFolder, given: Mapping[str, Any]) -> bool:
    changes, settings = _read_changes(given), load_settings(run)
    state, has_worker = Journal(run).snapshot()
    raised = any(old and changes.get(name, 0) > old for name, old in settings.limits._asdict().items())
    return decisions.needs_resuming(state, has_worker=has_worker, changed=bool(changes), raised=raised)


def follow_repository(caller: Caller, run: RunFolder) -> Settings:
    """Its settings, which are told if its repository has moved to where the caller is."""
    settings = load_settings(run)
    if settings.repository and not os.path.exists(f"{settings.repository}/.git"):
        from ..worktrees.opening import MissingRepositoryError, located  # Few runs ever need that code.

        with suppress(MissingRepositoryError):  # Its worker will say so, if it matters.
            return located(caller, run, settings)
    return settings


def _read_changes(given: Mapping[str, Any]) -> dict[str, Any]:
    return read_options("resume", given, (*_MODEL, *Limits._fields, *PATIENCE))


def _models(stored: Models, changes: Mapping[str, Any]) -> Models:
    models = with_model(stored._replace(choices=()), *map(changes.get, _MODEL))
    if models.name == stored.name:
        models = models._replace(choices=stored.choices)
    models = filled(models, {name: changes[name] for name in PATIENCE if name in changes})
    return models._replace(retry_for=models.retry_for or None)


def _check_branch(caller: Caller, run: RunFolder, settings: Settings) -> None:
    if not settings.worktree and (moved := drift(Git(settings.cwd, caller.env), settings.branch)):
        raise RunError(f"{moved}\nSwitch back, or run `subagent resume --rebind {run.handle}`.")


def _confined(caller: Caller, run: RunFolder, settings: Settings, config: Config) -> Settings:
    if not settings.sandbox:
        if config.always:
            raise InputError(f"{run.handle} has no sandbox, but {why_always(caller)}; spawn the task again")
        return settings
    from ..sandbox.policies import with_engine  # Other runs need none of that code.

    return with_engine(caller, settings)


def _relaunch(caller: Caller, journal: Journal, settings: Settings, events: list[ev.Event], *, awake: bool) -> None:
    run, config = journal.run, load_config(caller)
    settings = settings._replace(config=filled(settings.config, from_config(caller, config)))
    if not os.access(settings.pi, os.X_OK):
        settings = settings._replace(pi=find_pi(caller, config.pi))
    settings = _confined(caller, run, settings, config)
    with worker_lock(run) as lock:
        save_settings(run, settings)
        journal.append(*events)
        line_up(journal, settings)
        launch(caller, run, lock, awake=awake)
