"""The worker's terminal, which it has to itself whenever Pi is not running."""

import os
import re
import termios
import tty
from collections.abc import Callable, Mapping
from contextlib import suppress

from ..core.errors import SubagentError
from ..system import tmux
from ..system.caller import PROCESS
from ..system.loop import Loop

# Undoes what a killed Pi leaves on: alternate screen, mouse, bracketed paste, extended keys, focus reports.
_RESET = "\x1b[?1049l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?2004l\x1b[>4;0m\x1b[?1004l\x1b[0m\x1b[?25h"
_CLEAR = "\x1b[2J\x1b[H"
_REPORT_FOCUS = "\x1b[?1004h"
_FOCUS = re.compile(rb"\x1b\[[IO]")
_PANE_VARIABLES = ("TMUX", "TMUX_PANE", "TERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "TERMINFO", "COLUMNS", "LINES")


def in_this_pane(environment: Mapping[str, str]) -> dict[str, str]:
    """The launching command's environment, with this pane in the place of its own terminal."""
    pane = {name: value for name, value in PROCESS.env.items() if name in _PANE_VARIABLES}
    return {name: value for name, value in environment.items() if name not in _PANE_VARIABLES} | pane


class Pane:
    def __init__(self, loop: Loop, socket: str, session: str, on_visitor: Callable[[], None]) -> None:
        self._loop, self._socket, self._session, self._on_visitor = loop, socket, session, on_visitor
        self._modes = termios.tcgetattr(0)
        self._shown: str | None = None
        self._was_attached = self._had_pi = False

    def is_attached(self) -> bool:
        try:
            return tmux.is_attached(PROCESS, self._socket, self._session)
        except SubagentError:
            return False

    def screen(self) -> str:
        try:
            return tmux.screen(PROCESS, self._socket, PROCESS.env["TMUX_PANE"]).strip()
        except SubagentError:
            return ""

    def rename(self, name: str) -> None:
        with suppress(SubagentError):
            tmux.rename_window(PROCESS, self._socket, PROCESS.env["TMUX_PANE"], name)

    def show(self, text: str) -> None:
        """Show a notice, and listen for a key or for someone attaching."""
        if text == self._shown:
            return
        with suppress(OSError, termios.error):
            if self._shown is None:
                termios.tcsetattr(0, termios.TCSANOW, self._modes)
                tty.setraw(0, termios.TCSANOW)
                termios.tcflush(0, termios.TCIFLUSH)
                # Someone who has just quit Pi is attached, and does not want it back at once.
                self._was_attached = self._had_pi and self.is_attached()
                os.write(1, f"{_RESET}{_REPORT_FOCUS}".encode())
                self._loop.watch(0, self._on_input)
            os.write(1, (_CLEAR + text.replace("\n", "\r\n")).encode())
        self._shown = text

    def hand_over(self) -> None:
        """Leave the terminal as Pi expects to find it."""
        self._shown, self._had_pi = None, True
        self._loop.ignore(0)
        with suppress(OSError, termios.error):
            os.write(1, f"{_RESET}{_CLEAR}".encode())
            termios.tcsetattr(0, termios.TCSANOW, self._modes)

    def _on_input(self) -> None:
        try:
            data = os.read(0, 4096)
        except OSError:
            data = b""
        if not data:
            self._loop.ignore(0)
        elif _FOCUS.sub(b"", data):
            self._on_visitor()
        else:
            was_attached, self._was_attached = self._was_attached, self.is_attached()
            if self._was_attached and not was_attached:
                self._on_visitor()
