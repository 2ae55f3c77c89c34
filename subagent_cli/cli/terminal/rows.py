"""Text as rows of a known width. Only the terminal's own sixteen colours are used, so it suits light and dark."""

from collections.abc import Iterable

from rich.cells import chop_cells
from rich.console import Console
from rich.text import Text
from rich.theme import Theme

CONSOLE = Console(highlight=False, markup=False, emoji=False, theme=Theme({"markdown.code": "cyan"}))


def show(rows: Iterable[Text], console: Console = CONSOLE) -> None:
    if rows := list(rows):
        console.print(Text("\n").join(rows), soft_wrap=True)


def chopped(text: str, width: int) -> list[str]:
    """Cut at the edge, so that no space is lost."""
    return chop_cells(text, max(2, width)) or [""]


def wrapped(text: Text, width: int) -> list[Text]:
    return list(text.wrap(CONSOLE, max(2, width), tab_size=4))


def fitted(text: Text, width: int) -> Text:
    text = text.copy()
    text.truncate(max(1, width), overflow="ellipsis", pad=True)
    return text
