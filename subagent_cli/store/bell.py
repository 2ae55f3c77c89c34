"""Telling watchers of a change that no worker will announce: a new run, a new worker, a stop or a removal.

Each watcher reads a named pipe of its own, into which commands write the handle that changed.
"""

import errno
import os
from contextlib import suppress

from .files import entries, make_folder, remove, storing
from .paths import Home, RunFolder


def ring(run: RunFolder) -> None:
    folder = run.session.home.watchers
    for name in entries(folder):
        try:
            pipe = os.open(f"{folder}/{name}", os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno == errno.ENXIO and not name.startswith("."):  # Its watcher was killed.
                remove(f"{folder}/{name}")
            continue
        with suppress(OSError):
            os.write(pipe, f"{run.handle}\n".encode())
        os.close(pipe)


class Bell:
    def __init__(self, home: Home) -> None:
        name = os.urandom(8).hex()
        self._path, draft = f"{home.watchers}/{name}", f"{home.watchers}/.{name}"
        with storing(home.watchers):
            make_folder(home.watchers)
            os.mkfifo(draft, 0o600)
            # Being a writer too keeps the pipe from reading as ended.
            self.descriptor = os.open(draft, os.O_RDWR | os.O_NONBLOCK)
            os.rename(draft, self._path)

    def rung(self) -> list[str]:
        """The handles that were written since the last call."""
        try:
            return os.read(self.descriptor, 1 << 20).decode().split()
        except BlockingIOError:
            return []

    def close(self) -> None:
        remove(self._path)
        os.close(self.descriptor)
