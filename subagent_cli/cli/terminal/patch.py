"""A patch, in colour."""

from rich.text import Text

from ...core.display import shown
from .rows import show

_COLOURS = {"+": "green", "-": "red", "@": "cyan", "d": "bold"}


def lines(patch: bytes) -> list[Text]:
    text = shown(patch.decode(errors="replace")).removesuffix("\n")
    return [Text(line, _COLOURS.get(line[:1], "")) for line in text.split("\n")] if text else []


def print_patch(patch: bytes) -> None:
    show(lines(patch))
