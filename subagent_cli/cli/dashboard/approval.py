"""A call that waits for approval, with its choices always in view. `pi/parent/approval.ts` draws the same."""

from functools import partial

from rich.text import Text

from ...pi.call_view import for_the_session, spelt_out
from ...results.types import Request, Status
from ..terminal import call, runs
from ..terminal.rows import rule
from .pager import Pager, remembered

ONCE, SESSION, DENY = range(3)


class Approval:
    def __init__(self, status: Status, request: Request) -> None:
        self.handle, self.request, self.choice = status.handle, request, ONCE
        self.is_read = False
        """Its end has been in view, so it may be allowed."""
        self._title = f"{runs.label(status)[:24]} {status.handle} asks to run {spelt_out(request.tool)}:"
        self._choices = ("Allow once", for_the_session(request.tool), "Deny (type here to give a reason)")
        self._call = remembered(partial(call.rows, request))
        self.pager = Pager([self._call])

    def press(self, key: str) -> None:
        if key in ("up", "down", "tab"):
            self.choice = (self.choice + (-1 if key == "up" else 1)) % len(self._choices)
        else:
            self.pager.press({"left": "pageup", "right": "pagedown"}.get(key, key))

    def preview(self, width: int, height: int) -> list[Text]:
        rows = self._call(width)
        more = len(rows) - (room := max(0, height - 2))
        note = f"… {more} more lines. " * (more > 0) + "Press Enter to decide."
        return [rule(self._title, width, "bold yellow"), *rows[:room], Text(note, "bold")]

    def rows(self, width: int, height: int) -> list[Text]:
        rows = self.pager.rows(width, max(1, height - 2 - len(self._choices)))
        self.is_read |= not self.pager.has_more and height > 2
        first, total = (self.pager.top or (0, 0))[1], len(self._call(width))
        first = min(first, total - len(rows))
        place = f"lines {first + 1}–{first + len(rows)} of {total}" if len(rows) < total else ""
        choices = [
            Text(f"{'→' if index == self.choice else ' '} {words}", "bold cyan" * (index == self.choice))
            for index, words in enumerate(self._choices)
        ]
        if not self.is_read:
            place += " · read to the end to allow: Space or PgDn"
            for choice in choices[:DENY]:
                choice.style = "dim"
        return [rule(self._title, width, "bold yellow"), *rows, rule(place, width, "yellow"), *choices]
