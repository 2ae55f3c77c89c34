"""Spawning and landing all that is due in a plan, with no command from anyone.

The holder and `batch` run this as `python -m subagent_cli.verbs.land_plan STATE_FOLDER PLAN`, with the plan's
environment. Any step may be cut off and done again.
"""

import os
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

from ..core import landing
from ..core.attention import Notice
from ..core.durations import moment
from ..core.errors import RunError, SubagentError, UnknownRunError
from ..core.state import Landing
from ..landing.branch import waiting_words
from ..pi.tools import is_review
from ..plans.branching import judge_start
from ..runtime.notifier import Notifier
from ..session.after import hindrance
from ..session.plans import Member, due, has_spawning, members_of
from ..store import locks
from ..store.journal import Journal
from ..store.paths import Home
from ..store.plans import StoredPlan, read_plan
from ..store.sockets import poke
from ..system.caller import PROCESS, Caller
from ..system.git import Git
from .batch import spawn_later
from .land import PLANS_GROUP, How, Listeners, land, with_worktrees
from .resume import resume

_LOOK_AGAIN = 2.0  # git tells nobody of a checkout.


def land_plan(caller: Caller, home: Home, name: str) -> None:
    if not (plan := read_plan(home, name)):
        return
    caller = caller._replace(session=plan.session, collects_itself=True)
    with locks.exclusive(plan.lock(home)):
        while True:
            plan = read_plan(home, name) or plan
            caller = caller._replace(given_cwd=plan.cwd)
            members = members_of(home, plan)
            if plan.branch:
                _release(caller, members)
            if has_spawning(plan, members):
                spawn_later(caller, name, _log)
            elif not (ready := due(plan, members)):
                break
            elif words := waiting_words(caller, plan):
                _wait_for_branch(caller, home, plan, ready[0], words)
            else:
                _land(caller, plan, members, ready)
        if plan.branch and plan.check:  # The user may have added a commit.
            with suppress(SubagentError):
                judge_start(
                    caller, plan, [each.settings for each in members if each.settings.worktree], _log, again=False
                )
    if members:
        _notifier(caller, members[-1]).tell_if_done()


def _land(caller: Caller, plan: StoredPlan, members: Sequence[Member], ready: Sequence[Member]) -> None:
    """Each run ends up as landed or left out, unless the user has meanwhile moved the branch or checked it out."""
    assert plan.branch
    handles = {each.run.handle for each in ready}
    reviews = (each for each in members if is_review(each.settings) and handles & {*each.settings.order.lineage})
    runs = list(dict.fromkeys(each.run for each in (*ready, *reviews)))
    errors, failure, before = dict[str, str | None](), "it was not landed", _last_move(caller, plan)
    try:
        if not before:
            raise RunError(f"{plan.branch} is gone; `subagent batch` makes it anew")
        how = How(plan.branch, fix=True, group=PLANS_GROUP, is_unattended=True)
        landings = land(caller, with_worktrees(runs), how, Listeners(_log, lambda _: None))
        errors = {each.handle: each.error for each in landings}
    except SubagentError as error:
        _log(failure := str(error))
    if waiting_words(caller, plan) or _last_move(caller, plan) != before:
        return
    for run, _, state in ready:
        with suppress(UnknownRunError), (journal := Journal(run)).locked() as now:
            if not now.landing:
                journal.decide(
                    landing.record, state.turns, Landing(plan.branch, error=errors.get(run.handle) or failure)
                )
        poke(run)


def _last_move(caller: Caller, plan: StoredPlan) -> str | None:
    with suppress(SubagentError):
        return Git(plan.root, caller.env).commit_of(f"refs/heads/{plan.branch}")
    return None


def _wait_for_branch(caller: Caller, home: Home, plan: StoredPlan, first: Member, words: str) -> None:
    _log(words)
    _notifier(caller, first).tell(Notice("blocked", words))
    with locks.locked(plan.waiting_lock(home)):
        while waiting_words(caller, plan) and os.path.isdir(first.run.path):
            if plan.deferred and has_spawning(plan, members_of(home, plan)):
                return
            time.sleep(_LOOK_AGAIN)


def _release(caller: Caller, members: Sequence[Member]) -> None:
    """Resume the tasks that were held back by a run which has since been put right."""
    for run, _, state in members:
        try:
            if state.is_held_back and not hindrance(Journal(run)):
                resume(caller, run, {})
        except SubagentError as error:
            _log(f"{run.handle} could not be resumed: {error}")


def _notifier(caller: Caller, member: Member) -> Notifier:
    (journal := Journal(member.run)).refresh()
    return Notifier(None, journal, member.settings, caller.env)


def _log(line: str) -> None:
    with suppress(OSError):
        os.write(2, f"{moment(time.time())} {line}\n".encode(errors="replace"))


if __name__ == "__main__":
    land_plan(PROCESS, Home(sys.argv[1]), sys.argv[2])
