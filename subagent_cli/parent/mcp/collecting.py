"""Noting an answer as collected only when it goes to the model. A call that is cancelled leaves all of its own due."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Self

from ...api.aio import AsyncRun
from ...core.errors import SubagentError
from ...results.turn import Turn
from ...store.journal import Journal
from ...verbs.wait import NumberedWait, Wait


class Collection:
    """Meanwhile, no notice is sent of these runs."""

    def __init__(self, runs: Sequence[AsyncRun], turn: int | None) -> None:
        self._waits: dict[str, Wait] = {}
        for run in (each._blocking for each in runs):
            journal, caller = Journal(run._folder), run._caller._replace(collects_itself=False)
            with suppress(SubagentError):  # The wait itself reports this.
                self._waits[run.handle] = NumberedWait(journal, caller, turn) if turn else Wait(journal, caller)

    def __enter__(self) -> Self:
        for wait in self._waits.values():
            wait.claim()
        return self

    def __exit__(self, *_: object) -> None:
        for wait in self._waits.values():
            wait.release()

    def shown(self, handle: str, result: Turn | SubagentError) -> None:
        if wait := self._waits.pop(handle, None):
            with suppress(SubagentError):
                wait.journal.refresh()
            wait.release(result)
