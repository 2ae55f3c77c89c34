"""A conversation as lines of text."""

from ..core.calls import one_line, summarize_call
from ..core.display import cents, exact_dollars, shown
from .log_events import Event, Message, Text, ToolCall, ToolResult
from .turn import Turn

_SOURCES = {"sent": "> ", "typed": "typed> ", "worker": "note> "}
_MESSAGE_LINES, _RESULT_LINES = 20, 3


class Narrator:
    def __init__(self) -> None:
        self._mid_line = False

    def tell(self, event: Event) -> str:
        """The text to append."""
        if isinstance(event, Text):
            self._mid_line = not event.text.endswith("\n")
            return shown(event.text)
        return self.end_line() + shown("".join(f"{line}\n" for line in describe(event)[0]))

    def end_line(self) -> str:
        mid_line, self._mid_line = self._mid_line, False
        return "\n" if mid_line else ""


def describe(event: Message | ToolCall | ToolResult | Turn, *, on_terminal: bool = False) -> tuple[list[str], str]:
    """Its lines and their colour. A terminal also gets the end of a long result, where a test run has its verdict."""
    match event:
        case Message():
            return [_SOURCES[event.source] + line for line in _first(event.text, _MESSAGE_LINES)], "cyan"
        case ToolCall():
            return [f"● {summarize_call(event.tool, event.input)}"], "bold"
        case ToolResult():
            lines = _first(event.text, _RESULT_LINES, _RESULT_LINES if on_terminal else 0)
            indents = (min(len(line) - len(line.lstrip()), 16) if on_terminal else 0 for line in lines)
            lines = [f"  {' ' * indent}{one_line(line)}" for indent, line in zip(indents, lines, strict=True)]
            return lines, "red" if event.failed else "dim"
        case Turn():
            cost = (cents if on_terminal else exact_dollars)(event.usage.cost)
            facts = f"{event.seconds:.1f}s, {event.usage.total_tokens} tokens, {cost}"
            summary = f"── turn {event.turn} {event.outcome} ({facts})" + (f": {event.error}" if event.error else "")
            return [summary, ""], "green" if event.outcome == "completed" else "red"


def _first(text: str, count: int, and_last: int = 0) -> list[str]:
    lines = text.strip("\n").splitlines()
    more = len(lines) - count - and_last
    return lines if more <= 1 else [*lines[:count], f"… {more} more lines", *lines[count + more :]]
