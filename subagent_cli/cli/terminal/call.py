"""A call that waits for approval, for `status` and `top`."""

from rich.console import Console
from rich.text import Text

from ...pi.call_view import call_view, rows_of, spelt_out
from ...results.types import Request
from .rows import CONSOLE, show

_COLOURS = {"heading": "dim italic", "text": "", "added": "green", "removed": "red"}


def rows(request: Request, width: int) -> list[Text]:
    view, drawn = call_view(request.tool, request.input), []
    for kind, margin, text in view.lines:
        for index, row in enumerate(rows_of(text, width - len(view.continuation))):
            edge = view.continuation if index else margin
            drawn.append(Text.assemble((edge, _COLOURS[kind] or "dim"), (row, _COLOURS[kind])))
    return drawn


def print_call(title: str, request: Request, *, stderr: bool = False) -> None:
    console = Console(stderr=True) if stderr else CONSOLE
    show([Text(f"{title} {spelt_out(request.tool)}:", "bold"), *rows(request, console.width)], console)
