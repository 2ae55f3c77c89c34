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
from textual.widgets import Static, TextArea

from ...api.session import Session
from ...core.calls import printable
from ...core.errors import RunError
from ...store.plans import plans_of
from ...verbs.watch import Watch
from .board import Board, Page, Prompt
from .sources import Source, follow_runs


class _Pane(Widget):
    """The board's page, with its title and its hint in the borders."""

    page: Page | None = None

    def __init__(self, on_scroll: Callable[[], object]) -> None:
        super().__init__()
        self._on_scroll = on_scroll

    def render(self) -> Text:
        if not self.page:
            return Text()
        pager = self.page.pager
        before = (pager.has_more, pager.was_end_drawn)
        rows = pager.rows(*self.size)
        if before != (pager.has_more, pager.was_end_drawn):
            self.call_later(self._on_scroll)
        return Text("\n").join(rows)

    def show(self, page: Page | None) -> None:
        self.page, self.visible = page, bool(page)
        if page:
            hints = [page.hint, "↓ more" if page.pager.has_more else ""]
            self.border_title = Text(printable(page.title))
            self.border_subtitle = Text(" · ".join(filter(None, hints)))
        self.refresh()

    def on_mouse_scroll_down(self) -> None:
        self._wheel(3)

    def on_mouse_scroll_up(self) -> None:
        self._wheel(-3)

    def _wheel(self, rows: int) -> None:
        if self.page:
            self.page.pager.scroll(rows)
            self.refresh()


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
    App, Screen, Static, Table, _Pane, _Line { background: ansi_default; color: ansi_default; }
    Screen { overflow: hidden; }
    _Pane, #above, #keys { text-wrap: nowrap; text-overflow: clip; }
    #note { max-height: 50%; }
    Table {
        height: auto; max-height: 40%; overflow-x: hidden;
        scrollbar-size: 0 1; scrollbar-background: ansi_default; scrollbar-color: ansi_bright_black;
    }
    _Pane {
        height: 1fr; border-top: solid ansi_bright_black; border-bottom: solid ansi_bright_black;
        border-title-color: ansi_default; border-title-style: bold; border-subtitle-color: ansi_yellow;
    }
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
        self._pane = _Pane(self._draw)
        self._above, self._choices = Static(id="above"), Static()
        self._note, self._keys = Static(id="note"), Static(id="keys")
        self._own_loop: asyncio.AbstractEventLoop | None = None

    def compose(self) -> ComposeResult:
        yield from (self._above, self.board.table, self._pane, self._choices, self._note, self._keys, self._line)

    def on_mount(self) -> None:
        self._own_loop = asyncio.get_running_loop()
        self.on_start()
        if stat.S_ISSOCK(os.fstat(2).st_mode):  # A parent Pi holds the other end, and may be killed.
            self._own_loop.add_reader(2, self.leave)
        self.set_interval(1, self._draw)  # For the clocks.
        self._draw()

    def on_resize(self) -> None:
        self.call_after_refresh(self._draw)

    def on_click(self) -> None:
        self.board.follow()
        self._draw()

    async def on_event(self, event: events.Event) -> None:
        """Keys are taken here, each before the next. Textual's own routing reorders those that come in a burst."""
        if isinstance(event, events.Key):
            text = event.character if event.is_printable else None
            await self._press(text if text and text != " " else event.key, text)
        elif isinstance(event, events.Paste):
            await self._press("paste", event.text.replace("\r\n", "\n").replace("\r", "\n"))
        else:
            await super().on_event(event)

    async def _press(self, key: str, text: str | None) -> None:
        if key == "ctrl+c":
            self.leave()
        elif self._line.prompt:
            await self._line.press(self._line.prompt, key, text)
        else:
            self.board.press(key, text)
        self._draw()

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
        self._draw()

    def _draw(self) -> None:
        board, table = self.board, self.board.table
        board.unseen_errors.clear()
        table.display = board.shows_table
        table.refresh()
        self._pane.show(board.page)
        for widget, text in (
            (self._above, Text("\n").join([*table.summary, table.header]) if board.shows_table else None),
            (self._choices, board.deciding and board.deciding.choices()),
            (self._note, board.note),
            (self._keys, None if self._line.prompt else Text(board.keys(self.size.width), "dim")),
        ):
            widget.display = bool(text)
            widget.update(text or "")


def show_dashboard(session: Session, chosen: str | None, *, all_sessions: bool) -> int:
    # Textual draws on this, and a parent Pi collects our real standard error to show it afterwards.
    sys.__stderr__ = sys.__stdout__  # type: ignore[misc]
    app, sources = Dashboard(chosen), list[Source]()
    board = app.board
    board.table.plans = () if all_sessions else plans_of(session._folder)[:1]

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
