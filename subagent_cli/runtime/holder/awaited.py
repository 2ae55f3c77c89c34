"""The runs that held ones are `--after`. Each is followed once, however many wait for it."""

from collections.abc import Callable

from ...core.failures import Cause
from ...session.after import has_settled
from ...session.feed import Feed
from ...store.paths import Home
from ...system.loop import Loop
from .held import Held

_FOLLOWED = 1000  # Of those that one run waits for, at a time, since each takes a descriptor.


class Awaited:
    def __init__(self, loop: Loop, home: Home, on_news: Callable[[Held], None]) -> None:
        self._home, self._on_news, self._feed = home, on_news, Feed()
        self._waiters: dict[str, set[Held]] = {}
        self._settled: dict[Held, set[str]] = {}
        self._working: set[str] = set()
        """Those that had not settled at the last look."""
        loop.watch(self._feed.fileno(), self._hear)

    def add(self, held: Held) -> None:
        for handle in held.journal.state.order.awaits[:_FOLLOWED]:
            self._waiters.setdefault(handle, set()).add(held)
            if handle not in self._working or not self._feed.follows(handle):
                self._look(handle)

    def discard(self, held: Held) -> None:
        self._settled.pop(held, None)
        for handle in held.settings.order.after:
            self._forget(held, handle)

    def collect(self, held: Held) -> Cause | None:
        """Keep the answers that have come. Returns why the run cannot start, if that is so."""
        if not (settled := self._settled.get(held)):
            return None
        if failure := held.custody.collect(settled):
            return failure
        for handle in self._settled.pop(held).difference(held.journal.state.order.awaits):
            self._forget(held, handle)
        if len(held.settings.order.after) > _FOLLOWED:
            self.add(held)
        return None

    def look_again(self) -> None:
        """Look at the awaited runs that have no process to announce their changes."""
        for handle in [each for each in self._waiters if not self._feed.follows(each)]:
            self._look(handle)

    def _hear(self) -> None:
        for handle in self._feed.wait(0).keys() & self._waiters.keys():
            self._look(handle)

    def _look(self, handle: str) -> None:
        if run := self._home.find(handle):
            self._feed.follow(run)
            if not has_settled(run):
                self._working.add(handle)
                return
        self._working.discard(handle)
        for held in self._waiters[handle]:
            self._settled.setdefault(held, set()).add(handle)
            self._on_news(held)

    def _forget(self, held: Held, handle: str) -> None:
        self._waiters.get(handle, set()).discard(held)
        if not self._waiters.get(handle):
            self._waiters.pop(handle, None)
            self._working.discard(handle)
            self._feed.drop(handle)
