"""Reading Pi's session file, and turning it into entries that know nothing of Pi."""

import json
import os
from collections.abc import Iterator
from typing import Any

from ..core.entries import Call, Delivered, Entry, Reply, Result, Spent, Typed
from ..core.usage import Tally
from ..store.files import open_private

MESSAGE_TYPE = "subagent"
"""The `customType` of what the bridge delivers. A message has its id in `details`; a note of ours has none."""

Line = dict[str, Any]
"""One of Pi's own entries."""

_TOKENS = {"input": "input", "output": "output", "cache_read": "cacheRead", "cache_write": "cacheWrite"}


class Transcript:
    """Entries by line number. Unlike byte offsets, these survive Pi's rewriting the file in a newer format."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._starts = [0]

    def seal(self) -> None:
        """End a torn last line, as Pi would when it loads the file. No Pi may be running.

        This also creates the file: Pi writes nothing before the first answer unless it exists.
        """
        with open(open_private(self.path, os.O_RDWR | os.O_APPEND), "r+b") as file:
            if file.seek(0, os.SEEK_END):
                file.seek(-1, os.SEEK_END)
                if file.read(1) != b"\n":
                    file.write(b"\n")
        self.forget()

    def forget(self) -> None:
        """The file may have been rewritten."""
        self._starts = [0]

    def length(self) -> int:
        for _ in self._lines(len(self._starts) - 1):
            pass
        return len(self._starts) - 1

    def entries(self, after: int = 0) -> Iterator[tuple[int, Line]]:
        """Each entry past line `after`, with its line number. Like Pi, it skips what is not JSON."""
        for number, line in self._lines(after):
            try:
                entry = json.loads(line)
            except ValueError:
                continue
            if isinstance(entry, dict):
                yield number, entry

    def read(self, after: int = 0) -> Iterator[tuple[int, Entry]]:
        """The same in our own terms."""
        return ((number, entry) for number, line in self.entries(after) for entry in _translate(line))

    def _lines(self, after: int) -> Iterator[tuple[int, bytes]]:
        number = min(after, len(self._starts) - 1)
        with open(self.path, "rb") as file:
            file.seek(self._starts[number])
            for line in file:
                if not line.endswith(b"\n"):
                    return
                number += 1
                if number == len(self._starts):
                    self._starts.append(self._starts[-1] + len(line))
                if number > after:
                    yield number, line


def _translate(line: Line) -> Iterator[Entry]:
    role, usage, message = role_of(line), usage_of(line), line.get("message", {})
    if role == MESSAGE_TYPE:
        yield Delivered((line.get("details") or {}).get("id"), _text_of(line))
    elif role == "user":
        yield Typed(_text_of(line))
    elif role == "toolResult":
        yield Result(message["toolName"], _text_of(line), bool(message.get("isError")))
    elif role == "assistant":
        yield _reply(line)
    if usage and role != "assistant":
        yield Spent(usage)


def _reply(line: Line) -> Reply:
    calls = [Call(call["name"], call["arguments"]) for call in tool_calls(line)]
    reply = Reply(_text_of(line), "midway", calls, usage=usage_of(line))
    match line["message"].get("stopReason"):
        case "error":
            return reply._replace(end="error", error=line["message"].get("errorMessage"))
        case "stop" if not calls:
            return reply._replace(end="final")
        case "length" if not calls:
            return reply._replace(end="cut")
    return reply


def role_of(entry: Line) -> str | None:
    """`user`, `assistant`, `toolResult`, or `subagent` for what the bridge delivered."""
    if entry.get("type") == "custom_message":
        return MESSAGE_TYPE if entry.get("customType") == MESSAGE_TYPE else None
    return entry["message"].get("role") if entry.get("type") == "message" else None


def _text_of(entry: Line) -> str:
    content = entry.get("message", entry).get("content", "")
    if isinstance(content, str):
        return content
    return "".join(block["text"] for block in content if block.get("type") == "text")


def tool_calls(entry: Line) -> list[Line]:
    return [block for block in entry["message"]["content"] if block.get("type") == "toolCall"]


def usage_of(entry: Line) -> Tally | None:
    if not (usage := entry.get("message", entry).get("usage")):
        return None
    tokens = {field: usage.get(kind) or 0 for field, kind in _TOKENS.items()}
    return Tally(**tokens, cost=(usage.get("cost") or {}).get("total") or 0.0)
