"""Telling a Codex thread that a run needs it, through `codex queue`, which keeps a notice until the thread is back.

A notice arrives as the user's words. So it holds handles and fixed words, and nothing that a child or a model wrote.
"""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

from ..agents.programs import run_agent
from ..core import events as ev
from ..core.errors import SubagentError
from ..results.types import Status
from ..store import locks
from ..store.files import make_folder, read_file, remove, replace_file
from ..store.paths import Home, SessionFolder
from ..system.caller import Caller
from ..verbs.watch import Watch
from .announcer import Announcer, Memory
from .inbox import Announcement

_GATHER = 3.0  # A model that is about to wait gets there first.
_RETRY, _TRIES = 10.0, 30
_WORDS: dict[type, str] = {
    ev.Failed: "failed",
    ev.Questioned: "has a question",
    ev.Stopped: "was stopped",
    ev.WorkerStarted: "was interrupted",
    ev.Cancelled: "had a message cancelled",
}


class Notifiers:
    """The server's side. A notifier outlives it, for as long as a run has work."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._running: dict[tuple[str, str], subprocess.Popen[bytes]] = {}

    def keep(self, session: str, thread: str) -> None:
        if not (process := self._running.get((session, thread))) or process.poll() is not None:
            command = [sys.executable, "-E", "-P", "-m", "subagent_cli", "hook", "codex", f"--session={session}"]
            self._running[session, thread] = subprocess.Popen(
                [*command, f"--thread={thread}"],
                env={**self._caller.env, "SUBAGENT_HOME": self._caller.home.path},
                cwd="/",
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    def restore(self, home: Home) -> None:
        """Restart the notifiers that were killed, as by a reboot. Codex may never name its thread again."""
        for folder in home.sessions():
            with suppress(OSError, ValueError):
                thread, session = read_file(_mark(folder)).decode().split("\n", 1)
                if not locks.is_held(folder.announcer_lock):
                    self.keep(session, thread)
                    if pipe := self._running.pop((session, thread)).stdin:
                        pipe.close()


def notify(caller: Caller, folder: SessionFolder, session: str, thread: str, server: int) -> None:
    """`server` can be read once the MCP server has ended."""
    make_folder(folder.path)
    announcer, has_server, due_at, tries = None, True, None, 0
    with Watch(folder.home, folder.runs, lambda run: run.session == folder) as watch:
        watch.feed.add("server", server)
        while tries < _TRIES:
            touched = {change.handle for change in watch.changes()}
            if not announcer and locks.acquire(folder.announcer_lock, timeout=0.1) is not None:
                replace_file(_mark(folder), f"{thread}\n{session}".encode())
                # Under a new name, all that any earlier notifier told counts as told.
                announcer = Announcer(folder, watch.statuses, os.urandom(8).hex(), Memory())
                touched = set(watch.statuses)
            if announcer:
                announcer.refresh(touched)
            due = [each for each in announcer.due() if each[1].wakes] if announcer else []
            due_at = (due_at or time.monotonic() + _GATHER) if due else None
            if announcer and due_at and time.monotonic() >= due_at:
                try:
                    run_agent(caller, "codex", "queue", "--thread", thread, "--message", _notice(due))
                    announcer.acknowledge([report.id for _, report in due])
                    due_at, tries = None, 0
                except SubagentError:
                    due_at, tries = time.monotonic() + _RETRY, tries + 1
            is_active = any(each.activity or each.state in ("starting", "busy") for each in watch.statuses.values())
            if not has_server and not (announcer and (due_at or is_active)):
                break
            if "server" in watch.wait(due_at and due_at - time.monotonic()):
                watch.feed.discard(server)
                has_server = False
    if announcer:
        remove(_mark(folder))


def _mark(folder: SessionFolder) -> str:
    return f"{folder.path}/codex-thread"


def _notice(due: Sequence[tuple[Status, Announcement]]) -> str:
    def words(event: object) -> str:
        if isinstance(event, ev.TurnEnded):
            return "has answered" if event.outcome == "completed" else f"ended its turn as {event.outcome}"
        return _WORDS[type(event)]

    news = "; ".join(dict.fromkeys(f"{status.handle} {words(report.event)}" for status, report in due))
    return f"[Automatic notice from subagent] {news}. Unless you have already, use its `wait` tool to read more."
