"""The pane of a held run. A shell waits in it, and becomes the worker; the holder writes to its terminal."""

import os
from collections.abc import Callable
from contextlib import suppress

from ...store.files import remove
from ...store.paths import RunFolder
from ...system import tmux
from ...system.caller import Caller
from ...system.loop import Loop
from ..launch import waiting_command
from ..pane import Pane, Terminal


class Seat:
    """If the shell or its tmux session is killed, the terminal hangs up. If the holder is, the shell ends."""

    def __init__(
        self,
        loop: Loop,
        run: RunFolder,
        where: tmux.PaneAddress,
        pipe: int,
        on_visitor: Callable[[], None],
        on_hangup: Callable[[], None],
        *,
        had_pi: bool = False,
    ) -> None:
        self.where = where
        self._loop, self._run = loop, run
        self._terminal = os.open(where.terminal, os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)
        self._pipe = os.dup(pipe)
        terminal = Terminal(self._terminal, where.socket, run.tmux_session, where.id)
        self.pane = Pane(loop, terminal, on_visitor, on_hangup, had_pi=had_pi)

    def start_worker(self) -> None:
        self.pane.hand_over()
        self.pane.listen()
        with suppress(BrokenPipeError):  # The shell was killed, so the hangup is on its way.
            os.write(self._pipe, b"\n")

    def close(self) -> None:
        """A shell that is still waiting ends, and its session with it."""
        self._loop.ignore(self._terminal)
        os.close(self._terminal)
        os.close(self._pipe)
        remove(self._run.pane_pipe)


def new_pane(caller: Caller, run: RunFolder, title: str, python: str) -> tuple[tmux.PaneAddress, int]:
    """A tmux session with a waiting shell, and the pipe that it waits on."""
    remove(run.pane_pipe)
    os.mkfifo(run.pane_pipe, 0o600)
    pipe = os.open(run.pane_pipe, os.O_RDWR)
    try:
        return tmux.start_pane(caller, run.tmux_session, title, waiting_command(python, run, has_pipe=False)), pipe
    except BaseException:
        os.close(pipe)
        remove(run.pane_pipe)
        raise
