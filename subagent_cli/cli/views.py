"""What is drawn with Rich, and so only on a terminal."""

import time
from collections.abc import Sequence

from rich.console import Console, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from ..core.durations import format_duration
from ..supervision.results import Status
from .output import STATE_COLOURS, dollars, inert

_MAY_SHRINK = ("NAME", "CWD", "MODEL", "ACTIVITY", "DESCRIPTION", "SOURCE", "REPLACES", "TOOLS")


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for title in header:
        table.add_column(title, no_wrap=title not in _MAY_SHRINK)
    for row in rows:
        styles = (STATE_COLOURS.get(cell, "") * (title == "STATE") for title, cell in zip(header, row, strict=True))
        cells = zip(map(inert, row), styles, strict=True)
        table.add_row(*(Text(cell, style, no_wrap=True, overflow="ellipsis") for cell, style in cells))
    return table


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    Console().print(_table(header, rows))


class LiveActivity:
    """What the awaited children are doing, on stderr. It leaves no trace."""

    def __init__(self) -> None:
        self._statuses: dict[str, tuple[Status, float]] = {}
        self._spinner = Spinner("dots")
        self._live = Live(
            console=Console(stderr=True), get_renderable=self._draw, transient=True, redirect_stdout=False
        )

    def update(self, status: Status) -> None:
        self._statuses[status.handle] = status, time.monotonic()
        self._live.start()

    def close(self) -> None:
        self._live.stop()

    def _draw(self) -> RenderableType:
        rows = []
        for status, seen_at in list(self._statuses.values()):
            seconds = status.activity_seconds + time.monotonic() - seen_at
            doing = f"{status.activity} ({format_duration(seconds)})" if status.activity else status.outcome or ""
            rows.append([status.handle, status.name or "", status.state, doing, dollars(status.usage.cost)])
        if len(rows) != 1:
            rows.sort(key=lambda row: (row[2] == "idle", row[2] == "queued"))  # A tall table loses its end.
            return _table(["HANDLE", "NAME", "STATE", "ACTIVITY", "COST"], rows)
        self._spinner.update(text=Text(inert("  ".join(filter(None, rows[0]))), no_wrap=True, overflow="ellipsis"))
        return self._spinner
