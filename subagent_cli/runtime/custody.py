"""What the process that has a run's lock does for it, be that its worker or its session's holder."""

import os
import socket
import time
from collections.abc import Callable, Container, Mapping
from contextlib import suppress
from typing import Any

from ..core import decisions, routes
from ..core.decisions import TurnSoFar
from ..core.errors import StorageError
from ..core.failures import Cause
from ..core.routes import Hold, Pause
from ..core.settings import Settings
from ..session.after import collect
from ..session.slots import line_up
from ..store import line
from ..store.files import remove
from ..store.journal import Journal
from ..system.loop import Loop, Peer
from .followers import Followers
from .handoff import Handoff
from .notifier import Notifier
from .parent_check import ParentCheck


class Custody:
    """`on_line` hears each line on the run's socket, after a request to follow has been noted."""

    def __init__(
        self,
        loop: Loop,
        journal: Journal,
        settings: Settings,
        handoff: Handoff,
        on_line: Callable[[Peer, dict[str, Any]], None],
    ) -> None:
        self.followers, self.notifier = Followers(journal), Notifier(loop, journal, settings, handoff.environment)
        self.parent_check = ParentCheck(loop, journal, settings, had_parent=handoff.had_parent)
        self.waits_for: str | None = None
        self.lined_up_at: int | None = None
        """How far the journal was when the run's place in line was last brought up to date."""
        self.is_gone = False
        self._loop, self._journal, self._settings, self._on_line = loop, journal, settings, on_line
        self._peers: list[Peer] = []

    def take(self, lock: int, server: socket.socket) -> None:
        self.lock, self.server = lock, server
        server.setblocking(False)
        self._loop.watch(server.fileno(), self._accept)

    def must_leave(self) -> bool:
        self.parent_check.check()
        return self._journal.refresh().must_leave

    def collect(self, only: Container[str] | None = None) -> Cause | None:
        """Keep the answers that it waits for. Returns why the run cannot start, if that is so."""
        return collect(self._journal, only) if self._journal.state.order.awaits else None

    def line_up(self) -> None:
        self.waits_for = line_up(self._journal, self._settings)
        self.lined_up_at = self._journal.offset

    def tell(self) -> None:
        """Pass on what has changed, to those who follow the run and to the user's `notify` command."""
        self.followers.announce()
        self.notifier.look()

    def expire(self, idle_since: float) -> float:
        """Let go of a run that has slept long enough. Returns when that will be."""
        if self._journal.state.unfinished:
            return float("inf")
        if time.time() >= (due := idle_since + self._settings.leave_after):
            with self._journal.locked() as state:
                if not state.unfinished:
                    self._let_go()
        return due

    def leave(self, work: TurnSoFar, failure: Cause | None) -> None:
        """Whoever reads the last events also finds the lock free, and so may start another worker at once."""
        try:
            with self._journal.locked():
                self._journal.decide(decisions.leave, work, failure)
                self._let_go()
        finally:
            self._let_go()
        self.notifier.look()

    def close(self) -> None:
        """Give up this process's copy of the lock and the socket."""
        self.is_gone = True
        self._loop.ignore(self.server.fileno())
        self.server.close()
        os.close(self.lock)
        for peer in self._peers:
            peer.close()

    def _let_go(self) -> None:
        """Called with the journal locked, so that no message is accepted for a worker that is gone."""
        if not self.is_gone:
            with suppress(StorageError):
                line.leave(self._journal.run)
            with suppress(OSError):
                remove(self._journal.run.worker_socket)
            self.close()

    def _accept(self) -> None:
        try:
            connection = self.server.accept()[0]
        except OSError:
            return
        self._peers = [peer for peer in self._peers if not peer.closed]
        self._peers.append(peer := Peer(self._loop, connection, self._hear))
        peer.serve()

    def _hear(self, peer: Peer, message: dict[str, Any]) -> None:
        if message.get("type") == "follow":
            self.followers.add(peer, wants_text=bool(message.get("text")))
        self._on_line(peer, message)


def keep_paused(journal: Journal, settings: Settings, choice: str | Hold | None, pauses: Mapping[str, Pause]) -> float:
    """Pause the run or let it go on, given the model that it could call. Returns when to ask again."""
    now = time.time()
    if routes.pause(journal.state, choice, pauses, now):
        journal.decide(routes.pause, choice, pauses, now)
    return routes.next_look(journal.state, settings.models.retry_for, now)
