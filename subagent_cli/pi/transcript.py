"""Reading Pi's session file, and turning it into entries that know nothing of Pi."""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ..core.entries import Call, Delivered, Dropped, Entry, Reply, Result, Spent, Typed
from ..core.usage import Tally
from ..store.files import open_private

MESSAGE_TYPE = "subagent"
"""The `customType` of what the bridge delivers. A message has its id in `details`; a note of ours has none."""

Line = dict[str, Any]
"""One of Pi's own entries."""

_REMEMBERED = 256
_UNFINISHED = ("pause_turn", "in_progress", "queued")
_TOKENS = {"input": "input", "output": "output", "cache_read": "cacheRead", "cache_write": "cacheWrite"}


class Transcript:
    """Entries by line number. Unlike byte offsets, these survive Pi's rewriting the file in a newer format."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._starts, self._end = [0], b""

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
        self._starts, self._end = [0], b""

    def is_as_read(self) -> bool:
        """Whether it still ends, as far as it was read, as it did then."""
        try:
            with open(self.path, "rb") as file:
                file.seek(self._starts[-1] - len(self._end))
                return file.read(len(self._end)) == self._end
        except FileNotFoundError:
            return False

    def length(self) -> int:
        for _ in self._lines(len(self._starts) - 1):
            pass
        return len(self._starts) - 1

    def entries(self, after: int = 0) -> Iterator[tuple[int, Line]]:
        """Each entry past line `after`, with its line number. Like Pi, it skips what is not JSON."""
        for number, line in self._lines(after):
            try:
                entry = json.loads(line)
            except (ValueError, RecursionError):
                continue
            if isinstance(entry, dict):
                yield number, entry

    def read(self, after: int = 0) -> Iterator[tuple[int, Entry]]:
        """The same in our own terms."""
        for number, line in self.entries(after):
            with suppress(LookupError, TypeError, AttributeError):  # A damaged one counts as lost.
                yield from [(number, entry) for entry in _translate(line)]

    def gap(self) -> int | None:
        """The line at which the conversation breaks off, as Pi follows it back from its last entry."""
        parents = {str(line.get("id")): (number, line.get("parentId")) for number, line in self.entries(1)}
        number, parent = next(reversed(parents.values()), (0, None))
        while parent is not None and str(parent) in parents:
            number, parent = parents.pop(str(parent))
        return number if parent is not None and number > 2 else None  # A fork may begin in the middle of another.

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
                    self._end = line[-_REMEMBERED:]
                if number > after:
                    yield number, line


def _translate(line: Line) -> Iterator[Entry]:
    role, usage, message = role_of(line), usage_of(line), line.get("message", {})
    if role == MESSAGE_TYPE:
        yield Delivered((line.get("details") or {}).get("id"), _text_of(line))
    elif role == "user":  # The bridge marks one that it has recorded as typed, and with no id, an extension's.
        mark = message.get(MESSAGE_TYPE)
        yield Typed(_text_of(line)) if mark is None else Delivered(mark.get("id"), _text_of(line))
    elif role == "toolResult":
        yield Result(message["toolName"], _text_of(line), bool(message.get("isError")), _images_checksum(message))
    elif role == "assistant":
        yield _reply(line)
    elif line.get("type") == "context_edit" and line.get("replacement") is None:
        yield Dropped(line["targetId"])
    if usage and role != "assistant":
        yield Spent(usage)


def _reply(line: Line) -> Reply:
    message, calls = line["message"], [Call(call["name"], call["arguments"]) for call in tool_calls(line)]
    blocks = [(_phase_of(block), block["text"]) for block in _text_blocks(line)]
    answer = [text for phase, text in blocks if phase == "final_answer"]
    answer = answer or [text for phase, text in blocks if phase != "commentary"]
    reply = Reply(_text_of(line), "midway", calls, None, usage_of(line), "\n\n".join(answer), line.get("id", ""))
    match message.get("stopReason"):
        case "error" if message.get("errorMessage") != "This operation was aborted":  # As an older Pi words an abort.
            return reply._replace(end="error", error=message.get("errorMessage"))
        case "length" if not calls:
            return reply._replace(end="cut", answer=reply.answer or reply.text)
        case "stop" | "toolUse" as reason if not calls:
            # Pi calls all of these a stop, and settles.
            goes_on = message.get("endTurn") is False or message.get("rawStopReason") in _UNFINISHED
            return reply._replace(end="paused" if goes_on or reason != "stop" or (blocks and not answer) else "final")
    return reply


def _phase_of(block: Line) -> str | None:
    """OpenAI's `commentary` or `final_answer`. Pi calls the field opaque, so it counts only where it parses."""
    with suppress(ValueError, LookupError, TypeError):
        return str(json.loads(block["textSignature"])["phase"])
    return None


def role_of(entry: Line) -> str | None:
    """`user`, `assistant`, `toolResult`, or `subagent` for what the bridge delivered."""
    if entry.get("type") == "custom_message":
        return MESSAGE_TYPE if entry.get("customType") == MESSAGE_TYPE else None
    return entry["message"].get("role") if entry.get("type") == "message" else None


def _text_blocks(entry: Line) -> list[Line]:
    content = entry.get("message", entry).get("content", "")
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [block for block in blocks if block.get("type") == "text" and block["text"]]


def _text_of(entry: Line) -> str:
    return "\n\n".join(block["text"] for block in _text_blocks(entry))


def _images_checksum(message: Line) -> int:
    blocks = content if isinstance(content := message.get("content"), list) else []
    return zlib.crc32("".join(block.get("data", "") for block in blocks if block.get("type") == "image").encode())


def tool_calls(entry: Line) -> list[Line]:
    return [block for block in entry["message"]["content"] if block.get("type") == "toolCall"]


def usage_of(entry: Line) -> Tally | None:
    if not (usage := entry.get("message", entry).get("usage")):
        return None
    tokens = {field: usage.get(kind) or 0 for field, kind in _TOKENS.items()}
    return Tally(**tokens, cost=(usage.get("cost") or {}).get("total") or 0.0)
