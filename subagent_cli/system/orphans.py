"""Finding the processes that have left their parent, their session and their environment behind. Linux only."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..store.files import read_file
from ..store.paths import RunFolder
from .processes import note_orphan
from .programs import running

_SET_CHILD_SUBREAPER = 36
_adopts = False


def adopt(adopts: bool) -> None:
    """While this process adopts, one whose parent ends becomes its child."""
    global _adopts
    if sys.platform == "linux" and adopts != _adopts:
        import ctypes  # A worker that only waits has no use for it.

        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, int(adopts), 0, 0, 0)
        _adopts = adopts


@contextmanager
def not_adopting() -> Iterator[None]:
    """For starting the holder, which is to be nobody's child."""
    before = _adopts
    adopt(False)
    try:
        yield
    finally:
        adopt(before)


class Orphans:
    """The adopted processes, which are noted as the run's."""

    def __init__(self, run: RunFolder) -> None:
        self._run = run
        self._noted: set[int] = set()

    def look(self) -> None:
        """Note the new ones, and let those go that have ended."""
        with suppress(OSError):
            found = set(map(int, read_file(f"/proc/self/task/{os.getpid()}/children").split())) - running()
            alive = {pid for pid in found if not os.waitpid(pid, os.WNOHANG)[0]}
            for pid in alive - self._noted:
                note_orphan(self._run, pid)
            self._noted = alive
