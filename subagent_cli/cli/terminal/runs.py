"""Runs as the rows that `list` and `top` share."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from rich.cells import cell_len
from rich.text import Text

from ...core.attention import Urgency
from ...core.calls import counted, one_line, printable
from ...core.display import cents
from ...core.durations import format_duration
from ...core.names import in_full
from ...results.shown import doing, shown_state, urgency_of
from ...results.types import Status
from ...store.paths import SHARED_SESSION
from ..output import STATE_COLOURS, folder_of
from .names import told_apart
from .rows import CONSOLE, fitted, show, wrapped

_GAP = 2


class Column(NamedTuple):
    """It takes the room that its cells need, up to `least` at first and up to `most` if there is room left."""

    title: str
    cell: Callable[[Status], str]
    least: int
    most: int


def in_order(statuses: Iterable[Status]) -> list[Status]:
    """What needs a person, then what is working, then the rest. Within each, the newest comes first."""
    newest_first = sorted(statuses, key=lambda status: status.created_at, reverse=True)
    return sorted(newest_first, key=urgency_of)


def label(status: Status) -> str:
    return status.name or one_line(status.task, 40)


def colour(status: Status) -> str:
    if status.state == "idle" and (status.outcome != "completed" or status.landing == "left out"):
        return "dim" if status.outcome == "aborted" else "red"
    return STATE_COLOURS[status.state]


def totals(statuses: Sequence[Status]) -> str:
    urgencies = Counter(map(urgency_of, statuses))
    needing = urgencies[Urgency.ASKING] + urgencies[Urgency.FAILED]
    counts = {
        "needs you" if needing == 1 else "need you": needing,
        "working": urgencies[Urgency.WORKING],
        "queued": urgencies[Urgency.QUEUED],
        "done": urgencies[Urgency.RESTING],
    }
    parts = ", ".join(f"{count} {words}" for words, count in counts.items() if count)
    cost = cents(sum(status.usage.cost for status in statuses))
    return f"{counted(len(statuses), 'run')}: {parts} · {cost} in total"


def _full_name(status: Status) -> str:
    return in_full(status.name, status.item) if status.name else status.task


def _name_and_task(status: Status, short_names: Mapping[str, str] = {}) -> str:
    text = short_names.get(_full_name(status)) or "  ".join(filter(None, [status.name, status.task]))
    return f"↳ {text}" if status.parent else text


def _session(status: Status) -> str:
    """Pi's ids begin with the time, and so differ at the end."""
    return f"…{status.session[-6:]}" if re.fullmatch("[0-9a-f-]{36}", status.session) else status.session


def _tokens(status: Status) -> str:
    count = status.usage.total_tokens
    if count >= 999_950:
        return f"{count / 1e6:.1f}M"
    return f"{count / 1e3:.1f}k" if count >= 1000 else str(count)


HANDLE = Column("HANDLE", lambda status: status.handle, 6, 6)
TASK = Column("TASK", _name_and_task, 18, 64)
STATE = Column("STATE", shown_state, 12, 12)
COST = Column("COST", lambda status: cents(status.usage.cost), 9, 9)
SESSION = Column("SESSION", _session, 14, 29)
FOLDER = Column("FOLDER", folder_of, 12, 36)
AGE = Column("AGE", lambda status: status.age, 4, 4)
ACTIVITY = Column("ACTIVITY", doing, 14, 70)
MODEL = Column("MODEL", lambda status: status.model or "", 20, 32)
TURN = Column("TURN", lambda status: format_duration(status.turn_seconds), 4, 4)
QUIET = Column("QUIET", lambda status: format_duration(status.quiet_seconds), 5, 5)
TOKENS = Column("TOKENS", _tokens, 6, 6)
_LEFT_TO_RIGHT = (HANDLE, TASK, STATE, ACTIVITY, QUIET, TURN, AGE, FOLDER, SESSION, MODEL, TOKENS, COST)


class Layout:
    """The first four columns are always there. Of the `extras`, as many are shown as fit, from the first on.

    Sessions are shown if they differ from each other, or from the `plain_session`.
    """

    def __init__(
        self, statuses: Sequence[Status], width: int, extras: Sequence[Column], plain_session: str | None = None
    ) -> None:
        has_sessions = len({status.session for status in statuses} | {*filter(None, [plain_session])}) > 1
        columns = [HANDLE, TASK, STATE, COST, *(each for each in extras if has_sessions or each != SESSION)]
        needs = {each: min(each.most, max(map(cell_len, {each.title, *map(each.cell, statuses)}))) for each in columns}
        if ACTIVITY in needs:  # It changes all the time, and the other columns should stand still.
            needs[ACTIVITY] = ACTIVITY.most
        widths, room = dict[Column, int](), width + _GAP
        for index, column in enumerate(columns):
            if (least := min(needs[column], column.least)) + _GAP > room and index > 3:
                break
            widths[column], room = least, room - least - _GAP
        widths[TASK] = max(4, widths[TASK] + min(room, 0))
        while room > 0 and (short := [each for each in widths if widths[each] < needs[each]]):
            widths[min(short, key=lambda each: widths[each] / each.most)] += 1
            room -= 1
        self._widths = {column: widths[column] for column in _LEFT_TO_RIGHT if column in widths}
        room = widths[TASK] - 2 * any(status.parent for status in statuses)
        self._short_names = told_apart([*map(_full_name, statuses)], room)

    def header(self) -> Text:
        return self._joined(Text(self._aligned(column, column.title), "bold") for column in self._widths)

    def row(self, status: Status) -> Text:
        cells = {column: Text(self._aligned(column, printable(column.cell(status)))) for column in self._widths}
        cells[TASK] = Text(printable(_name_and_task(status, self._short_names)))
        cells[STATE].stylize(colour(status))
        if status.name:
            start = len(f"↳ {status.name}" if status.parent else status.name)
            cells[TASK].stylize("bold", 0, start)
            cells[TASK].stylize("dim", start)
        return self._joined(cells.values())

    def _aligned(self, column: Column, text: str) -> str:
        """The end of a path or a model's name tells it from others."""
        width = self._widths[column]
        if column in (FOLDER, MODEL):
            while cell_len(text) > width:
                text = f"…{text[max(2, len(text) - width + 1) :]}"
        return text.rjust(width) if column in (COST, TOKENS, AGE, TURN, QUIET) else text

    def _joined(self, cells: Iterable[Text]) -> Text:
        return Text(" " * _GAP).join(map(fitted, cells, self._widths.values()))


def print_list(statuses: Sequence[Status]) -> None:
    wide = (ACTIVITY, MODEL) if CONSOLE.width >= 110 else ()
    layout = Layout(statuses, CONSOLE.width, (SESSION, FOLDER, AGE, *wide), SHARED_SESSION)
    total = wrapped(Text(totals(statuses), "bold"), CONSOLE.width)
    show([layout.header(), *map(layout.row, in_order(statuses)), *total])
