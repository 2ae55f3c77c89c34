"""What a parent Pi's transcript holds of its children: which reports have arrived, and what usage was counted."""

import os
import time
from datetime import datetime

from ..core.usage import Tally
from .transcript import Transcript, role_of, tool_calls, usage_of

REPORT_TYPE = "subagent-report"
USAGE_KIND = "subagent"


class ParentTranscript:
    def __init__(self, path: str | None, *, returning: bool = False) -> None:
        self._gaps: list[tuple[float, float]] = []
        calls, since = set[str](), 0.0
        self.reports: set[str] = set()
        self.counted: dict[str, Tally] = {}
        # Pi has no file with --no-session, and none before the first exchange.
        for _, entry in Transcript(path).entries() if path and os.path.exists(path) else ():
            if (role := role_of(entry)) == "toolResult":
                calls.discard(entry["message"]["toolCallId"])
            elif role in ("assistant", "user"):
                at = datetime.fromisoformat(entry["timestamp"]).timestamp()
                self._gaps += [(since, at)] if calls else []
                calls, since = {call["id"] for call in tool_calls(entry)} if role == "assistant" else set(), at
            elif entry.get("customType") == REPORT_TYPE:
                self.reports.update(entry["details"]["ids"])
            elif entry.get("type") == "usage" and entry.get("kind") == USAGE_KIND and (usage := usage_of(entry)):
                self.counted[entry["note"]] = self.counted.get(entry["note"], Tally()).plus(usage)
        self._gaps += [(since, time.time())] if calls and returning else []

    def missed(self, at: float) -> bool:
        """Whether a tool call that was running then never had its result stored, since Pi was killed."""
        return any(start <= at <= end for start, end in self._gaps)
