"""What a parent Pi's transcript holds of its children: which reports have arrived, and what usage was counted."""

import os

from ..core.usage import Usage
from .transcript import Transcript, usage_of

REPORT_TYPE = "subagent-report"
USAGE_KIND = "subagent"


class ParentTranscript:
    def __init__(self, path: str | None) -> None:
        self.reports: set[str] = set()
        self.counted: dict[str, Usage] = {}
        # Pi has no file with --no-session, and none before the first exchange.
        for _, entry in Transcript(path).entries() if path and os.path.exists(path) else ():
            if entry.get("customType") == REPORT_TYPE:
                self.reports.update(entry["details"]["ids"])
            elif entry.get("type") == "usage" and entry.get("kind") == USAGE_KIND and (usage := usage_of(entry)):
                self.counted[entry["note"]] = self.counted.get(entry["note"], Usage()) + usage
