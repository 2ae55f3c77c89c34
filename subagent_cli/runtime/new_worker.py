"""A worker that is starting in its pane, and has not been given its run yet."""

import socket
import sys
from contextlib import suppress

from ..store import sockets
from ..store.files import remove, storing
from ..store.paths import RunFolder
from ..system import clock, tmux
from ..system.caller import Caller
from ..system.processes import WORKER_MODULE, has_ended
from .handoff import START_TIMEOUT, Handoff, await_release, send_handoff


def worker_command(python: str, run: RunFolder) -> list[str]:
    """-E and -P keep a stale PYTHONHOME, or a json.py in the folder, away from the worker."""
    return [python, "-E", "-P", "-m", WORKER_MODULE, run.path]


class NewWorker:
    """If this is closed first, or its process ends, the worker leaves."""

    def __init__(self, caller: Caller, run: RunFolder, title: str) -> None:
        self.run = run
        with storing(run.launch_socket):
            self._door = sockets.listen(run.launch_socket)
        try:
            self.pane = tmux.start_pane(caller, run.tmux_session, title, worker_command(sys.executable, run))
        except BaseException:
            self.close()
            raise

    def hand_over(self, handoff: Handoff, lock: int, server: socket.socket, *, is_planned: bool) -> None:
        """Raises `ConnectionError` if the worker has died."""
        with self._greet() as connection:
            handoff = handoff._replace(tmux_socket=self.pane.socket, prefix_key=self.pane.prefix_key)
            send_handoff(connection, handoff, lock, server)
            if is_planned:
                await_release(connection)

    def close(self) -> None:
        self._door.close()
        remove(self.run.launch_socket)

    def _greet(self) -> socket.socket:
        """tmux reports success even if the command in the pane dies at once, and now and then leaves it a zombie."""
        self._door.settimeout(0.5)
        deadline = clock.now() + START_TIMEOUT
        while clock.now() < deadline:
            with suppress(TimeoutError):
                connection = self._door.accept()[0]
                connection.settimeout(START_TIMEOUT)
                return connection
            if has_ended(self.pane.pid):
                raise ConnectionError("it ended at once")
        raise TimeoutError(f"it did not respond within {START_TIMEOUT:g}s")
