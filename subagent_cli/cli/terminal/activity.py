"""What the children that a command waits for are doing."""

import time

from rich.console import Console, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from ...core.calls import one_line
from ...core.display import cents, inert
from ...core.durations import format_duration
from ...results.types import Status
from .tables import table


class LiveActivity:
    """It is drawn on stderr, and leaves no trace."""

    def __init__(self) -> None:
        self._statuses: dict[str, tuple[Status, float]] = {}
        self._spinner = Spinner("dots")
        console = Console(stderr=True)
        self._live = Live(console=console, get_renderable=self._draw, transient=True, redirect_stdout=False)

    def update(self, status: Status) -> None:
        self._statuses[status.handle] = status, time.monotonic()
        self.show()

    def show(self) -> None:
        self._live.start()

    def close(self) -> None:
        self._live.stop()

    def _draw(self) -> RenderableType:
        rows = []
        for status, seen_at in list(self._statuses.values()):
            seconds = status.activity_seconds + time.monotonic() - seen_at
            doing = f"{status.activity} ({format_duration(seconds)})" if status.activity else status.outcome or ""
            name = status.name or one_line(status.task, 30)
            rows.append([status.handle, name, status.state, doing, cents(status.usage.cost)])
        if len(rows) != 1:
            rows.sort(key=lambda row: (row[2] == "idle", row[2] == "queued"))  # A tall table loses its end.
            return table(["HANDLE", "NAME", "STATE", "ACTIVITY", "COST"], rows)
        self._spinner.update(text=Text(inert("  ".join(filter(None, rows[0]))), no_wrap=True, overflow="ellipsis"))
        return self._spinner
