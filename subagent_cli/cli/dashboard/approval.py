"""A call that waits for approval. Its content is from `pi/call_view.py`."""

from functools import partial

from rich.text import Text

from ...pi.call_view import call_view
from ...results.types import Request, Status
from ..terminal import call, runs
from .pager import Pager, remembered

ONCE, GRANT, DENY = range(3)


class Approval:
    def __init__(self, status: Status, request: Request) -> None:
        self.handle, self.request, self.choice = status.handle, request, ONCE
        self.view = call_view(request.tool, request.input)
        self.title = f"{runs.label(status)[:24]} {status.handle} asks to run {self.view.tool}:"
        blocks = [remembered(partial(call.rows, request))]
        self.preview, self.pager = Pager(blocks), Pager(blocks)

    @property
    def is_read(self) -> bool:
        """Only then may it be allowed."""
        return self.pager.was_end_drawn

    def press(self, key: str) -> None:
        if key in ("up", "down", "tab"):
            self.choice = (self.choice + (-1 if key == "up" else 1)) % len(self.view.choices)
        else:
            self.pager.press({"left": "pageup", "right": "pagedown"}.get(key, key))

    def choices(self) -> Text:
        rows = []
        for index, words in enumerate(self.view.choices):
            row = Text(f"→ {words}", "bold cyan") if index == self.choice else Text(f"  {words}")
            if index == DENY:
                row.append(f" {self.view.reason_hint}", "dim")
            elif not self.is_read:
                row.style = "dim"
            rows.append(row)
        return Text("\n").join(rows)
