"""The worker's side of the talk with the bridge: delivering messages, hearing from Pi, and closing turns."""

import io
import time
from collections.abc import Callable
from typing import Any

from ..core import events as ev
from ..core.calls import one_line
from ..core.errors import RunError
from ..core.limits import Limits, reached
from ..pi.handshake import bridge_setup, check_ready, check_version
from ..pi.recorder import Recorder
from ..prerequisites import task_text
from ..store.settings import Settings
from .activity import Activity
from .child import Child
from .gate import Gate
from .verifier import Verifier

CARRY_ON = (
    "You were interrupted and have been restarted. Your last tool call may or may not have run: "
    "check before you repeat it. Then finish the task."
)
UNTRUSTED = "Pi has no trust decision for this folder, so the child runs without the project's Pi resources"


class Conversation:
    def __init__(
        self,
        recorder: Recorder,
        settings: Settings,
        gate: Gate,
        verifier: Verifier,
        activity: Activity,
        broadcast: Callable[[dict[str, Any]], None],
    ) -> None:
        self._gate, self._verifier, self._activity = gate, verifier, activity
        self._recorder, self._journal, self._settings = recorder, recorder.journal, settings
        self._broadcast = broadcast
        self._streamed = io.StringIO()

    def reply_so_far(self) -> dict[str, Any] | None:
        """For a follower who comes in the middle of a reply."""
        return self._piece(0, text) if (text := self._streamed.getvalue()) else None

    def within_limits(self, *, requesting: bool) -> bool:
        """If a limit is reached, have the turn end. Only time can end it in the middle of a step."""
        limits = self._settings.limits if requesting else Limits(max_time=self._settings.max_time)
        with self._journal.locked() as state:
            reason = reached(limits, state.usage, self._activity.worked, state.turn.steps if state.turn else 0)
            if reason and state.unfinished and not state.ending:
                self._journal.append(ev.Aborting("over_limit", reason))
        return not reason and not state.ending

    def tell_goal(self, child: Child) -> None:
        goal = self._journal.state.goal
        if child.goal != (text := goal.text if goal and goal.status != "done" else None):
            child.goal = text
            child.tell("goal", text=text)

    def deliver(self, child: Child) -> None:
        """Give Pi what it should have and does not."""
        state = self._journal.state
        if state.turn and not child.working:
            reading = self._recorder.reading()
            if note := self._verifier.fix_due(reading) if reading.answered else CARRY_ON:
                child.working = True
                child.tell("deliver", id=None, text=note, images=[])
        for message in state.deliverable:
            # A follow-up would steer a turn that Pi has begun and the journal does not show yet.
            if message.id not in child.handed and not (message.kind == "follow_up" and child.working):
                accepted = self._journal.event_at(message.offset)
                assert isinstance(accepted, ev.Accepted)
                child.working = True
                child.handed.add(message.id)
                text = task_text(self._journal, accepted.text) if message == state.pending[0] else accepted.text
                child.tell("deliver", id=message.id, text=text, images=accepted.images)

    def abort(self, child: Child) -> None:
        if child.aborted_at is None:
            child.aborted_at = time.monotonic()
            child.tell("abort")
        self._gate.deny_all("the turn was aborted")

    def close_if_answered(self, child: Child | None) -> None:
        """Close the open turn if the transcript holds its final reply, no steer is to come, and it is verified."""
        if (child and child.working) or not self._journal.state.turn:
            self._verifier.cancel()
            return
        with self._journal.locked() as state:
            if not state.turn or state.deliverable or not (reading := self._recorder.reading()).answered:
                self._verifier.cancel()
            elif reading.outcome == "truncated" or not self._recorder.needs_verifying():
                assert reading.outcome is not None
                self._recorder.close_turn(reading.outcome, reading.text, reading.error, worked=self._activity.worked)
            elif child and child.ready and not state.ending:  # Launching Pi would kill a check as a leftover.
                self._verifier.advance(reading)

    def hear(self, child: Child, message: dict[str, Any]) -> None:
        """Handle a line from the bridge, and answer it if Pi is waiting. A `RunError` fails the run."""
        answer: dict[str, Any] = {}
        match message["type"]:
            case "hello":
                check_version(message["version"])
                child.ready, child.footer, child.goal = False, None, None
                # A reload skips an extension that fails to load, where a start stops at it.
                if child.has_started and self._settings.all_mandatory:
                    child.must_restart = True
                    return
                answer = bridge_setup(self._settings)
            case "untrusted":
                child.notice = UNTRUSTED
            case "ready":
                self._on_ready(child, message)
            case "model" if child.ready:
                self._journal.append(ev.Switched(message["model"], message["thinking"]))
            case "working":
                child.working = True
                self._verifier.cancel()
            case "goal":
                if is_open := bool((goal := self._journal.refresh().goal) and goal.text == child.goal):
                    self._journal.append(ev.GoalClosed("done" if message["done"] else "given_up", message["note"]))
                answer = {"recorded": is_open}
            case "request":
                self._recorder.catch_up()
                self._activity.note("thinking")
                self._streamed = io.StringIO()
                answer = {"allow": self.within_limits(requesting=True)}
            case "tool":
                self._recorder.catch_up()
                self._activity.note_tool(message["tool"], message["input"])
                self._gate.hear(child, message["question"], message["tool"], message["input"])
                return
            case "withdrawn":
                self._gate.deny_all("the turn was interrupted")
            case "result":
                from .guards import screened

                answer = {"text": screened(self._settings, message["tool"], message["input"], message["text"])}
            case "text":
                self._activity.note("writing")
                self._broadcast(self._piece(self._streamed.tell(), message["text"]))
                self._streamed.write(message["text"])
            case "pulse":
                self._activity.note()
            case "compacting":
                self._recorder.catch_up()
                self._activity.note("compacting")
                answer = {"allow": not reached(self._settings.limits, self._journal.state.usage)}
            case "entry":
                self._recorder.catch_up()
                if message.get("role") == "assistant":
                    self._streamed = io.StringIO()
                if message.get("error"):
                    self._activity.note(one_line(f"model error: {message['error']}"))
            case "dialog":
                self._journal.append(ev.Blocked(message["title"] and one_line(message["title"])))
            case "refused":
                if any(each.id == message["id"] for each in self._journal.state.pending):
                    self._journal.append(ev.Cancelled([message["id"]], message["reason"]))
                child.handed.discard(message["id"])
                child.working = message["working"] or bool(child.handed)
            case "stuck":
                child.was_stuck = True
                child.process.kill()
            case "settled":
                self._on_settled(child, message)
        if "question" in message:
            child.tell("answer", question=message["question"], **answer)

    def _piece(self, start: int, text: str) -> dict[str, Any]:
        return {"type": "text", "line": self._journal.state.line, "start": start, "text": text}

    def _on_ready(self, child: Child, message: dict[str, Any]) -> None:
        child.notice = check_ready(self._settings, message) or child.notice
        self._streamed = io.StringIO()
        self._recorder.transcript.forget()
        self._journal.append(ev.PiReady(message["model"], message["thinking"], child.notice))
        if child.has_started:
            # A reload forgets the messages that the bridge was holding.
            self._recorder.catch_up()
            child.handed.clear()
            child.working = False
        child.ready = child.has_started = True

    def _check_transcript(self, child: Child) -> None:
        """A Pi that cannot write its transcript would be given the same message for ever."""
        length = self._recorder.transcript.length()
        child.lengths = [*child.lengths[-2:], length]
        if child.lengths == [length] * 3:
            raise RunError(f"Pi cannot write to {child.run.transcript}; check the disk and that file's permissions")

    def _on_settled(self, child: Child, message: dict[str, Any]) -> None:
        self._recorder.catch_up()
        child.aborted_at = None
        if not message["aborted"]:
            self._check_transcript(child)
        # Pi may have put a message of ours behind a person's prompt, and then starts on it next.
        holding = message.get("holding")
        child.handed = {holding["id"]} if holding else set()
        child.working = holding is not None
        if holding:
            return
        worked = self._activity.worked
        with self._journal.locked() as state:
            if state.ending or state.stopped:
                self._recorder.conclude(worked)
            elif state.turn:
                reading = self._recorder.reading()
                if message["aborted"]:
                    reason = "it was interrupted in its pane"
                    self._recorder.close_turn("aborted", reading.text, reason, worked=worked, by_person=True)
                elif reading.answered:
                    self.close_if_answered(child)
                else:
                    error = reading.error or "Pi ended the turn without a final reply"
                    self._recorder.close_turn("error", reading.text, error, worked=worked)
