"""The screen of `subagent top`."""

import time
from collections import Counter, deque
from collections.abc import Callable
from typing import ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import DataTable, Footer, Input, Label, Static

from ..api.run import Run
from ..api.session import Session
from ..core.durations import format_duration
from ..core.errors import SubagentError
from ..supervision.results import Status
from ..verbs.logs import Follower
from ..verbs.watch import Watch
from .narration import Narrator
from .output import STATE_COLOURS, dollars, inert

# With their widths. The activity gets what is left.
_COLUMNS = {"HANDLE": 6, "NAME": 10, "STATE": 11, "ACTIVITY": 0, "QUIET": 5, "TURN": 4, "TOKENS": 6, "COST": 7}
_FRAME = 0.2
_EVENTS_SHOWN, _CHARACTERS_SHOWN = 200, 20_000


class Question(ModalScreen[str | None]):
    """Enter gives the line that was typed, and Escape gives None."""

    BINDINGS: ClassVar[list[BindingType]] = [("escape", "dismiss(None)")]
    DEFAULT_CSS = "Question { align: center bottom; background: 0%; } Question Input { margin-bottom: 1; }"

    def __init__(self, question: str) -> None:
        super().__init__()
        self._question = question

    def compose(self) -> ComposeResult:
        line = Input(placeholder="Enter goes ahead, Escape cancels")
        line.border_title = self._question
        yield line

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value)


class Dashboard(App[None]):
    TITLE = "subagent top"
    ENABLE_COMMAND_PALETTE = False
    CSS = """
    #totals { width: 100%; padding: 0 1; text-style: bold; text-wrap: nowrap; }
    DataTable { height: auto; max-height: 55%; overflow-x: hidden; scrollbar-size-vertical: 1; }
    VerticalScroll { height: 1fr; border: round $primary; padding: 0 1; scrollbar-size-vertical: 1; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("a", "attach", "attach"),
        Binding("s", "send", "send"),
        Binding("b", "end('abort')", "abort"),
        Binding("x", "end('stop')", "stop"),
        Binding("q,ctrl+c", "quit", "quit"),
    ]

    def __init__(self, session: Session, watch: Watch) -> None:
        super().__init__()
        self._session, self._watch = session, watch
        self._totals, self._output = Label(id="totals"), Static()
        self._table: DataTable[Text] = DataTable(cursor_type="row", cursor_foreground_priority="renderable")
        self._pane = VerticalScroll(self._output, can_focus=False)
        self._seen: dict[str, tuple[Status, float]] = {}
        self._rows: dict[str, list[Text]] = {}
        self._widths: list[int] = []
        self._follower: Follower | None = None
        self._narrator = Narrator()
        self._told: deque[tuple[str, str | None]] = deque()

    def compose(self) -> ComposeResult:
        yield from (self._totals, self._table, self._pane, Footer())

    def on_mount(self) -> None:
        self._pane.anchor()
        self.set_interval(_FRAME, self._draw)
        self._draw()

    def on_data_table_row_selected(self) -> None:
        self.action_attach()

    def action_attach(self) -> None:
        if handle := self._selected():
            with self.suspend():
                self._try(handle, Run.attach)

    def action_send(self) -> None:
        self._ask("Send to {}", lambda run, text: run.send(text))

    def action_end(self, verb: str) -> None:
        self._ask(f"{verb.title()} {{}}?", lambda run, word: word.lower() in ("", "y", "yes") and getattr(run, verb)())

    def _ask(self, question: str, act: Callable[[Run, str], object]) -> None:
        handle = self._selected()

        def on_answer(text: str | None) -> None:
            if handle and text is not None:
                self.run_worker(lambda: self._try(handle, lambda run: act(run, text)), thread=True)

        if handle:
            self.push_screen(Question(question.format(handle)), on_answer)

    def _try(self, handle: str, act: Callable[[Run], object]) -> None:
        try:
            act(self._session.get(handle))
        except SubagentError as error:
            self.notify(inert(str(error)), severity="error", markup=False)

    def _selected(self) -> str | None:
        return list(self._rows)[self._table.cursor_row] if self._rows else None

    def _draw(self) -> None:
        self._watch.wait(0)
        self._watch.changes()
        statuses = sorted(self._watch.statuses.values(), key=lambda status: status.created_at)
        counts = ", ".join(f"{count} {state}" for state, count in Counter(each.state for each in statuses).items())
        tokens, cost = sum(each.usage.total_tokens for each in statuses), sum(each.usage.cost for each in statuses)
        self._totals.update(f"{_short(tokens)} tokens, {dollars(cost)} · {counts}" if statuses else "no subagents")
        self._draw_table(statuses)
        try:
            self._draw_output(self._selected())
        except SubagentError as error:
            self._output.update(Text(inert(str(error)), "red"))

    def _draw_table(self, statuses: list[Status]) -> None:
        table, selected = self._table, self._selected()
        widths = {**_COLUMNS, "NAME": max(_COLUMNS["NAME"], self.size.width // 8)}
        widths["ACTIVITY"] = max(8, self.size.width - sum(widths.values()) - 2 * len(widths) - 1)
        rows = {status.handle: self._row(status) for status in statuses}
        if list(rows) != list(self._rows) or list(widths.values()) != self._widths:
            table.clear(columns=True)
            for title, width in widths.items():
                table.add_column(title, width=width, key=title)
            for handle, row in rows.items():
                table.add_row(*row, key=handle)
            table.move_cursor(row=list(rows).index(selected) if selected in rows else 0)
        else:
            for handle, row in rows.items():
                for title, old, new in zip(widths, self._rows[handle], row, strict=True):
                    if old != new:
                        table.update_cell(handle, title, new)
        self._rows, self._widths = rows, list(widths.values())

    def _row(self, status: Status) -> list[Text]:
        if self._seen.get(status.handle, [None])[0] is not status:
            self._seen[status.handle] = status, time.monotonic()
        since = time.monotonic() - self._seen[status.handle][1]
        resting = ", ".join(filter(None, [status.outcome, "asleep" * status.asleep]))
        words = [status.handle, status.name or "", status.state, status.activity or status.error or resting]
        cells = [Text(inert(word), no_wrap=True, overflow="ellipsis") for word in words]
        cells[2].stylize(STATE_COLOURS[status.state])
        times = (status.quiet_seconds + since, status.turn_seconds + since * (status.state == "busy"))
        figures = [*map(format_duration, times), _short(status.usage.total_tokens), dollars(status.usage.cost)]
        return [*cells, *map(Text, figures)]

    def _draw_output(self, handle: str | None) -> None:
        if changed := handle != (self._follower and self._follower.handle):
            if self._follower:
                self._follower.close()
            self._follower, self._narrator, self._pane.border_title = None, Narrator(), handle
            self._told.clear()
            self._follower = Follower(self._session.get(handle)._open(only_looks=True)) if handle else None
        events = deque(self._follower.poll(0), _EVENTS_SHOWN) if self._follower else ()
        if changed or events:
            self._told.extend((text[-_CHARACTERS_SHOWN:], colour) for text, colour in map(self._narrator.tell, events))
            excess = sum(len(text) for text, _ in self._told) - _CHARACTERS_SHOWN
            while excess > 0:
                excess -= len(self._told.popleft()[0])
            output = Text.assemble(*((text, colour or "") for text, colour in self._told))
            output.rstrip()
            self._output.update(output)


def _short(count: int) -> str:
    return f"{count / 1e6:.1f}M" if count >= 999_950 else f"{count / 1e3:.1f}k" if count >= 1000 else str(count)
