"""Giving a run a worker again."""

import os
import time
from collections.abc import Callable
from contextlib import nullcontext

from . import tmux
from .config import configured, load_config
from .core import events as ev
from .core.errors import InputError, RunError
from .core.limits import reached
from .core.state import State, phase
from .family import check_parent
from .launch import launch, worker_lock
from .lifecycle import controlling, take_over
from .message import Content
from .options import find_pi
from .ownership import claiming
from .queueing import line_up
from .sending import needs_resume
from .store import sockets
from .store.files import storing
from .store.journal import Journal
from .store.paths import RunFolder
from .store.settings import Settings, load_settings, save_settings
from .workspace.branch import branch_of, drift

_TRY_AGAIN = "Your last turn was cut short ({error}). Carry on with the task from where you left off."


def wake(run: RunFolder, *, visit: bool = False) -> None:
    """Give an idle run a worker. For a `visit`, also bring up its Pi."""
    with controlling(run):
        journal = Journal(run)
        state, has_worker = journal.snapshot()
        if (current := phase(state, has_worker=has_worker)) in ("stopped", "interrupted", "failed"):
            raise needs_resume(run.handle, state, current)
        if not has_worker:
            _relaunch(journal, load_settings(run), [], awake=visit)
        elif visit:
            sockets.poke(run, {"type": "visit"})


def revive(run: RunFolder) -> None:
    """Bring a run back for its returning parent. An idle one comes back asleep, with a worker if it is recent."""
    with controlling(run):
        settings, journal = load_settings(run), Journal(run)
        state, has_worker = journal.snapshot()
        if state.stopped or (has_worker and not state.dismissed):
            return
        if state.unfinished:
            _check_branch(run, settings)
        if has_worker or state.unfinished or time.time() < state.active_at + settings.leave_after:
            take_over(journal)
            _relaunch(journal, settings, [], awake=False)


def resume(
    run: RunFolder, change: Callable[[Settings], Settings] | None = None, *, rebind: bool = False, again: bool = False
) -> None:
    """Carry on, with the settings as `change` leaves them. With `again`, any turn that fell short is tried again."""
    with controlling(run):
        journal = Journal(run)
        stored = load_settings(run).as_switched(journal.refresh())
        settings = change(stored) if change else stored
        settings = settings._replace(branch=branch_of(settings.cwd)) if rebind else settings
        _check_branch(run, settings)
        state, has_worker = journal.snapshot()
        retry = _should_retry(run, state, stored, settings)
        retry |= again and not state.unfinished and state.outcome not in ("completed", None)
        if has_worker and settings == stored and not (retry or state.stopped or state.dismissed):
            return
        tmux.require()
        check_parent(run)
        configured(settings, load_config())  # A mistake in it is reported while the old worker is still there.
        # A new worker takes this command's environment, which may hold the key that was missing.
        if has_worker and not state.stopped:
            journal.append(ev.Dismissed("it is being restarted"))
        take_over(journal)
        state = journal.refresh()
        events: list[ev.Event] = []
        if (settings.model_name, settings.thinking) != (stored.model_name, stored.thinking):
            events.append(ev.Remodelled())
        if not state.unfinished and (retry or state.outcome == "error"):
            events.append(Content(_TRY_AGAIN.format(error=state.turn_error)).accepted("prompt"))
        with claiming(run.session.home, run.handle, settings) if state.unfinished or retry else nullcontext():
            _relaunch(journal, settings, events, awake=True)


def _check_branch(run: RunFolder, settings: Settings) -> None:
    if moved := drift(settings.cwd, settings.branch):
        raise RunError(f"{moved}\nSwitch back, or run `subagent resume --rebind {run.handle}`.")


def _should_retry(run: RunFolder, state: State, stored: Settings, settings: Settings) -> bool:
    """A turn that hit a limit goes on only when a limit is raised, so that resuming in a loop cannot run up a bill."""
    if state.unfinished or state.outcome != "over_limit":
        return not state.unfinished and state.outcome == "error"
    raised = any(old and new and new > old for old, new in zip(stored.limits, settings.limits, strict=True))
    if state.stopped and not raised:
        return False
    if reason := reached(settings.limits, state.usage) or (None if raised else state.turn_error):
        raise InputError(f"{run.handle} cannot carry on: {reason}; give `subagent resume` a higher one")
    return True


def _relaunch(journal: Journal, settings: Settings, events: list[ev.Event], *, awake: bool) -> None:
    run = journal.run
    config = load_config()
    settings = configured(settings, config)
    if not os.access(settings.pi, os.X_OK):
        settings = settings._replace(pi=find_pi(config.pi))
    with worker_lock(run) as lock:
        if settings != load_settings(run):
            with storing(run.settings):
                save_settings(run, settings)
        journal.append(ev.Resumed(), *events)
        line_up(journal, settings)
        launch(run, lock, awake=awake)
