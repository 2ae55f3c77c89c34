"""The table of runs, with its filter and its selection."""

import os
import time
from collections.abc import Sequence
from dataclasses import replace

from rich.text import Text
from textual import events
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from ...core.calls import printable
from ...core.display import cents
from ...results.records import Budget, Removal
from ...results.shown import doing, shown_state
from ...results.types import Status
from ...store.plans import StoredPlan
from ...verbs.watch import Change
from ..output import folder_of
from ..terminal import runs
from ..terminal.rows import CONSOLE, fitted

_EXTRAS = (runs.ACTIVITY, runs.FOLDER, runs.SESSION, runs.QUIET, runs.TURN, runs.TOKENS, runs.MODEL)


class Table(ScrollView, can_focus=False):
    """Only the rows in view are drawn, since a plan may have thousands of runs."""

    def __init__(self, selected: str | None) -> None:
        super().__init__()
        self.statuses: dict[str, Status] = {}
        self.matching: list[Status] = []
        self.filter = ""
        self._handle, self._index = selected, 0
        self._heard_at: dict[str, float] = {}
        self._columns: runs.Layout | None = None
        self.summary: list[Text] = []
        self.plans: Sequence[StoredPlan] = ()

    @property
    def selected(self) -> Status | None:
        return self.matching[self._index] if self.matching else None

    def hear(self, changes: list[Change], budgets: list[Budget]) -> None:
        for change in changes:
            if isinstance(change, Status):
                self.statuses[change.handle], self._heard_at[change.handle] = change, time.monotonic()
            elif isinstance(change, Removal):
                self.statuses.pop(change.handle, None)
        self.narrow(self.filter)
        self.summary = [*map(self._progress, self.plans), *_summary(list(self.statuses.values()), budgets)]

    def _progress(self, plan: StoredPlan) -> Text:
        names = set(plan.tasks.values())
        results = [each.landing for each in self.statuses.values() if each.worktree and each.name in names]
        landed = f": {results.count('landed')} of {len(results)} landed on {plan.branch}" if plan.branch else ""
        return Text(printable(f"Plan {os.path.basename(plan.path)}, session {plan.session}{landed}"))

    def narrow(self, text: str) -> None:
        """The selection stays on its run, wherever that moves."""
        self.filter, self._columns, words = text, None, text.casefold().split()
        self.matching = runs.in_order(each for each in self.statuses.values() if not words or _has_all(each, words))
        places = (index for index, each in enumerate(self.matching) if each.handle == self._handle)
        self.virtual_size = Size(0, len(self.matching))
        self.move(next(places, self._index) - self._index)

    def move(self, rows: int) -> None:
        self._index = max(0, min(len(self.matching) - 1, self._index + rows))
        self._handle = self.selected.handle if self.selected else self._handle
        if rows:
            self.call_after_refresh(self.scroll_to_region, Region(0, self._index, 1, 1), animate=False, immediate=True)

    def on_click(self, event: events.Click) -> None:
        self.move(self.scroll_offset.y + event.y - self._index)

    def on_resize(self) -> None:
        self._columns = None

    @property
    def header(self) -> Text:
        if self.matching:
            return self._layout_of_columns().header()
        return Text(f"no subagents match {self.filter!r}; Esc shows all" if self.statuses else "no subagents", "dim")

    def render_line(self, y: int) -> Strip:
        index, width = self.scroll_offset.y + y, self.size.width
        row = self._layout_of_columns().row(self._now(self.matching[index])) if index < len(self.matching) else Text()
        row = fitted(Text(row.plain, "reverse") if index == self._index else row, width)
        return Strip(CONSOLE.render_lines(row, CONSOLE.options.update_width(width))[0]).apply_style(self.rich_style)

    def _layout_of_columns(self) -> runs.Layout:
        self._columns = self._columns or runs.Layout(self.matching, self.app.size.width - 1, _EXTRAS)
        return self._columns

    def _now(self, status: Status) -> Status:
        since = time.monotonic() - self._heard_at[status.handle]
        worked = status.turn_seconds + since if status.state == "busy" else status.turn_seconds
        return replace(status, quiet_seconds=status.quiet_seconds + since, turn_seconds=worked)


def _has_all(status: Status, words: list[str]) -> bool:
    facts = (status.handle, status.name or "", status.task, status.state, shown_state(status), folder_of(status))
    text = " ".join([*facts, status.session]).casefold()
    return all(word in text for word in words)


def _summary(statuses: list[Status], budgets: list[Budget]) -> list[Text]:
    lines = [Text(runs.totals(statuses), "bold")] if statuses else []
    for each in budgets[:2]:
        is_spent = each.spent >= (each.budget or 0)
        words = f"Budget of {printable(each.session)}: {cents(each.spent)} of {cents(each.budget or 0)} spent"
        lines.append(Text(words, "red" if is_spent else ""))
    if paused := [each for each in statuses if shown_state(each) == "paused"]:
        soonest = min(paused, key=lambda each: each.paused_until or "")
        lines.append(Text(printable(f"{len(paused)} paused {doing(soonest)}"), "yellow"))
    return lines
