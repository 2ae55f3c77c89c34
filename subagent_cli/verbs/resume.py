"""Giving a run a worker again."""

import os
import time
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from typing import Any

from ..core import decisions
from ..core import events as ev
from ..core.calls import named
from ..core.errors import InputError, RunError
from ..core.limits import Limits, is_over_budget
from ..core.state import needs_resume
from ..pi.command import find_pi
from ..request.config import Config, from_config, load_config, why_always
from ..request.message import new_id
from ..request.models import Layers
from ..request.nesting import limits_within
from ..request.options import read_options
from ..request.payers import check_payers
from ..store import sockets
from ..store.journal import Journal
from ..store.model_choices import save_choices
from ..store.paths import RunFolder
from ..store.settings import Settings, load_settings, save_settings
from ..supervision.claims import claiming
from ..supervision.control import controlling, take_over
from ..supervision.family import check_parent
from ..supervision.launch import launch, worker_lock
from ..supervision.recorder import Recorder
from ..supervision.slots import line_up
from ..supervision.spending import Purse
from ..system import tmux
from ..system.caller import Caller
from ..workspace.branch import branch_of, drift
from ..workspace.git import Git

_MODEL = ("provider", "model", "thinking")
PATIENCE = ("retry_for", "fallback_model")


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
        is_recent = time.time() < state.active_at + settings.leave_after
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
) -> None:
    """Carry on, with another model or other limits if they are given. With `again`, retry any turn that fell short.

    With `awake`, Pi starts even if it has nothing to do. No slot bounds that, so it is for one run at a time.
    """
    changes = _read_changes(given)
    check_payers(caller, run)
    limits = {name: value for name, value in changes.items() if name not in _MODEL}
    if own := caller.own_run(run.session.home):
        limits_within(own, limits)
    with controlling(run):
        journal = Journal(run)
        stored = follow_repository(caller, run).as_switched(journal.refresh())
        layers = Layers(stored)
        layers.add(*map(changes.get, _MODEL))
        settings = layers.settings._replace(**limits)
        settings = settings._replace(retry_for=settings.retry_for or None)
        settings = (
            settings._replace(branch=branch_of(Git(settings.cwd, caller.env)))
            if rebind and not settings.worktree and os.path.isdir(settings.cwd)
            else settings
        )
        _check_branch(caller, run, settings)
        state, has_worker = journal.snapshot()
        over_budget = Purse(run).refusal() if is_over_budget(state.error) else None
        who, limits_then = named(run.handle, state.name), stored.limits
        retry = decisions.tries_again(
            state, who, limits_then, settings.limits, whatever_fell_short=again, over_budget=over_budget
        )
        is_healthy = decisions.is_served(state, has_worker=has_worker) and not (state.pause and state.has_bad_account)
        if is_healthy and settings == stored and not retry:
            return
        tmux.require(caller)
        check_parent(run)
        from_config(caller, config := load_config(caller))  # A mistake is reported while the old worker is there.
        _confined(caller, run, settings, config)
        if has_worker:  # A new worker takes this command's environment, which may hold the key that was missing.
            journal.decide(decisions.dismiss, "the run is being restarted")
        take_over(journal)
        Recorder(journal, settings).verify()
        state = journal.refresh()
        remodelled = (settings.model_name, settings.thinking) != (stored.model_name, stored.thinking)
        if settings.model_name != stored.model_name:
            save_choices(run, layers.choices)
        events = decisions.resume(state, new_id(), retry=retry, remodelled=remodelled)
        with claiming(caller, run.session.home, run.handle, settings) if state.unfinished or retry else nullcontext():
            _relaunch(caller, journal, settings, events, awake=awake)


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
    settings = settings._replace(**from_config(caller, config))
    if not os.access(settings.pi, os.X_OK):
        settings = settings._replace(pi=find_pi(caller, config.pi))
    settings = _confined(caller, run, settings, config)
    with worker_lock(run) as lock:
        if settings != load_settings(run):
            save_settings(run, settings)
        journal.append(*events)
        line_up(journal, settings)
        launch(caller, run, lock, awake=awake)
