"""A conversation as a person reads it, for `logs` and `top`."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from rich.live import Live
from rich.text import Text as Row

from ...core.display import shown
from ...results.log_events import Event, Text
from ...results.narration import describe
from . import markdown
from .rows import CONSOLE, chopped, show, wrapped

_GATHER = 0.05  # What comes within this time is drawn together.
_STREAMED = 20_000
"""Characters of a reply that are drawn while it streams. All of it is drawn once it has ended."""


def rows(event: Event, width: int) -> list[Row]:
    if isinstance(event, Text):
        return [Row(), *markdown.rows(event.text, width), Row()]
    lines, colour = describe(event, on_terminal=True)
    return [row for line in lines for row in wrapped(Row(shown(line), colour), width)]


def output_rows(output: str, width: int) -> list[Row]:
    """A progress bar draws over its own line, so only the last state of each line counts."""
    lines = (line.rstrip("\r").rpartition("\r")[2] for line in output.rstrip("\n").split("\n")) if output else ()
    plain = (shown(Row.from_ansi(line).plain).expandtabs(4) for line in lines)
    return [Row(f"  {row}", "dim") for line in plain for row in chopped(line, width - 2)]


def joined(last: Event | None, event: Event) -> Text | None:
    """The two as one, if they are pieces of a reply."""
    if isinstance(last, Text) and isinstance(event, Text):
        return replace(last, text=last.text + event.text)
    return None


def print_story(log: Callable[[Callable[[str], None]], Iterator[Event]], *, raw: bool) -> None:
    """What is still changing, a reply or a tool's output, is drawn in place below the rest."""
    reply: Text | None = None
    output = ""

    def changing() -> Row:
        so_far = _reply_rows(reply.text[-_STREAMED:], raw=raw) if reply else []
        return Row("\n").join([*so_far, *output_rows(output, CONSOLE.width)][-max(1, CONSOLE.height - 3) :])

    def on_output(text: str) -> None:
        nonlocal output
        output = text
        live.start()
        live.refresh()
        time.sleep(_GATHER)

    live = Live(console=CONSOLE, get_renderable=changing, transient=True, auto_refresh=False, redirect_stdout=False)
    try:
        for event in log(on_output):
            if isinstance(event, Text):
                reply = joined(reply, event) or event
                continue
            ended, reply, output = reply, None, ""
            if live.is_started:
                live.refresh()  # Its last picture would be drawn again, and push these rows up.
            show([*(_reply_rows(ended.text, raw=raw) if ended else ()), *rows(event, CONSOLE.width)])
    finally:
        live.stop()
        show(_reply_rows(reply.text, raw=raw) if reply else ())


def _reply_rows(text: str, *, raw: bool) -> list[Row]:
    return [Row(line) for line in shown(text).split("\n")] if raw else rows(Text(0, text), CONSOLE.width)
