"""Deleting old runs, and what killed commands left."""

import glob
import os
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress

from ..core import decisions
from ..core.errors import RunError, SubagentError, UnknownRunError
from ..core.state import State
from ..landing.scratch import sweep_trials
from ..results.records import Removal
from ..runtime.control import controlling, end
from ..session.plans import has_work, members_of
from ..store import files
from ..store.journal import Journal
from ..store.locks import is_held
from ..store.paths import Home, RunFolder, SessionFolder, is_handle
from ..store.plans import forget_plan, stored_plans
from ..store.settings import load_settings, readable
from ..system.caller import Caller
from ..worktrees import removal as worktrees
from ..worktrees.opening import kept_worktree
from ..worktrees.runs import chain_of, open_run
from .rm import delete, removal

_LONGEST_SPAWN = 24 * 3600


def needed(home: Home, runs: Sequence[RunFolder]) -> dict[str, str]:
    """Why work that is not over still needs some of these runs, by their handles."""
    reasons: dict[str, str] = {}
    sessions = {run.session for run in runs}
    for plan in (each for each in stored_plans(home) if home.session(each.session) in sessions):
        members = members_of(home, plan)
        if has_work(home, plan) or any(each.state.unfinished and is_held(each.run.worker_lock) for each in members):
            reasons |= {each.run.handle: "their plan is still at work" for each in members}
    for run, settings in readable(home.runs()):
        others = [*settings.order.after, *settings.order.build_on, *filter(None, [settings.family.parent])]
        with suppress(SubagentError):
            if others and Journal(run).refresh().unfinished:
                reasons = dict.fromkeys(others, "an unfinished run needs them") | reasons
    return reasons


def prune(caller: Caller, run: RunFolder, age: float, *, force: bool, dry_run: bool) -> Removal | str | None:
    """Delete the run, or return why it is kept. None if it is gone already."""
    with suppress(UnknownRunError):
        settings, journal = load_settings(run), Journal(run)
        if reason := _reason_to_keep(journal.refresh(), age):
            return reason
        if settings.order.from_branch and not force and worktrees.to_keep(caller, run, settings, force=False):
            return "they have work that has not landed, which --force deletes"
        if dry_run:
            return removal(run, worktrees.to_keep(caller, run, settings, force=force) if settings.worktree else None)
        with controlling(run):
            with journal.locked() as state:  # In one step, so that no message is accepted and then deleted.
                if reason := _reason_to_keep(state, age):
                    return reason
                if is_live := is_held(run.worker_lock):
                    journal.decide(decisions.stop, caller.session)
            if is_live:
                end(caller, run)
            return delete(caller, run, load_settings(run), force=force)
    return None


def _reason_to_keep(state: State, age: float) -> str | None:
    if state.unfinished:
        return "their work is unfinished"
    return "they were used within --older-than" if state.activity.last_at + age > time.time() else None


def kept_worktrees(home: Home, session: SessionFolder | None) -> list[str]:
    """The worktrees that have outlived their runs, in one session or in all. Those of format 1 have no session."""
    found = []
    for handle in sorted(filter(is_handle, files.entries(f"{home.path}/worktrees"))):
        is_ours = not session or os.path.realpath(f"{home.kept}/{handle}") == os.path.realpath(session.path)
        if is_ours and not os.path.lexists(f"{home.handles}/{handle}"):
            found.append(os.path.realpath(f"{home.path}/worktrees/{handle}"))
    return found


def delete_kept(caller: Caller, home: Home, path: str) -> None:
    handle = os.path.basename(path)
    if other := worktrees.user_of(home, path, handle):
        raise RunError(f"{path} was not deleted, since {other} works in it")
    worktrees.delete_kept(caller, home, path)
    files.remove(f"{home.kept}/{handle}")


def sweep(caller: Caller, home: Home, sessions: Sequence[SessionFolder]) -> None:
    """Delete what a killed `rm`, `spawn` or `land` left, and the git objects that no run needs any more."""
    sweep_trials(home)
    _tidy_repositories(caller, home, sessions)
    for name in (each for each in files.entries(f"{home.path}/worktrees") if each.startswith(".old-")):
        shutil.rmtree(f"{home.path}/worktrees/{name}", ignore_errors=True)
    for path in glob.glob(f"{glob.escape(home.locks)}/*.sock"):
        with suppress(OSError):
            if os.stat(path).st_mtime + _LONGEST_SPAWN < time.time():
                os.unlink(path)
    for plan in stored_plans(home):
        session = home.session(plan.session)
        if (
            session in sessions
            and not session.runs()
            and (not plan.unspawned or plan.started_at + _LONGEST_SPAWN < time.time())
        ):
            forget_plan(home, plan)
            files.remove_folder(session.verdicts)
    for session in sessions:
        for name in files.entries(session.path):
            run, path = session.run(name[-6:]), f"{session.path}/{name}"
            with suppress(OSError, SubagentError):
                if path == run.doomed and not home.find(run.handle):
                    delete(caller, run, load_settings(run._replace(path=path)), force=False)
                if path == run.draft.path and os.stat(path).st_mtime + _LONGEST_SPAWN < time.time():
                    settings = load_settings(run.draft) if os.path.exists(run.draft.settings) else None
                    delete(caller, run, settings, force=True)
            if path == run.doomed:
                shutil.rmtree(path, ignore_errors=True)


def _tidy_repositories(caller: Caller, home: Home, sessions: Sequence[SessionFolder]) -> None:
    """Opening a worktree also converts one that an earlier release made. Any repository may be gone."""
    trees = []
    for run, settings in readable(run for session in sessions for run in session.runs()):
        with suppress(SubagentError):
            if settings.worktree:
                trees += [own.tree for own in chain_of(caller, open_run(caller, run))]
    for path in kept_worktrees(home, None):
        with suppress(SubagentError):
            trees.append(kept_worktree(caller, path))
    for storage in {tree.storage.git_folder: tree.storage for tree in trees}.values():
        with suppress(SubagentError):
            storage.collect()
