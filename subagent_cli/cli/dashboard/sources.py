"""Threads that wait for news, so that the screen never waits for the disk."""

import os
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial

from ...core.errors import SubagentError
from ...results.log_events import Event
from ...results.records import Budget
from ...session.feed import Feed
from ...session.spending import spent_by_subtotal
from ...session.steps import blocking
from ...store.budgets import read_budget
from ...store.paths import Home, RunFolder
from ...verbs.logs import Follower
from ...verbs.watch import Change, Watch

Post = Callable[[Callable[[], object]], object]
"""It has the screen's thread make a call, and then draw."""
_GATHER = 0.1  # What comes within this time is drawn together.


class Source:
    def __init__(self, work: Callable[["Source"], None]) -> None:
        self._closed = threading.Event()
        self._bell, self._rope = os.pipe()
        for end in (self._bell, self._rope):
            os.set_blocking(end, False)
        self._thread = threading.Thread(target=self._run, args=[work], daemon=True)
        self._thread.start()

    def wake(self) -> None:
        with suppress(BlockingIOError, BrokenPipeError):
            os.write(self._rope, b".")

    def close(self, *, wait: bool = False) -> None:
        self._closed.set()
        os.close(self._rope)
        if wait:
            self._thread.join()

    def wakes(self, feed: Feed) -> None:
        feed.add("source", self._bell)

    def goes_on(self) -> bool:
        is_closed = self._closed.wait(_GATHER)
        with suppress(BlockingIOError):
            os.read(self._bell, 4096)
        return not is_closed

    def _run(self, work: Callable[["Source"], None]) -> None:
        try:
            work(self)
        finally:
            os.close(self._bell)


def follow_runs(watch: Watch, home: Home, post: Post, hear: Callable[[list[Change], list[Budget]], None]) -> Source:
    def work(source: Source) -> None:
        source.wakes(watch.feed)
        budgets: list[Budget] = []
        changes: list[Change] = []
        while True:
            before, budgets = budgets, []
            for name in sorted({status.session for status in watch.statuses.values()}):
                with suppress(SubagentError):  # `subagent budget` says what is wrong with it.
                    if amount := read_budget(session := home.session(name)):
                        budgets.append(Budget(name, amount, spent_by_subtotal(session), []))
            if changes or budgets != before:
                post(partial(hear, changes, budgets))
            if not source.goes_on():
                return
            watch.wait()
            changes = watch.changes()

    return Source(work)


def follow_conversation(run: RunFolder, post: Post, hear: Callable[[list[Event], str, str | None], None]) -> Source:
    """`hear` gets the new events, the running tool's output, and any error."""

    def work(source: Source) -> None:
        try:
            with closing(Follower(run)) as follower:
                source.wakes(follower.feed)
                post(partial(hear, list(follower.read()), follower.output, None))
                while source.goes_on():
                    before = follower.output
                    if (events := list(blocking(follower.poll()))) or follower.output != before:
                        post(partial(hear, events, follower.output, None))
                    if not follower.has_worker:
                        follower.feed.wait()
        except SubagentError as error:
            post(partial(hear, [], "", str(error)))

    return Source(work)
