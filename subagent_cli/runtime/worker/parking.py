"""A worker with nothing to do passes its run to the session's holder, and makes way for a waiting shell."""

import os
import subprocess
import sys
from contextlib import suppress

from ...store import locks, sockets
from ...store.files import open_private
from ...store.paths import RunFolder, SessionFolder
from ...system import clock
from ...system.orphans import not_adopting
from ...system.processes import HOLDER_MODULE
from ..handoff import Offer, offer_to_holder
from ..launch import WAITING_PIPE, waiting_command

_AGAIN = 0.5


class Parking:
    def __init__(self, run: RunFolder, lock: int, server: int) -> None:
        self._run, self._descriptors = run, [lock, server]
        self._can_start_holder = True
        self.not_before = 0.0

    def park(self, offer: Offer) -> None:
        """Offer the run to the holder. This returns only if none takes it, and the worker then keeps the run."""
        run, self.not_before = self._run, clock.now() + _AGAIN
        try:
            ours, holders = os.pipe()
        except OSError:
            return
        if offer_to_holder(run, offer, [*self._descriptors, holders], self.start_holder):
            os.set_inheritable(os.dup2(ours, WAITING_PIPE), True)
            os.execv("/bin/sh", waiting_command(sys.executable, run, has_pipe=True))
        os.close(ours)
        os.close(holders)

    def start_holder(self, number: int) -> None:
        """It is started from a pane, so that it lives where the workers do, and not in a command's process tree."""
        with suppress(OSError), not_adopting():
            self._start_holder(self._run.session, number)

    def _start_holder(self, session: SessionFolder, number: int) -> None:
        if not self._can_start_holder or (lock := locks.acquire(session.holder_lock(number), timeout=0)) is None:
            return
        with (
            open(lock),
            sockets.listen(session.holder_socket(number)) as door,
            open(open_private(session.holder_log, os.O_WRONLY | os.O_APPEND), "w") as log,
        ):
            numbers = map(str, (lock, door.fileno(), number))
            command = [sys.executable, "-E", "-P", "-m", HOLDER_MODULE, *numbers, session.path]
            started = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                pass_fds=[lock, door.fileno()],
                start_new_session=True,
            )
            self._can_start_holder = started.returncode <= 0  # One that is killed as it loads may be started again.
