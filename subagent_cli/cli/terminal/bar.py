"""One bar for all the runs of a plan."""

import time
from collections import Counter

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from ...core.display import cents, inert
from ...core.durations import format_duration
from ...results.types import Status

_STYLES = {"failed": "red", "blocked": "yellow", "paused": "yellow", "working": "", "queued": "dim"}
_ENDED = ("completed", "failed")


def _kind(status: Status) -> str:
    if status.state in ("idle", "stopped", "failed", "interrupted"):
        is_good = status.outcome == "completed" and status.state in ("idle", "stopped") and not status.pending
        return "completed" if is_good else "failed"
    if status.paused_until:
        return "paused"
    return "working" if status.state in ("starting", "busy") else status.state


class Bar:
    """It is drawn on stderr, and leaves no trace. The time left is at the pace so far, not counting a pause."""

    def __init__(self, total: int) -> None:
        self._total, self._statuses, self._counts = total, dict[str, Status](), Counter[str]()
        self._ended, self._worked, self._counted_at = 0, 0.0, time.monotonic()
        self._pace: float | None = None
        console = Console(stderr=True)
        self._live = Live(console=console, get_renderable=self._draw, transient=True, redirect_stdout=False)

    def update(self, status: Status) -> None:
        now, before = time.monotonic(), self._statuses.get(status.handle)
        if self._counts["working"]:
            self._worked += now - self._counted_at
        self._counted_at, self._statuses[status.handle] = now, status
        self._counts[_kind(status)] += 1
        if before:
            self._counts[_kind(before)] -= 1
            if _kind(before) not in _ENDED and _kind(status) in _ENDED:
                self._ended += 1
                self._pace = self._worked / self._ended
        self.show()

    def show(self) -> None:
        self._live.start(refresh=True)

    def close(self) -> None:
        self._live.stop()

    def _draw(self) -> RenderableType:
        counts, statuses = self._counts, list(self._statuses.values())
        ended = sum(counts[kind] for kind in _ENDED)
        parts = [Text(f"{ended}/{self._total}")]
        parts += [Text(f"{counts[kind]} {kind}", style) for kind, style in _STYLES.items() if counts[kind]]
        parts.append(Text(cents(sum(status.usage.cost for status in statuses))))
        if self._pace and counts["working"]:
            parts.append(Text(f"about {format_duration(self._pace * (self._total - ended))} left"))
        line = Table.grid(padding=(0, 1), expand=True)
        line.add_column(ratio=1)
        line.add_column(no_wrap=True, overflow="ellipsis")
        line.add_row(
            ProgressBar(self._total, ended, style="dim", complete_style="cyan", finished_style="green"),
            Text(" · ").join(parts),
        )
        pause = next((status.activity for status in statuses if status.paused_until), None)
        return Group(line, Text(inert(pause), "yellow", no_wrap=True, overflow="ellipsis")) if pause else line
