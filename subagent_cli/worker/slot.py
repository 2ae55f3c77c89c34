"""What a run with work waits for: the runs before it, and then a slot."""

from ..core.errors import RunError
from ..store import sockets
from ..store.journal import Journal
from ..store.settings import Settings
from ..supervision.after import collect
from ..supervision.slots import line_up
from ..system.loop import Loop, Peer


class Slot:
    def __init__(self, loop: Loop, journal: Journal, settings: Settings) -> None:
        self.waits_for: str | None = None
        self._loop, self._journal, self._settings = loop, journal, settings
        self._followed: dict[str, Peer] = {}
        self._slot_for: int | None = None
        self._renewed_at = 0

    def renew(self) -> None:
        self._follow()
        if self._journal.state.awaits and (failure := collect(self._journal)):
            raise RunError(failure)
        state = self._journal.state
        # A slot is kept until the turn ends, so its holder has no need to look at the line.
        holds = state.has_slot and state.turns == self._slot_for
        if not holds and (state.unfinished or self._renewed_at != self._journal.offset):
            self.waits_for = line_up(self._journal, self._settings)
            state, self._renewed_at = self._journal.state, self._journal.offset
            self._slot_for = state.turns if state.has_slot else None

    def _follow(self) -> None:
        """Be woken by the workers of the awaited runs."""
        awaited = self._journal.state.awaits
        for handle in [handle for handle, peer in self._followed.items() if peer.closed or handle not in awaited]:
            self._followed.pop(handle).close()
        for handle in awaited:
            run = None if handle in self._followed else self._journal.run.session.home.find(handle)
            if run and (connection := sockets.connect(run.worker_socket)):
                self._followed[handle] = Peer(self._loop, connection, lambda *_: None)
                self._followed[handle].send({"type": "follow", "text": False})
