"""The board on a terminal."""

import asyncio
import os
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.widget import Widget
from textual.widgets import TextArea

from ...api.session import Session
from ...core.errors import RunError
from ...verbs.watch import Watch
from .board import Board, Prompt
from .sources import Source, follow_runs


class _Picture(Widget):
    def __init__(self, board: Board, line: "_Line") -> None:
        super().__init__()
        self._board, self._line = board, line

    def render(self) -> Text:
        """While a line is being typed, the board's last row, with its keys, does not apply."""
        width, height = self.size
        return Text("\n").join(self._board.rows(width, height + bool(self._line.prompt))[:height])


class _Line(TextArea):
    """Unlike an Input, it keeps every line of what is pasted."""

    prompt: Prompt | None = None

    async def press(self, prompt: Prompt, key: str, text: str | None) -> None:
        if key in ("enter", "escape"):
            self.prompt, self.display = None, False
            prompt.entered(self.text if key == "enter" else None)
            return
        if text := "\n" if key == "ctrl+j" else text:
            self.move_cursor(self.replace(text, *self.selection).end_location)
        for binding in Binding.make_bindings(self.BINDINGS):
            if binding.key == key and not text:
                await self.run_action(binding.action)
        prompt.changed(self.text)


class Dashboard(App[int]):
    ENABLE_COMMAND_PALETTE = ALLOW_SELECT = False
    CSS = """
    App, Screen, _Picture, _Line { background: ansi_default; color: ansi_default; }
    _Picture { height: 1fr; text-wrap: nowrap; text-overflow: clip; }
    _Line, _Line:focus { display: none; height: auto; max-height: 10; border: round ansi_cyan; scrollbar-size: 0 0; }
    _Line .text-area--cursor, _Line .text-area--selection {
        background: ansi_default; color: ansi_default; text-style: reverse;
    }
    """

    def __init__(self, chosen: str | None) -> None:
        super().__init__(ansi_color=True)
        self.board = Board(self, chosen)
        self.on_start: Callable[[], object] = lambda: None
        self._line = _Line(highlight_cursor_line=False)
        self._picture = _Picture(self.board, self._line)
        self._own_loop: asyncio.AbstractEventLoop | None = None

    def compose(self) -> ComposeResult:
        yield from (self._picture, self._line)

    def on_mount(self) -> None:
        self._own_loop = asyncio.get_running_loop()
        self.on_start()
        if stat.S_ISSOCK(os.fstat(2).st_mode):  # A parent Pi holds the other end, and may be killed.
            self._own_loop.add_reader(2, self.leave)
        self.set_interval(1, self._picture.refresh)  # For the clocks.

    async def on_event(self, event: events.Event) -> None:
        """Keys are taken here, each before the next. Textual's own routing reorders those that come in a burst."""
        if isinstance(event, events.Key):
            text = event.character if event.is_printable else None
            await self._press(text if text and text != " " else event.key, text)
        elif isinstance(event, events.Paste):
            await self._press("paste", event.text.replace("\r\n", "\n").replace("\r", "\n"))
        elif isinstance(event, events.MouseDown | events.MouseScrollUp | events.MouseScrollDown):
            wheel = 3 * (isinstance(event, events.MouseScrollDown) - isinstance(event, events.MouseScrollUp))
            self.board.point(event.y, wheel)
            self._picture.refresh()
        elif not isinstance(event, events.InputEvent):
            await super().on_event(event)

    async def _press(self, key: str, text: str | None) -> None:
        if key == "ctrl+c":
            self.leave()
        elif self._line.prompt:
            await self._line.press(self._line.prompt, key, text)
        else:
            self.board.press(key, text)
        self._picture.refresh()

    def post(self, call: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # The screen has closed.
            assert self._own_loop
            self._own_loop.call_soon_threadsafe(self.call_next, self._call_and_draw, call)

    def ask(self, prompt: Prompt) -> None:
        line = self._line
        line.prompt, line.display, line.text = prompt, True, prompt.text
        line.border_title, line.border_subtitle = Text(prompt.title), "Enter confirms · Esc cancels"
        line.move_cursor(line.document.end)
        self.screen.set_focus(line)

    def lend_terminal(self, borrower: Callable[[], object]) -> None:
        with self.suspend():
            borrower()

    def leave(self) -> None:
        self.exit(0)

    def _call_and_draw(self, call: Callable[[], object]) -> None:
        call()
        self._picture.refresh()


def show_dashboard(session: Session, chosen: str | None, *, all_sessions: bool) -> int:
    # Textual draws on this, and a parent Pi collects our real standard error to show it afterwards.
    sys.__stderr__ = sys.__stdout__  # type: ignore[misc]
    app, sources = Dashboard(chosen), list[Source]()
    board = app.board

    def start(watch: Watch) -> None:
        board.hear(watch.changes(), [])
        sources.append(follow_runs(watch, session._folder.home, app.post, board.hear))

    with session.watch(all_sessions=all_sessions, on_damaged=lambda e: app.post(partial(board.complain, e))) as watch:
        app.on_start = partial(start, watch)
        try:
            app.run()
        finally:
            board.close()
            for source in sources:
                source.close(wait=True)
    if board.unseen_errors:
        raise RunError("\n".join(board.unseen_errors))
    return app.return_code or 0
