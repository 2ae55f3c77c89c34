"""One run in the holder: its lock, its socket and its environment, until a worker takes them or the run lets go."""

import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..core import decisions
from ..core.errors import StorageError
from ..store import line, sockets
from ..store.files import remove
from ..store.handoff import send_handoff
from ..store.holding import Offer
from ..store.journal import Journal
from ..store.paths import RunFolder
from ..store.settings import load_settings
from ..supervision.launch import START_TIMEOUT
from ..supervision.recorder import Recorder
from ..system import tmux
from ..system.caller import Caller
from ..system.loop import Loop, Peer
from ..worker.followers import Followers
from ..worker.notifier import Notifier
from ..worker.pane import waiting_notice
from ..worker.parent_check import ParentCheck
from .seat import Seat, new_pane


class Held:
    def __init__(self, loop: Loop, run: RunFolder, offer: Offer, on_news: Callable[["Held"], None]) -> None:
        self.run, self.offer, self.settings, self.journal = run, offer, load_settings(run), Journal(run)
        self.parent_check = ParentCheck(loop, self.journal, self.settings, had_parent=offer.handoff.had_parent)
        self.since = time.time()
        self.seat: Seat | None = None
        self.waits_for: str | None = None
        self.lined_up_at: int | None = None
        """How far its journal was when its place in line was last brought up to date."""
        self.due_at = float("inf")
        self.is_visited = self.wants_seat = self.has_hung_up = self.is_gone = False
        self._loop, self._on_news = loop, on_news
        self._followers, self._peers = Followers(self.journal), list[Peer]()
        self._door: socket.socket | None = None
        self._name = self.journal.refresh().name
        self._notifier = Notifier(loop, self.journal, self.settings, offer.handoff.environment)

    @property
    def is_starting(self) -> bool:
        return self._door is not None

    def take(self, lock: int, server: int) -> None:
        self._lock, self._server = lock, socket.socket(fileno=server)
        self._server.setblocking(False)
        self._loop.watch(server, self._accept)

    def sit(self, where: tmux.Pane, pipe: int) -> None:
        """The seat has a copy of `pipe`."""
        self.seat = Seat(self._loop, self.run, where, pipe, self._on_visitor, self._on_hangup, had_pi=self.offer.had_pi)

    def get_seat(self) -> Seat:
        if not self.seat:
            state, caller = self.journal.state, Caller("/", self.offer.handoff.environment)
            where, pipe = new_pane(caller, self.run, state.name or state.task, self.offer.python)
            with open(pipe):
                self.sit(where, pipe)
            self.journal.decide(decisions.take_up, where.socket)
        assert self.seat
        return self.seat

    def give_up_seat(self) -> None:
        if self.seat:
            self.seat.close()
        self.seat = None

    def show(self) -> None:
        state = self.journal.state
        if self.seat and not self.is_starting:
            if state.name and state.name != self._name:
                self.seat.pane.rename(state.name)
            self.seat.pane.show(waiting_notice(self.run.handle, state, self.waits_for, self.seat.where.prefix_key))
        self._name = state.name
        self._followers.announce()
        self._notifier.look()

    def start_worker(self) -> None:
        """It takes the run over when it has loaded. One that does not ends its pane, or is given up at `due_at`."""
        seat = self.get_seat()
        self._door = sockets.listen(self.run.launch_socket)
        self._loop.watch(self._door.fileno(), self._hand_over)
        self.due_at = time.time() + START_TIMEOUT
        seat.start_worker()

    def leave(self, failure: str | None = None) -> None:
        """As a worker does: whoever reads the last events also finds the lock free."""
        try:
            work = Recorder(self.journal, self.settings).work()
            with self.journal.locked():
                self.journal.decide(decisions.leave, work, failure)
                self.let_go()
        finally:
            self.let_go()
        self._notifier.look()

    def let_go(self) -> None:
        if not self.is_gone:
            with suppress(StorageError):
                line.leave(self.run)
            with suppress(OSError):
                remove(self.run.worker_socket)
            self._close()

    def _hand_over(self) -> None:
        assert self._door and self.seat
        where = self.seat.where
        handoff = self.offer.handoff._replace(
            tmux_socket=where.socket,
            prefix_key=where.prefix_key,
            awake=self.is_visited,
            had_parent=self.parent_check.had_parent,
        )
        try:
            with self._door.accept()[0] as connection:
                connection.settimeout(START_TIMEOUT)
                send_handoff(connection, handoff, self._lock, self._server)
        except OSError:
            self.has_hung_up = True
        else:
            self._close()
        self._on_news(self)

    def _close(self) -> None:
        self.is_gone = True
        with suppress(OSError):
            self.give_up_seat()
            if self._door:
                remove(self.run.launch_socket)
        for server in filter(None, [self._door, self._server]):
            self._loop.ignore(server.fileno())
            server.close()
        os.close(self._lock)
        for peer in self._peers:
            peer.close()

    def _accept(self) -> None:
        try:
            connection = self._server.accept()[0]
        except OSError:
            return
        self._peers = [peer for peer in self._peers if not peer.closed]
        self._peers.append(peer := Peer(self._loop, connection, self._on_message))
        peer.serve()

    def _on_message(self, peer: Peer, message: dict[str, Any]) -> None:
        if message.get("type") == "follow":
            self._followers.add(peer, wants_text=False)
        elif message.get("type") == "visit":
            self.is_visited = True
        else:
            self.lined_up_at = None
        self._on_news(self)

    def _on_visitor(self) -> None:
        self.is_visited = True
        self._on_news(self)

    def _on_hangup(self) -> None:
        self.has_hung_up = True
        self._on_news(self)
