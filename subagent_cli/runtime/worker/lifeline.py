"""The tie between a plan's worker and the holder. Whichever of them is killed, the other has it started again."""

import socket
from contextlib import suppress

from ...core.state import State
from ...store.paths import RunFolder
from ...system import clock
from ...system.loop import Loop
from ...system.processes import wake_holder
from ..handoff import Offer, tie_to_holder
from .parking import Parking

_AGAIN, _WAKE_EVERY = 0.5, 15.0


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

    def keep(self) -> None:
        if not self._loop.passed(self._due):
            return
        if self._connection:  # A holder that is suspended starts no run, and nobody else would notice.
            wake_holder(self._run.session)
        elif connection := tie_to_holder(self._run, self._offer, self._parking.start_holder):
            self._connection = connection
            self._loop.watch(connection.fileno(), self._on_loss)
        self._due = clock.now() + (_WAKE_EVERY if self._connection else _AGAIN)
        self._loop.passed(self._due)

    def _on_loss(self) -> None:
        if self._connection:
            self._loop.ignore(self._connection.fileno())
            self._connection.close()
        self._connection, self._due, self._offer = None, 0.0, self._offer._replace(lost_holder=True)
