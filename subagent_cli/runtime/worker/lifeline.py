"""The tie between a plan's worker and the holder. Whichever of them is killed, the other has it started again."""

import socket
import time
from contextlib import suppress

from ...core.state import State
from ...store.paths import RunFolder
from ...system import clock
from ...system.loop import Loop
from ...system.processes import wake_holder
from ..handoff import Offer, tie_to_holder
from .parking import Parking

_AGAIN, _WAKE_EVERY = 0.5, 15.0
_FIRST_PAUSES = (0.0, 0.05, 0.1, 0.3)


class Lifeline:
    def __init__(self, loop: Loop, run: RunFolder, parking: Parking, offer: Offer) -> None:
        self._loop, self._run, self._parking, self._offer = loop, run, parking, offer
        self._connection: socket.socket | None = None
        self._due = 0.0
        self._told: object = None

    def tell(self, state: State) -> None:
        """Have the holder look at the run if its turn has ended, or waits for a person."""
        if self._connection and self._told != (mark := (state.turns, state.has_ended, state.open_question)):
            self._told = mark
            with suppress(OSError):
                self._connection.send(b"\n")

    def begin(self) -> None:
        """Try a few times while the launcher still watches: a holder may be leaving, or be killed as it loads."""
        for pause in _FIRST_PAUSES:
            if not self._connection:
                time.sleep(pause)
                self._tie()

    def keep(self) -> None:
        if not self._loop.passed(self._due):
            return
        if self._connection:  # A holder that is suspended starts no run, and nobody else would notice.
            wake_holder(self._run.session)
        else:
            self._tie()
        self._due = clock.now() + (_WAKE_EVERY if self._connection else _AGAIN)
        self._loop.passed(self._due)

    def _tie(self) -> None:
        if connection := tie_to_holder(self._run, self._offer, self._parking.start_holder):
            self._connection, self._due = connection, clock.now() + _WAKE_EVERY
            self._loop.watch(connection.fileno(), self._on_loss)

    def _on_loss(self) -> None:
        if self._connection:
            self._loop.ignore(self._connection.fileno())
            self._connection.close()
        self._connection, self._due, self._offer = None, 0.0, self._offer._replace(lost_holder=True)
