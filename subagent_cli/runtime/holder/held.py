"""One run in the holder: its lock, its socket and its environment, until a worker takes them or the run lets go."""

import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ...core import decisions
from ...core.decisions import TurnSoFar
from ...core.entries import Reading
from ...core.failures import Cause
from ...store import sockets
from ...store.files import remove
from ...store.journal import Journal
from ...store.paths import RunFolder
from ...store.settings import load_settings
from ...system import clock, tmux
from ...system.caller import PROCESS, Caller
from ...system.loop import Loop, Peer
from ..custody import Custody
from ..handoff import START_TIMEOUT, Offer, send_handoff
from ..pane import waiting_notice
from ..recorder import Recorder
from .seat import Seat, new_pane


class Held:
    def __init__(self, loop: Loop, run: RunFolder, offer: Offer, on_news: Callable[["Held"], None]) -> None:
        self.run, self.offer, self.settings, self.journal = run, offer, load_settings(run), Journal(run)
        self.custody = Custody(loop, self.journal, self.settings, offer.handoff, self._on_line)
        self.since = time.time()
        self.seat: Seat | None = None
        self.due_at = self.start_by = float("inf")
        """The first is on the wall's clock, and the second on that of the time awake."""
        self.is_visited = self.has_hung_up = False
        self._loop, self._on_news = loop, on_news
        self._door: socket.socket | None = None
        self._name = self.journal.refresh().name

    @property
    def is_starting(self) -> bool:
        return self._door is not None

    @property
    def has_server(self) -> bool:
        """Whether the tmux server of its pane is still there. The last session takes its server along."""
        return bool(self.seat and tmux.is_running(PROCESS, self.seat.where.socket, self.seat.where.server))

    def sit(self, where: tmux.PaneAddress, pipe: int) -> None:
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
            waits_for, prefix_key = self.custody.waits_for, self.seat.where.prefix_key
            self.seat.pane.show(waiting_notice(self.run.handle, state, waits_for, prefix_key))
        self._name = state.name
        self.custody.tell()

    def start_worker(self) -> None:
        """It takes the run over when it has loaded. One that does not ends its pane, or is given up at `start_by`."""
        seat = self.get_seat()
        self._door = sockets.listen(self.run.launch_socket)
        self._loop.watch(self._door.fileno(), self._hand_over)
        self.due_at, self.start_by = 0.0, clock.now() + START_TIMEOUT
        seat.start_worker()

    def leave(self, failure: Cause | None = None) -> None:
        self.clear_up()  # Once the lock is free, its sockets and its pipe may be another process's.
        work = TurnSoFar(Reading())
        try:
            work = Recorder(self.journal, self.settings).work()
        finally:
            self.custody.leave(work, failure)

    def clear_up(self) -> None:
        with suppress(OSError):
            self.give_up_seat()
        if self._door:
            self._loop.ignore(self._door.fileno())
            self._door.close()
            remove(self.run.launch_socket)
            self._door = None

    def _hand_over(self) -> None:
        assert self._door and self.seat
        where = self.seat.where
        handoff = self.offer.handoff._replace(
            tmux_socket=where.socket,
            prefix_key=where.prefix_key,
            awake=self.is_visited,
            had_parent=self.custody.parent_check.had_parent,
        )
        try:
            with self._door.accept()[0] as connection:
                connection.settimeout(START_TIMEOUT)
                send_handoff(connection, handoff, self.custody.lock, self.custody.server)
        except OSError:
            self.has_hung_up = True
        else:
            self.custody.close()
            self.clear_up()
        self._on_news(self)

    def _on_line(self, _: Peer, message: dict[str, Any]) -> None:
        if message.get("type") == "visit":
            self.is_visited = True
        elif message.get("type") != "follow":
            self.custody.lined_up_at = None
        self._on_news(self)

    def _on_visitor(self) -> None:
        self.is_visited = True
        self._on_news(self)

    def _on_hangup(self) -> None:
        self.has_hung_up = True
        self._on_news(self)
