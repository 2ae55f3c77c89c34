"""A conversation as people read it, for `logs` and `top`."""

from ..core.calls import one_line, summarize_call
from ..supervision.log_events import Event, Message, Text, ToolCall, ToolResult
from ..supervision.results import Turn
from .output import dollars, shown

_NAMES = {Message: "message", Text: "text", ToolCall: "tool_call", ToolResult: "tool_result", Turn: "turn"}
_SOURCES = {"sent": "> ", "typed": "typed> ", "worker": "worker> "}
_MESSAGE_LINES, _RESULT_LINES = 20, 3


def event_name(event: Event) -> str:
    return _NAMES[type(event)]


class Narrator:
    def __init__(self) -> None:
        self._mid_line = False

    def tell(self, event: Event) -> tuple[str, str | None]:
        """The text to append, and its colour."""
        if isinstance(event, Text):
            self._mid_line = not event.text.endswith("\n")
            return shown(event.text), None
        lines, colour = _describe(event)
        return self.end_line() + shown("".join(f"{line}\n" for line in lines)), colour

    def end_line(self) -> str:
        mid_line, self._mid_line = self._mid_line, False
        return "\n" * mid_line


def _describe(event: Message | ToolCall | ToolResult | Turn) -> tuple[list[str], str]:
    match event:
        case Message():
            return [_SOURCES[event.source] + line for line in _first(event.text, _MESSAGE_LINES)], "cyan"
        case ToolCall():
            return [f"● {summarize_call(event.tool, event.input)}"], "yellow"
        case ToolResult():
            lines = [f"  {one_line(line)}" for line in _first(event.text, _RESULT_LINES)]
            return lines, "red" if event.failed else "dim"
        case Turn():
            facts = f"{event.seconds:.1f}s, {event.usage.total_tokens} tokens, {dollars(event.usage.cost)}"
            summary = f"── turn {event.turn} {event.outcome} ({facts})" + (f": {event.error}" if event.error else "")
            return [summary, ""], "green" if event.outcome == "completed" else "red"


def _first(text: str, count: int) -> list[str]:
    lines = text.strip("\n").splitlines()
    return lines if len(lines) <= count + 1 else [*lines[:count], f"… {len(lines) - count} more lines"]
