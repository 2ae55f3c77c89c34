"""Starting a run's task afresh, with a new conversation and a new worktree.

The wish is recorded first, and the run is stopped until it is carried out. So after a kill, any `resume` finishes it.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ..core import decisions
from ..core import events as ev
from ..core.history import task_of, this_attempt
from ..core.settings import Key, Settings
from ..core.state import State
from ..pi.forking import start_afresh
from ..pi.tools import can_write
from ..request.message import Content, new_id
from ..runtime.control import take_over
from ..store.journal import Journal
from ..system.caller import Caller
from ..worktrees.removal import set_aside
from ..worktrees.runs import create, open_run


class Fresh(NamedTuple):
    """With no `task`, it is the same again."""

    task: Content | None = None
    key: Key | None = None


def begin(caller: Caller, journal: Journal, settings: Settings, fresh: Fresh) -> list[str]:
    """The caller holds the control lock. Returns what to tell the user."""
    task = fresh.task or task_of(record.event for record in journal.records())
    state, base = journal.refresh(), None
    cancelled = len(state.pending) - (state.is_before_task and bool(state.pending))
    if state.renewing is not None:
        base = _wish(journal).base
    elif settings.worktree and not (settings.is_made_late or settings.worktree.follows_branch):
        stored = open_run(caller, journal.run).tree.read()
        base = (stored.first_commit or stored.origin.commit) if stored else None
    wish = ev.Renewing(ev.Accepted(new_id(), "prompt", task.text, task.images), base)
    journal.decide(decisions.renew, caller.session, wish)
    said = [f"of its waiting messages, {cancelled} had to be cancelled"] if cancelled else []
    return [*said, *_what_stays(settings, state)]


def _what_stays(settings: Settings, state: State) -> Iterator[str]:
    if state.landing and state.landing.has_commit:
        yield f"what it has landed stays on {state.landing.branch}; to be rid of that, use `git revert` first"
    if not settings.worktree and state.has_begun and can_write(settings.access.tools):
        yield "it has no worktree, so what it has changed in your files stays"
    if settings.verification.is_survey and state.has_completed:
        yield "if runs were spawned from its list, that list stands"


def carry_out(caller: Caller, journal: Journal, settings: Settings) -> tuple[list[ev.Event], list[str]]:
    """Returns the events with which it starts, and what to tell the user."""
    take_over(journal)
    run, wish, said = journal.run, _wish(journal), list[str]()
    events = [record.event for record in journal.records()]
    if settings.worktree:
        own = open_run(caller, run)
        attempt = 1 + sum(isinstance(each, ev.Renewed) for each in events)
        said += (f"its earlier work is in {place}" for place in set_aside(own, f"try-{attempt}"))
        if own.settings and not settings.is_made_late:
            create(caller, run, own.settings, wish.base)
    forked = next((each.line for each in events if isinstance(each, ev.Forked)), 0)
    line = start_afresh(run.transcript, wish.task.id[:8], forked)
    # The answer of a run that has since been removed is handed on again.
    gone = [
        each
        for each in this_attempt(events)
        if isinstance(each, ev.Inherited) and not run.session.home.find(each.handle)
    ]
    awaited: list[ev.Event] = [ev.Ordered(settings.order.after), *gone] if settings.order.after else []
    return [ev.Renewed(line), *awaited, wish.task, ev.Resumed()], said


def _wish(journal: Journal) -> ev.Renewing:
    wish = journal.event_at(journal.refresh().renewing or 0)
    assert isinstance(wish, ev.Renewing)
    return wish
