"""Claude Code's hooks: getting each report to its model once.

While Claude works, `now` hands over what is due between two requests, so a `wait` that it runs comes first. `later`
waits in the background, and wakes it. A report's id goes with it, and so the transcript shows what a kill has lost.
"""

import json
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import psutil

from ..store import locks, parents
from ..store.claude_reports import ReportsGiven, reports_given, reports_path
from ..store.paths import SessionFolder
from ..system.caller import Caller
from ..verbs.watch import Watch
from .announcer import Announcer, Memory
from .wording import compose

_LONGEST = 9000  # Past 10,000 characters, Claude gives the model a file's path in place of the text.
_GATHER = 0.4
_HOLD = 20.0
"""How long a report waits for a working Claude's next tool call. No hook says that Escape has ended a turn."""
_IDS = re.compile(r"\[subagent reports: ([0-9a-f:@ ]+)\]")
_CLAUDES_TAGS = re.compile(r"(?i)<(?=[^\w<]*(system.reminder|task.notification))")


class Hook:
    def __init__(self, caller: Caller, session: SessionFolder, event: Mapping[str, Any]) -> None:
        self._session, self._event, self._conversation = session, event, str(event["session_id"])
        self._name = event["hook_event_name"]
        self._claude = psutil.Process(int(caller.env.get("CLAUDE_PID") or os.getppid()))
        self._process = f"{self._claude.pid}:{int(self._claude.create_time()) // 10}"
        # `claude -p` would wait for a background hook, and must print its own answer last.
        self._is_attended = caller.env.get("CLAUDE_CODE_SESSION_ATTENDED", "1") == "1"
        self._is_attended &= not caller.env.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk-cli")
        self._is_ours = not (caller.is_child or event.get("agent_id") or parents.has_parent(session))
        self._is_ours &= os.path.isdir(session.path)
        self._memory = Memory()

    def now(self, tell: Callable[[str], None]) -> None:
        if not self._is_ours:
            return
        with self._noted() as record:
            if self._name == "SessionEnd":
                record.process = None
                return
            with self._watching() as (_, announcer):
                self._hand_over(announcer, record, tell)

    def later(self, tell: Callable[[str], None]) -> bool:
        """Whether it has told something."""
        if not (self._is_ours and self._is_attended):
            return False
        with self._noted():
            pass
        # That of a killed Claude leaves within two seconds.
        if locks.acquire(f"{reports_path(self._session, self._conversation)}.waiting", timeout=3) is None:
            return False
        due_since = None
        with self._watching() as (watch, announcer):
            while self._claude.is_running() and self._claude.status() != psutil.STATUS_ZOMBIE:
                with reports_given(self._session, self._conversation) as record:
                    if record.process != self._process:
                        break
                    self._memory.reports = {*record.arrived, *record.given}
                    wakes = any(report.wakes for _, report in announcer.due())
                    due_since = (due_since or time.monotonic()) if wakes else None
                    if due_since and time.monotonic() >= due_since + (_HOLD if record.is_working else _GATHER):
                        record.is_working = True
                        return self._hand_over(announcer, record, tell)
                news = watch.wait(_GATHER if due_since else None)
                announcer.refresh(news | {change.handle for change in watch.changes()})
        return False

    @contextmanager
    def _noted(self) -> Iterator[ReportsGiven]:
        with reports_given(self._session, self._conversation) as record:
            if record.process != self._process:
                record.arrived = sorted({*record.arrived, *_stored(self._event.get("transcript_path"))})
                if record.process:
                    record.gaps.append([record.last_hook, time.time()])
                record.process, record.given = self._process, []
            if self._name != "SessionStart" or self._event.get("source") != "compact":
                record.is_working = self._name not in ("SessionStart", "Stop", "StopFailure")
            record.last_hook = time.time()
            self._memory.reports, self._memory.gaps = {*record.arrived, *record.given}, record.gaps
            yield record

    @contextmanager
    def _watching(self) -> Iterator[tuple[Watch, Announcer]]:
        with Watch(self._session.home, self._session.runs, lambda run: run.session == self._session) as watch:
            watch.changes()
            announcer = Announcer(self._session, watch.statuses, self._conversation, self._memory)
            announcer.refresh(watch.statuses)
            yield watch, announcer

    def _hand_over(self, announcer: Announcer, record: ReportsGiven, tell: Callable[[str], None]) -> bool:
        if not (due := announcer.due()):
            return False
        count = next((n for n in range(1, len(due)) if len(compose(due[: n + 1])) + 20 * n > _LONGEST), len(due))
        ids = [report.id for _, report in due[:count]]
        text = _CLAUDES_TAGS.sub(r"<\\", compose(due[:count]))
        tell(f"[subagent reports: {' '.join(ids)}]\n{text}")
        record.given += ids
        announcer.acknowledge(ids)
        return True


def _stored(transcript: str | None) -> Iterator[str]:
    """The reports that are in the conversation. What was only queued is noted there too, and died with its Claude."""
    with suppress(OSError), open(transcript or "", "rb") as file:
        for line in (line for line in file if b"[subagent reports: " in line):
            with suppress(ValueError, LookupError, TypeError):
                # Only the first mark of an entry is ours, and none in a tool's result: a child may print one too.
                entry = json.loads(line)
                is_note = entry["type"] == "attachment" or (entry["type"] == "user" and "toolUseResult" not in entry)
                if is_note and (found := _IDS.search(line.decode())):
                    yield from found[1].split()
