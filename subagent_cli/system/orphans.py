"""Finding the processes that have left their parent, their session and their environment behind. Linux only."""

import os
import sys
from contextlib import suppress

from ..store.files import read_file
from ..store.paths import RunFolder
from .processes import note_orphan
from .programs import running

_SET_CHILD_SUBREAPER = 36


class Orphans:
    """While it adopts, a process whose parent ends becomes this one's child, and is noted as the run's."""

    def __init__(self, run: RunFolder) -> None:
        self._run, self._adopts = run, False
        self._noted: set[int] = set()

    def adopt(self, adopts: bool) -> None:
        if sys.platform == "linux" and adopts != self._adopts:
            import ctypes  # A worker that only waits has no use for it.

            ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, int(adopts), 0, 0, 0)
            self._adopts = adopts

    def look(self) -> None:
        """Note the new ones, and let those go that have ended."""
        with suppress(OSError):
            found = set(map(int, read_file(f"/proc/self/task/{os.getpid()}/children").split())) - running()
            alive = {pid for pid in found if not os.waitpid(pid, os.WNOHANG)[0]}
            for pid in alive - self._noted:
                note_orphan(self._run, pid)
            self._noted = alive
