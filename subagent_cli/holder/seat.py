"""The pane of a held run. A shell waits in it, and becomes the worker; the holder writes to its terminal."""

import os
from collections.abc import Callable

from ..store.files import remove
from ..store.paths import RunFolder
from ..supervision.launch import open_pipe, waiting_command
from ..system import tmux
from ..system.caller import Caller
from ..system.loop import Loop
from ..worker.pane import Pane, Terminal


class Seat:
    """If the shell or its tmux session is killed, the terminal hangs up. If the holder is, the shell ends."""

    def __init__(
        self,
        loop: Loop,
        run: RunFolder,
        where: tmux.Pane,
        pipe: int,
        on_visitor: Callable[[], None],
        on_hangup: Callable[[], None],
        *,
        had_pi: bool = False,
    ) -> None:
        self.where = where
        self._loop, self._run, self._pipe = loop, run, pipe
        self._terminal = os.open(where.terminal, os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)
        terminal = Terminal(self._terminal, where.socket, run.tmux_session, where.id)
        self.pane = Pane(loop, terminal, on_visitor, on_hangup, had_pi=had_pi)

    def start_worker(self) -> None:
        self.pane.hand_over()
        self.pane.listen()
        os.write(self._pipe, b"\n")

    def close(self) -> None:
        """A shell that is still waiting ends, and its session with it."""
        self._loop.ignore(self._terminal)
        remove(self._run.pane_pipe)
        os.close(self._terminal)
        os.close(self._pipe)


def new_pane(caller: Caller, run: RunFolder, title: str, python: str) -> tuple[tmux.Pane, int]:
    """A tmux session with a waiting shell, and the pipe that it waits on."""
    pipe = open_pipe(run)
    try:
        return tmux.start_pane(caller, run.tmux_session, title, waiting_command(python, run)), pipe
    except BaseException:
        os.close(pipe)
        raise
