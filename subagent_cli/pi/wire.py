"""The lines that pass between a worker and the bridge in its Pi. No other Python knows their shape."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

from ..core.entries import Call
from ..store.settings import Settings
from .handshake import bridge_setup, check_ready, check_version

_UNTRUSTED = "Pi has no trust decision for this folder, so the child runs without the project's Pi resources"


class Listener(Protocol):
    """What a worker hears from its child. Where there is a result, the child waits for it."""

    def loading(self) -> bool:
        """It is starting, or reloading. False leaves it waiting, to be ended."""

    def ready(self, model: str | None, thinking: str | None, notice: str | None) -> None: ...

    def switched(self, model: str | None, thinking: str | None) -> None: ...

    def working(self) -> None: ...

    def wants_request(self) -> bool: ...

    def wants_compaction(self) -> bool: ...

    def wants_tool(self, call: Call, decide: Callable[[str | None], None]) -> None:
        """It waits until `decide` is given None, or the reason for a refusal."""

    def withdrew_tools(self) -> None: ...

    def listed(self, call: Call, text: str) -> str:
        """Returns the listing as the model may see it."""

    def closes_goal(self, done: bool, note: str) -> bool: ...

    def wrote(self, text: str) -> None: ...

    def is_alive(self) -> None: ...

    def stored(self, *, is_reply: bool, error: str | None) -> None:
        """There is a new entry in its conversation."""

    def dialog(self, title: str | None) -> None: ...

    def refused(self, message: str, reason: str, *, working: bool) -> None: ...

    def stuck(self) -> None:
        """It was given a message, and does not start on it."""

    def settled(self, *, aborted: bool, holding: Sequence[str | None]) -> None:
        """It has stopped, and has none of our messages but those that it is `holding` to start on next."""


def is_greeting(line: dict[str, Any]) -> bool:
    return line.get("type") == "hello" and isinstance(line.get("version"), str)


class Bridge:
    def __init__(self, send: Callable[[dict[str, Any]], None], settings: Settings, listener: Listener) -> None:
        self._send, self._settings, self._listener = send, settings, listener
        self._notice: str | None = None

    def deliver(self, id: str | None, text: str, images: Sequence[dict[str, str]] = ()) -> None:
        self._send({"type": "deliver", "id": id, "text": text, "images": images})

    def abort(self) -> None:
        self._send({"type": "abort"})

    def show_footer(self, text: str) -> None:
        self._send({"type": "footer", "text": text})

    def set_goal(self, text: str | None) -> None:
        self._send({"type": "goal", "text": text})

    def hear(self, line: dict[str, Any]) -> None:
        """Pass a line on, and answer it if Pi is waiting. A `RunError` fails the run; a malformed line does nothing."""
        listener, answer = self._listener, dict[str, Any]()
        match line:
            case {"type": "hello", "version": str(version)}:
                check_version(version)
                if not listener.loading():
                    return
                answer = bridge_setup(self._settings)
            case {"type": "untrusted"}:
                self._notice = _UNTRUSTED
            case {"type": "ready", "model": model, "thinking": thinking, "tools": list(), "priced": bool()}:
                self._notice = check_ready(self._settings, line) or self._notice
                listener.ready(model, thinking, self._notice)
            case {"type": "model", "model": model, "thinking": thinking}:
                listener.switched(model, thinking)
            case {"type": "working"}:
                listener.working()
            case {"type": "request"}:
                answer = {"allow": listener.wants_request()}
            case {"type": "compacting"}:
                answer = {"allow": listener.wants_compaction()}
            case {"type": "tool", "tool": str(tool), "input": dict(arguments), "question": question}:
                listener.wants_tool(Call(tool, arguments), partial(self._decide, question))
                return
            case {"type": "withdrawn"}:
                listener.withdrew_tools()
            case {"type": "result", "tool": str(tool), "input": dict(arguments), "text": str(text)}:
                answer = {"text": listener.listed(Call(tool, arguments), text)}
            case {"type": "goal", "done": bool(done), "note": str(note)}:
                answer = {"recorded": listener.closes_goal(done, note)}
            case {"type": "text", "text": str(text)}:
                listener.wrote(text)
            case {"type": "pulse"}:
                listener.is_alive()
            case {"type": "entry"}:
                listener.stored(is_reply=line.get("role") == "assistant", error=line.get("error"))
            case {"type": "dialog", "title": str() | None as title}:
                listener.dialog(title)
            case {"type": "refused", "id": str(id), "reason": str(reason), "working": bool(working)}:
                listener.refused(id, reason, working=working)
            case {"type": "stuck"}:
                listener.stuck()
            case {"type": "settled"}:
                holding = [line["holding"].get("id")] if isinstance(line.get("holding"), dict) else []
                listener.settled(aborted=bool(line.get("aborted")), holding=holding)
        if "question" in line:
            self._send({"type": "answer", "question": line["question"], **answer})

    def _decide(self, question: int, refusal: str | None) -> None:
        self._send({"type": "answer", "question": question, "allow": refusal is None, "reason": refusal})
