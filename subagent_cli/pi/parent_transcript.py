"""What a parent Pi's transcript holds of its children: which reports have arrived, and what usage was counted."""

import os
import time
from datetime import datetime

from ..core.usage import Tally
from .transcript import Transcript, role_of, tool_calls, usage_of

REPORT_TYPE = "subagent-report"
USAGE_KIND = "subagent"


class ParentTranscript:
    """`gaps` are the times in which a tool call ran whose result was never stored, since Pi was killed."""

    def __init__(self, path: str | None, *, returning: bool = False) -> None:
        self.reports: set[str] = set()
        self.counted: dict[str, Tally] = {}
        self.gaps: list[tuple[float, float]] = []
        if not (path and os.path.exists(path)):  # Pi has no file with --no-session, or before the first exchange.
            return
        calls, since = set[str](), 0.0
        for _, entry in Transcript(path).entries():
            if (role := role_of(entry)) == "toolResult":
                calls.discard(entry["message"]["toolCallId"])
            elif role in ("assistant", "user"):
                at = datetime.fromisoformat(entry["timestamp"]).timestamp()
                if calls:
                    self.gaps.append((since, at))
                calls, since = {call["id"] for call in tool_calls(entry)} if role == "assistant" else set(), at
            elif entry.get("customType") == REPORT_TYPE:
                self.reports.update(entry["details"]["ids"])
            elif entry.get("type") == "usage" and entry.get("kind") == USAGE_KIND and (usage := usage_of(entry)):
                self.counted[entry["note"]] = self.counted.get(entry["note"], Tally()).plus(usage)
        if calls and returning:
            self.gaps.append((since, time.time()))
