"""Reading Pi's session file."""

import json
import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ..core.events import Outcome
from ..core.usage import Tally
from ..store.files import open_private

MESSAGE_TYPE = "subagent"
"""The `customType` of what the bridge delivers. A message has its id in `details`; a note of ours has none."""

Entry = dict[str, Any]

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

    def entries(self, after: int = 0) -> Iterator[tuple[int, Entry]]:
        """Each entry past line `after`, with its line number. Like Pi, it skips what is not JSON."""
        for number, line in self._lines(after):
            try:
                entry = json.loads(line)
            except ValueError:
                continue
            if isinstance(entry, dict):
                yield number, entry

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


def role_of(entry: Entry) -> str | None:
    """`user`, `assistant`, `toolResult`, or `subagent` for what the bridge delivered."""
    if entry.get("type") == "custom_message":
        return MESSAGE_TYPE if entry.get("customType") == MESSAGE_TYPE else None
    return entry["message"].get("role") if entry.get("type") == "message" else None


def message_id(entry: Entry) -> str | None:
    return (entry.get("details") or {}).get("id") if role_of(entry) == MESSAGE_TYPE else None


def text_of(entry: Entry) -> str:
    content = entry.get("message", entry).get("content", "")
    if isinstance(content, str):
        return content
    return "".join(block["text"] for block in content if block.get("type") == "text")


def tool_calls(entry: Entry) -> list[Entry]:
    return [block for block in entry["message"]["content"] if block.get("type") == "toolCall"]


def usage_of(entry: Entry) -> Tally | None:
    if not (usage := entry.get("message", entry).get("usage")):
        return None
    tokens = {field: usage.get(kind) or 0 for field, kind in _TOKENS.items()}
    return Tally(**tokens, cost=(usage.get("cost") or {}).get("total") or 0.0)


def is_progress(entry: Entry) -> bool:
    """A tool that worked, or a final reply. A call alone is none, since it may be what kills Pi."""
    if role_of(entry) == "toolResult":
        return not entry["message"].get("isError")
    return role_of(entry) == "assistant" and entry["message"].get("stopReason") == "stop" and not tool_calls(entry)


class Reading(NamedTuple):
    """What the entries of a turn add up to. `outcome` is None where the conversation stops midway."""

    replies: list[str]
    partial: str
    outcome: Outcome | None
    error: str | None

    @property
    def answered(self) -> bool:
        """Only this closes a turn in recovery: a dying Pi writes `aborted` too, and might have retried an error."""
        return self.outcome in ("completed", "truncated")

    @property
    def text(self) -> str:
        return "\n\n".join(filter(None, [*self.replies, self.partial]))


def read_turn(entries: Iterable[Entry]) -> Reading:
    replies: list[tuple[str, bool]] = []
    partial, reason, error = "", None, None
    for entry in entries:
        role = role_of(entry)
        if role == "assistant":
            if reason == "length":
                replies.pop()  # Pi compacted and asked again.
            reason, error = entry["message"].get("stopReason"), entry["message"].get("errorMessage")
            if reason in ("stop", "length") and tool_calls(entry):
                reason = None
            if reason in ("stop", "length"):
                text = text_of(entry)
                # A model may give its report beside its last tool call, and then have nothing to add.
                if partial and not text.strip():
                    text = partial
                replies.append((text, reason == "length"))
                partial = ""
            else:
                partial = text_of(entry) or partial
        elif role in ("user", "toolResult", MESSAGE_TYPE):
            reason = None
    texts = [text for text, _ in replies]
    if reason == "error":
        return Reading(texts, partial, "error", error or "the model request failed")
    if reason not in ("stop", "length"):
        return Reading(texts, partial, None, None)
    if any(cut for _, cut in replies):
        return Reading(texts, partial, "truncated", "the reply was cut off at the model's output limit")
    return Reading(texts, partial, "completed", None)
