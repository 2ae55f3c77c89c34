"""A run's terminal, whenever Pi is not running in it."""

import os
import re
import termios
import tty
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from ..core.calls import printable
from ..core.errors import SubagentError
from ..core.state import State
from ..system import tmux
from ..system.caller import PROCESS
from ..system.loop import Loop

# Undoes what a killed Pi leaves on: alternate screen, mouse, bracketed paste, extended keys, focus reports.
_RESET = "\x1b[?1049l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?2004l\x1b[>4;0m\x1b[?1004l\x1b[0m\x1b[?25h"
_CLEAR = "\x1b[2J\x1b[H\x1b[3J"  # With the scrollback, which tmux would keep in memory.
_REPORT_FOCUS = "\x1b[?1004h"
_FOCUS = re.compile(rb"\x1b\[[IO]")
_PANE_VARIABLES = ("TMUX", "TMUX_PANE", "TERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "TERMINFO", "COLUMNS", "LINES")


def in_this_pane(environment: Mapping[str, str]) -> dict[str, str]:
    """The launching command's environment, with this pane in the place of its own terminal."""
    pane = {name: value for name, value in PROCESS.env.items() if name in _PANE_VARIABLES}
    return {name: value for name, value in environment.items() if name not in _PANE_VARIABLES} | pane


def label(handle: str, state: State) -> str:
    return " ".join(filter(None, ["subagent", state.name, handle]))


def way_back(prefix_key: str) -> str:
    return f"back: {prefix_key} d to detach, {prefix_key} L if you came from inside tmux"


def waiting_notice(handle: str, state: State, waits_for: str | None, prefix_key: str) -> str:
    doing = f"is queued: {waits_for}." if waits_for else "is asleep. Press any key to wake it."
    if state.open_question:
        doing = f"asks: {printable(state.open_question)}\nPress any key to wake it, and type your answer."
    elif state.has_slot or (state.activity.text and not state.unfinished):
        doing = f"is starting: {state.activity.text}"
    return f"{label(handle, state)} {doing}\n{way_back(prefix_key)}"


class Terminal(NamedTuple):
    descriptor: int
    socket: str
    session: str
    pane: str


class Pane:
    def __init__(
        self,
        loop: Loop,
        terminal: Terminal,
        on_visitor: Callable[[], None],
        on_hangup: Callable[[], None] = lambda: None,
        *,
        had_pi: bool = False,
    ) -> None:
        self.had_pi = had_pi
        self._loop, self._on_visitor, self._on_hangup = loop, on_visitor, on_hangup
        self._descriptor, self._socket, self._session, self._pane = terminal
        self._modes = None
        with suppress(termios.error):  # It has hung up already.
            self._modes = termios.tcgetattr(self._descriptor)
        self._shown: str | None = None
        self._was_attached = False

    def is_attached(self) -> bool:
        try:
            return tmux.is_attached(PROCESS, self._socket, self._session)
        except SubagentError:
            return False

    def screen(self) -> str:
        try:
            return tmux.screen(PROCESS, self._socket, self._pane).strip()
        except SubagentError:
            return ""

    def rename(self, name: str) -> None:
        with suppress(SubagentError):
            tmux.rename_window(PROCESS, self._socket, self._pane, name)

    def listen(self) -> None:
        """For a key, for someone attaching, and for a hangup."""
        self._loop.watch(self._descriptor, self._on_input)

    def show(self, text: str) -> None:
        if text == self._shown:
            return
        with suppress(OSError, termios.error):
            if self._shown is None:
                self.listen()
                self.restore()
                tty.setraw(self._descriptor, termios.TCSANOW)
                termios.tcflush(self._descriptor, termios.TCIFLUSH)
                # Someone who has just quit Pi is attached, and does not want it back at once.
                self._was_attached = self.had_pi and self.is_attached()
                os.write(self._descriptor, f"{_RESET}{_REPORT_FOCUS}".encode())
            os.write(self._descriptor, (_CLEAR + text.replace("\n", "\r\n")).encode())
        self._shown = text

    def hand_over(self) -> None:
        """Leave the terminal as Pi expects to find it."""
        self.had_pi = True
        self._loop.ignore(self._descriptor)
        with suppress(OSError):
            os.write(self._descriptor, f"{_RESET}{_CLEAR}".encode())
        self.restore()

    def restore(self) -> None:
        """Give it the modes that it came with."""
        self._shown = None
        with suppress(termios.error):
            if self._modes:
                termios.tcsetattr(self._descriptor, termios.TCSANOW, self._modes)

    def _on_input(self) -> None:
        try:
            data = os.read(self._descriptor, 4096)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        if not data:
            self._loop.ignore(self._descriptor)
            self._on_hangup()
        elif _FOCUS.sub(b"", data):
            self._on_visitor()
        else:
            was_attached, self._was_attached = self._was_attached, self.is_attached()
            if self._was_attached and not was_attached:
                self._on_visitor()
