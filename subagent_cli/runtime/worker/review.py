"""Having a run reviewed. The reviewer is a run too, which is deleted once its verdict and its cost are recorded."""

import os
from collections.abc import Generator, Sequence

from ...checks.review import reviewers_settings
from ...core import decisions
from ...core import events as ev
from ...core.calls import one_line
from ...core.failures import Cause, FailureError
from ...core.settings import Settings
from ...core.state import State, held_for
from ...pi.forking import empty_conversation
from ...session.feed import Feed
from ...session.slots import line_up
from ...session.spending import Purse
from ...store.budgets import add_guest
from ...store.files import open_private, replace_file, storing
from ...store.journal import Journal
from ...store.paths import RunFolder
from ...store.settings import save_settings
from ...system.caller import Caller
from ...system.loop import Loop
from ..control import end_review
from ..handoff import Handoff
from ..launch import launch, worker_lock
from .activity import TurnClock

_TRIES = 3
_PASSED_ON = ("limit", "outage", "account")


class Review:
    def __init__(self, loop: Loop, journal: Journal, activity: TurnClock, settings: Settings, handoff: Handoff) -> None:
        self._loop, self._journal, self._activity = loop, journal, activity
        self._settings, self._handoff = settings, handoff
        self.is_paused = False
        """The reviewer waits for its provider, which is no part of the turn's time."""

    def ask(self, request: str, tree: str, changed: Sequence[str]) -> Generator[float, None, ev.Reviewed | None]:
        """None if the run has reached a limit. A reviewer that gives no verdict fails the run, with its turn open."""
        turn = self._journal.state.turn
        if turn and turn.review_offset is not None:  # A kill came between the verdict and what follows from it.
            earlier = self._journal.event_at(turn.review_offset)
            if isinstance(earlier, ev.Reviewed) and earlier.verdict and earlier.tree == tree:
                return earlier
        cause: Cause | None = None
        for _ in range(_TRIES):
            if self._is_over_limit():
                return None
            try:
                cause = (yield from self._follow(self._start(request, tree, changed))).cause
            finally:
                self.is_paused = False
                reviewed = end_review(self._journal)
            if reviewed and reviewed.verdict:
                return reviewed
            if cause:
                break
        if self._is_over_limit():
            return None
        raise FailureError(_without_verdict(cause or Cause(f"it was killed or stopped {_TRIES} times")))

    def _is_over_limit(self) -> bool:
        over_budget = Purse(self._journal.run).refusal()
        self._journal.decide(decisions.check_limits, self._settings.limits, self._activity.worked, over_budget)
        return self._journal.state.is_aborting

    def _start(self, request: str, tree: str, changed: Sequence[str]) -> RunFolder:
        own = self._journal.run
        settings = reviewers_settings(own.handle, self._settings, self._journal.state, changed)
        with storing(own.path):
            run = own.session.home.session(settings.session).reserve()
            replace_file(own.reviewer, f"{run.handle} {tree}".encode())
            os.mkdir((draft := run.draft).path, 0o700)
            save_settings(draft, settings)
            for name in settings.family.payers:
                add_guest(own.session.home.session(name), run.handle)
            replace_file(draft.transcript, b"".join(empty_conversation(settings.cwd) if settings.sandbox else ()))
            os.close(open_private(draft.journal))
            Journal(draft).append(ev.Named(f"review of {own.handle}"), ev.Accepted(run.handle, "prompt", request))
            with worker_lock(draft) as lock:
                os.rename(draft.path, run.path)
                line_up(Journal(run), settings)
                launch(Caller("/", self._handoff.environment), run, lock, umask=self._handoff.umask)
        return run

    def _follow(self, run: RunFolder) -> Generator[float, None, State]:
        """Its state once it has ended, or has lost its worker."""
        journal, role = Journal(run), self._settings.verification.review
        assert role
        with Feed() as feed:
            self._loop.watch(feed.fileno(), lambda: feed.wait(0))
            try:
                while feed.follow(run) and (state := journal.refresh()).may_write:
                    self.is_paused = bool(state.pauses.current)
                    doing = held_for(state) or state.activity.text or "starting"
                    self._activity.note(one_line(f"review by {role.role}, as {run.handle}: {doing}"))
                    yield feed.patience()
                    feed.wait(0)
            finally:
                self._loop.ignore(feed.fileno())
        return journal.refresh() if os.path.isdir(run.path) else State()


def _without_verdict(cause: Cause) -> Cause:
    kind = cause.kind if cause.kind in _PASSED_ON else "other"
    return cause._replace(message=f"its reviewer gave no verdict: {cause.message}", kind=kind, limit=None)
