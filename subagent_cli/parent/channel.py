"""`subagent watch --parent`: one JSON object a line, each way, for as long as the parent Pi lives."""

import math
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from ..core.attention import Urgency
from ..core.calls import one_line
from ..core.decisions import was_killed
from ..core.errors import InputError, SubagentError
from ..pi.call_view import call_view
from ..results.records import Removal
from ..results.shown import doing, shown_state, urgency_of
from ..results.types import Status
from ..runtime.restart import restart
from ..store import parents
from ..store.bell import ring
from ..store.journal import Journal
from ..store.paths import RunFolder, SessionFolder
from ..store.seen import is_seen
from ..store.sockets import Lines
from ..system.caller import PROCESS
from ..verbs.approve import approve, deny
from ..verbs.resume import revive
from ..verbs.watch import Watch
from .leaving import dismiss_children
from .pi_announcer import PiAnnouncer

Say = Callable[[dict[str, Any]], None]
_TO_SEE = " · Press Alt+A to see it."


def serve(session: str, source: int, say: Say) -> None:
    """The end of the input, however it comes, is the parent leaving."""
    folder = PROCESS.home.session(session)
    if PROCESS.own_run(folder.home):
        raise InputError("a subagent cannot stand in for the parent of a session")
    presence = parents.arrive(folder)
    channel = None

    def on_damaged(error: SubagentError) -> None:
        say({"event": "notice", "text": f"Subagent {error}"})

    with Watch(folder.home, folder.runs, lambda run: run.session == folder, on_damaged) as watch:
        with suppress(BrokenPipeError):
            watch.feed.add("input", source)
            lines = Lines()
            while True:
                if "input" in watch.wait():
                    if not (data := os.read(source, 1 << 16)):
                        break
                    for message in lines.feed(data):
                        channel = channel or _Channel(folder, watch, message, say)
                        channel.hear(message)
                if channel:
                    channel.look()
        if channel:
            channel.close()
        os.close(presence)
        say({"event": "left", "interrupted": dismiss_children(folder)})


class _Channel:
    def __init__(self, folder: SessionFolder, watch: Watch, hello: dict[str, Any], say: Say) -> None:
        self._folder, self._watch, self._say = folder, watch, say
        self._announcer = PiAnnouncer(folder, watch.statuses, hello)
        self._pool = ThreadPoolExecutor(1)  # Runs join the line for slots in the order in which they come back.
        self._reviving: dict[str, Future[None]] = {}
        self._announcer.reviving = self._reviving
        self._hushed: set[str] = set()
        self._alerts: dict[str, str | None] = {}
        self._unseen: set[str] = set()
        self._has_news = False
        watch.changes()
        returning = [each for each in watch.statuses.values() if hello.get("returning") and each.state != "stopped"]
        for status in sorted(returning, key=lambda each: Journal(folder.run(each.handle)).state.work_since or math.inf):
            self._revive(folder.run(status.handle), status)
        for status in sorted(watch.statuses.values(), key=lambda status: status.created_at):
            self._alerts[status.handle] = None if status.state == "blocked" else _alert(status)
            self._show(status)
        say({"event": "ready"})

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._announcer.resign()

    def hear(self, message: dict[str, Any]) -> None:
        self._announcer.acknowledge(message.get("seen", ()))
        self.look()
        answer: dict[str, Any] = {}
        try:
            match message["type"]:
                case "take":
                    answer = self._announcer.message(self._hushed)
                    self._hushed -= {report[:6] for report in answer.get("ids", ())}
                case "decide" if message["allow"]:
                    run = self._folder.run(message["handle"])
                    approve(PROCESS, run, message["request"], by="parent", remember=message["remember"])
                case "decide":
                    run = self._folder.run(message["handle"])
                    deny(PROCESS, run, message["request"], by="parent", reason=message.get("reason"))
        except SubagentError as error:
            answer = {"error": str(error)}
        if "question" in message:
            self._say({"event": "answer", "question": message["question"], **answer})

    def look(self) -> None:
        statuses = self._watch.statuses
        changes = self._watch.changes()
        touched = {change.handle for change in changes}
        for change in changes:
            if isinstance(change, Status):
                if change.state == "interrupted" and change.handle not in self._reviving:
                    self._restart(self._folder.run(change.handle))
                self._show(change)
            elif isinstance(change, Removal):
                self._say({"event": "removed", "handle": change.handle})
        for handle in self._unseen & statuses.keys():
            if is_seen(self._folder.run(handle)):
                self._show(statuses[handle])
        for handle in [handle for handle, revival in self._reviving.items() if revival.done()]:
            touched.add(handle)
            if error := self._reviving.pop(handle).exception():
                self._say({"event": "notice", "text": f"Subagent {handle} could not be resumed: {error}{_TO_SEE}"})
        if self._announcer.take_office():
            touched |= statuses.keys()
            for status in statuses.values():
                self._count(status)
        self._announcer.refresh(touched - self._reviving.keys())
        if self._has_news != bool(self._announcer.due()):
            self._has_news = not self._has_news
            self._say({"event": "news", "waiting": self._has_news})

    def _show(self, status: Status) -> None:
        rank = urgency_of(status)
        self._unseen.discard(status.handle)
        if rank == Urgency.FAILED and is_seen(self._folder.run(status.handle)):
            rank = Urgency.RESTING
        elif rank == Urgency.FAILED:
            self._unseen.add(status.handle)
        view = {"label": _label(status), "rank": rank, "in_box": rank != Urgency.RESTING or status.state == "idle"}
        view |= {"shown_state": shown_state(status), "doing": doing(status)}
        if request := status.request:
            view["call"] = call_view(request.tool, request.input)._asdict()
        self._say({"event": "run", **vars(status), **view})
        self._count(status)
        alert = _alert(status)
        expected = status.state == "interrupted" and status.handle in self._reviving
        if alert and alert != self._alerts.get(status.handle) and not expected:
            self._say({"event": "notice", "text": alert})
        self._alerts[status.handle] = alert

    def _count(self, status: Status) -> None:
        for spending in self._announcer.uncounted(status):
            self._say({"event": "usage", **spending})

    def _restart(self, run: RunFolder) -> None:
        with suppress(SubagentError):
            if was_killed(Journal(run).refresh(), has_worker=False):
                self._reviving[run.handle] = self._pool.submit(restart, PROCESS, run)
                self._reviving[run.handle].add_done_callback(lambda _: ring(run))

    def _revive(self, run: RunFolder, status: Status) -> None:
        if status.state == "failed":
            self._hushed.add(run.handle)
        self._reviving[run.handle] = self._pool.submit(revive, PROCESS, run)
        self._reviving[run.handle].add_done_callback(lambda _: ring(run))


def _label(status: Status) -> str:
    return status.name or one_line(status.task, 60)


def _alert(status: Status) -> str | None:
    if status.request:
        return None  # The extension shows a dialog for it.
    who = " ".join(filter(None, ["Subagent", status.name, status.handle]))
    if status.state == "blocked" and status.question:
        return f"{who} {status.activity} · Press Alt+A to answer."
    return {
        "blocked": f"{who} is blocked: {status.activity} · Press Alt+A to answer.",
        "failed": f"{who} failed: {one_line(status.error or '', 400)}{_TO_SEE}",
        "interrupted": f"{who} was interrupted. Press Alt+A to resume it.",
    }.get(status.state)
