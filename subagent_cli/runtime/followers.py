"""Those who listen to a worker: `wait`, `watch`, `logs -f`, and the holder, for runs that come after this one."""

import io
from typing import Any

from ..store.journal import Journal
from ..system.loop import Peer


class Followers:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._wants_text: dict[Peer, bool] = {}
        self._announced = 0
        self._streamed = io.StringIO()
        self._output = ""

    def add(self, peer: Peer, *, wants_text: bool) -> None:
        self._wants_text[peer] = wants_text
        peer.send({"type": "changed"})
        if wants_text and (so_far := self._streamed.getvalue()):
            peer.send(self._piece(0, so_far))
        if wants_text and self._output:
            peer.send({"type": "output", "text": self._output})

    def announce(self) -> None:
        """Wake them if the journal has grown."""
        if self._announced != self._journal.offset:
            self._announced = self._journal.offset
            self._broadcast({"type": "changed"})

    def begin_reply(self) -> None:
        self._streamed = io.StringIO()
        self.show_output("")

    def show_output(self, text: str) -> None:
        """The end of a running tool's output. Each takes the place of the one before."""
        if text != self._output:
            self._output = text
            self._broadcast({"type": "output", "text": text})

    def stream(self, text: str) -> None:
        self._broadcast(self._piece(self._streamed.tell(), text))
        self._streamed.write(text)

    def _piece(self, start: int, text: str) -> dict[str, Any]:
        return {"type": "text", "line": self._journal.state.line, "start": start, "text": text}

    def _broadcast(self, message: dict[str, Any]) -> None:
        self._wants_text = {peer: wants for peer, wants in self._wants_text.items() if not peer.closed}
        for peer, wants_text in self._wants_text.items():
            if wants_text or message["type"] == "changed":
                peer.offer(message)
