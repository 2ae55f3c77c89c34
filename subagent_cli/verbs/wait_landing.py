"""Waiting until a plan has nothing more to land."""

import os
import time
from collections.abc import Callable, Generator, Sequence

from ..core.errors import RunError, WaitTimeoutError
from ..landing.branch import waiting_words
from ..runtime.lander import start_lander
from ..session.feed import Feed
from ..session.plans import Member, has_work, members_of
from ..session.steps import Idle
from ..store.journal import Journal
from ..store.locks import is_held
from ..store.paths import SessionFolder
from ..store.plans import StoredPlan, plans_of, read_plan
from ..system.caller import Caller
from .wait import Wait, as_they_end


class Notices:
    """It says why landing waits, once each time that it does."""

    def __init__(self, caller: Caller, plans: Sequence[StoredPlan], say: Callable[[str], None]) -> None:
        self._caller, self._say, self._told = caller, say, set[str]()
        self._plans = plans

    def look(self) -> None:
        waiting = {plan.name: plan for plan in self._plans if is_held(plan.waiting_lock(self._caller.home))}
        for name in waiting.keys() - self._told:
            if words := waiting_words(self._caller, waiting[name]):
                self._say(words)
        self._told = set(waiting)


def until_landed(
    caller: Caller,
    session: SessionFolder,
    plans: Sequence[StoredPlan] | None,
    timeout: float | None,
    say: Callable[[str], None],
) -> Generator[Idle, None, None]:
    """A fix gives a run more work, and a landing lets others start, so this goes round until nothing changes.

    With None for `plans`, it waits for all those of the session.
    """
    plans = plans_of(session) if plans is None else plans
    deadline, caller = None if timeout is None else time.monotonic() + timeout, caller._replace(collects_itself=True)
    notices = Notices(caller, plans, say)
    for plan in plans:
        before = None
        if plan.branch and plan.check:  # It checks a commit that the user has added.
            yield from _see_lander_out(caller, session, plan, deadline, notices.look)
        while (now := _marks(_members(session, plan))) != before:
            before = now
            while has_work(session.home, plan):
                yield from _see_lander_out(caller, session, plan, deadline, notices.look)
            waits = [Wait(Journal(each.run), caller) for each in _members(session, plan) if not each.state.has_ended]
            for step in as_they_end(waits, _left(deadline), None):
                notices.look()
                if isinstance(step, Idle):
                    yield step


def _members(session: SessionFolder, plan: StoredPlan) -> list[Member]:
    return members_of(session.home, read_plan(session.home, plan.name) or plan)


def _marks(members: Sequence[Member]) -> list[object]:
    return [(each.run, each.state.turns, each.state.has_ended, each.state.landing) for each in members]


def _see_lander_out(
    caller: Caller, session: SessionFolder, plan: StoredPlan, deadline: float | None, look: Callable[[], None]
) -> Generator[Idle, None, None]:
    """It first waits for any other. It is a process of its own, so that landing goes on if this wait is ended."""
    end, theirs = os.pipe()
    with open(end, "rb"), Feed() as feed:
        with open(theirs, "wb"):
            process = start_lander(session, plan, caller.env, keeps_open=[theirs])
        feed.add("lander", end)
        while not feed.wait(0):
            look()
            if _left(deadline) == 0:
                raise WaitTimeoutError("timed out: the plan is still landing or spawning its tasks")
            yield Idle.of(feed, _left(deadline))
    if process.wait() > 0:
        raise RunError(f"the plan could not go on; the details are in {session.landing_log}")


def _left(deadline: float | None) -> float | None:
    return None if deadline is None else max(0.0, deadline - time.monotonic())
