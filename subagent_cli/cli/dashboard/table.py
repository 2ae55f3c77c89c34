"""The table of runs, with its filter and its selection."""

import time
from dataclasses import replace

from rich.text import Text

from ...core.calls import printable
from ...core.display import cents
from ...results.types import Budget, Removal, Status
from ...verbs.watch import Change
from ..output import folder_of
from ..terminal import runs
from ..terminal.rows import fitted

_EXTRAS = (runs.ACTIVITY, runs.FOLDER, runs.SESSION, runs.QUIET, runs.TURN, runs.TOKENS, runs.MODEL)


class Table:
    def __init__(self, selected: str | None) -> None:
        self.statuses: dict[str, Status] = {}
        self.listed: list[Status] = []
        self.filter = ""
        self.height = 0
        self._handle, self._index, self._first = selected, 0, 0
        self._heard_at: dict[str, float] = {}
        self._layout: tuple[int, runs.Layout] | None = None
        self.summary: list[Text] = []

    @property
    def selected(self) -> Status | None:
        return self.listed[self._index] if self.listed else None

    def hear(self, changes: list[Change], budgets: list[Budget]) -> None:
        for change in changes:
            if isinstance(change, Status):
                self.statuses[change.handle], self._heard_at[change.handle] = change, time.monotonic()
            elif isinstance(change, Removal):
                self.statuses.pop(change.handle, None)
        self.narrow(self.filter)
        self.summary = _summary(list(self.statuses.values()), budgets)

    def narrow(self, text: str) -> None:
        """The selection stays on its run, wherever that moves."""
        self.filter, self._layout, words = text, None, text.casefold().split()
        self.listed = runs.in_order(each for each in self.statuses.values() if not words or _has_all(each, words))
        places = (index for index, each in enumerate(self.listed) if each.handle == self._handle)
        self._index = next(places, self._index)
        self.move(0)

    def move(self, rows: int) -> None:
        self._index = max(0, min(len(self.listed) - 1, self._index + rows))
        self._handle = self.selected.handle if self.selected else self._handle

    def select_row(self, row: int) -> None:
        if 0 <= row < self.height:
            self.move(self._first + row - self._index)

    def rows(self, width: int, most: int) -> list[Text]:
        if not self.listed:
            return [Text(f"no subagents{f' match {self.filter!r}; Esc shows all' if self.statuses else ''}", "dim")]
        if not self._layout or self._layout[0] != width:
            self._layout = width, runs.Layout(self.listed, width, _EXTRAS)
        layout, total = self._layout[1], len(self.listed)
        height = self.height = total if total < most else max(1, most - 2)
        first = self._first = max(0, min(max(self._first, self._index - height + 1), self._index, total - height))
        rows = [layout.row(self._now(status)) for status in self.listed[first : first + height]]
        rows[self._index - first] = fitted(Text(rows[self._index - first].plain, "reverse"), width)
        place = [Text(f"rows {first + 1}–{first + height} of {total}", "dim")] * (height < total)
        return [layout.header(), *rows, *place]

    def _now(self, status: Status) -> Status:
        since = time.monotonic() - self._heard_at[status.handle]
        worked = status.turn_seconds + since * (status.state == "busy")
        return replace(status, quiet_seconds=status.quiet_seconds + since, turn_seconds=worked)


def _has_all(status: Status, words: list[str]) -> bool:
    facts = (status.handle, status.name or "", status.task, status.state, runs.fate(status), folder_of(status))
    text = " ".join([*facts, status.session]).casefold()
    return all(word in text for word in words)


def _summary(statuses: list[Status], budgets: list[Budget]) -> list[Text]:
    lines = [Text(runs.totals(statuses), "bold")] if statuses else []
    for each in budgets[:2]:
        is_spent = each.spent >= (each.budget or 0)
        words = f"Budget of {printable(each.session)}: {cents(each.spent)} of {cents(each.budget or 0)} spent"
        lines.append(Text(words, "red" * is_spent))
    if paused := [each for each in statuses if runs.fate(each) == "paused"]:
        soonest = min(paused, key=lambda each: each.paused_until or "")
        lines.append(Text(printable(f"{len(paused)} paused {runs.doing(soonest)}"), "yellow"))
    return lines
