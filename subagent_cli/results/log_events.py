"""What `Run.events` and `Run.logs` yield. A `Turn` among them marks the end of that turn."""

from dataclasses import dataclass
from typing import Any, Literal

from .turn import Turn


@dataclass
class Message:
    """Words for the child: from `spawn` or `send`, typed in its pane, or a note of its worker's."""

    turn: int
    source: Literal["sent", "typed", "worker"]
    text: str


@dataclass
class Text:
    """The model's words: a whole reply, or while it streams, the next piece."""

    turn: int
    text: str


@dataclass
class ToolCall:
    turn: int
    tool: str
    input: dict[str, Any]


@dataclass
class ToolResult:
    turn: int
    tool: str
    text: str
    failed: bool


Event = Message | Text | ToolCall | ToolResult | Turn
NAMES = {Message: "message", Text: "text", ToolCall: "tool_call", ToolResult: "tool_result", Turn: "turn"}
"""The name of each kind of event in JSON."""
