"""A table fitted to the terminal."""

from collections.abc import Sequence

from rich.table import Table
from rich.text import Text

from ...core.display import inert
from ..output import STATE_COLOURS
from .rows import CONSOLE

_MAY_SHRINK = ("NAME", "ACTIVITY", "DESCRIPTION", "SOURCE", "REPLACES", "TOOLS")


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for title in header:
        table.add_column(title, no_wrap=title not in _MAY_SHRINK)
    for row in rows:
        styles = (STATE_COLOURS[cell] if title == "STATE" else "" for title, cell in zip(header, row, strict=True))
        cells = zip(map(inert, row), styles, strict=True)
        table.add_row(*(Text(cell, style, no_wrap=True, overflow="ellipsis") for cell, style in cells))
    return table


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    CONSOLE.print(table(header, rows))
