"""The lines that pass between a worker and the bridge in its Pi. No other Python knows their shape."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

from ..core.decisions import CutBy
from ..core.entries import Call
from ..core.errors import RunError
from ..core.failures import Response
from ..core.models import Usable
from ..core.settings import Settings
from .handshake import check_ready, check_version
from .tools import path_among

_CUT_BY: dict[object, CutBy] = {"person": "person", "compaction": "compaction"}
_UNTRUSTED = "Pi has no trust decision for this folder, so the child runs without its Pi settings and extensions"


class Settling(NamedTuple):
    """Pi has stopped, and has none of our messages but those that it is `holding` to start on next."""

    cut_by: CutBy | None
    holding: Sequence[str | None]
    trouble: str | None
    """The error of a compaction that failed."""
    overflowed: bool
    """Pi recovers from a full context once, and no message of ours lets that same process try again."""


class Listener(Protocol):
    """What a worker hears from its child. Where there is a result, the child waits for it."""

    def loading(self) -> bool:
        """It is starting, or reloading. False leaves it waiting, to be ended."""

    def lost_settings(self, error: str, *, locked: bool) -> None:
        """It has started without them, and nothing more is heard from it."""

    def accepts_model(self, model: str | None, usable: Sequence[Usable], default_provider: str | None) -> bool:
        """If not, nothing more is heard from it."""

    def has_no_key(self, trouble: str) -> None: ...

    def ready(self, model: str | None, thinking: str | None, notice: str | None) -> None: ...

    def typed(self, id: str, text: str, images: Sequence[dict[str, str]], *, follow_up: bool, pi_has_it: bool) -> None:
        """A person wrote while it worked. If `pi_has_it`, it counts as delivered."""

    def taken_back(self, ids: Sequence[str]) -> None: ...

    def switched(self, model: str | None, thinking: str | None) -> None: ...

    def working(self) -> None: ...

    def wants_request(self) -> bool: ...

    @property
    def has_last_word(self) -> bool:
        """Whether its model may call no tool."""

    def stepped(self) -> None:
        """The calls of a reply have ended, and their results are in its conversation."""

    def wants_compaction(self) -> bool: ...

    def wants_warming(self) -> bool:
        """A request that only keeps the provider's cache warm."""

    def responded(self, response: Response) -> None:
        """What is known so far of a request that is failing."""

    def would_retry(self) -> None:
        """The request has failed in a way that Pi holds to be worth another try."""

    def asks(self, question: str) -> str | None:
        """Returns the reason for a refusal."""

    def wants_tool(self, call: Call, path: str | None, decide: Callable[[str | None], None]) -> None:
        """It waits until `decide` is given None, or the reason for a refusal. `path` is the one that it would open."""

    def shell_changes(self) -> dict[str, str | None]:
        """How the environment of its shell is now to differ from its own."""

    def wants_sandbox(self, node: str, pi: str) -> tuple[Sequence[str], Mapping[str, str]]:
        """Given Node's program and Pi's package, the command that carries out its tools, and its environment."""

    def needs_new_sandbox(self) -> bool:
        """A call is about to go into the one that it has."""

    def came_back(self, output: str) -> str:
        """A call has ended in the sandbox. Returns what to add to its output."""

    def withdrew_tools(self) -> None: ...

    def screen_listing(self, tool: str, path: str | None, text: str) -> str:
        """Returns the listing as the model may see it."""

    def closes_goal(self, done: bool, note: str) -> bool: ...

    def wrote(self, text: str) -> None: ...

    def is_alive(self) -> None: ...

    def printed(self, output: str) -> None:
        """The end of what the tools that are now running have printed."""

    def stored(self, *, is_reply: bool, error: str | None) -> None:
        """There is a new entry in its conversation."""

    def dialog(self, title: str | None) -> None: ...

    def refused(self, message: str, reason: str, *, working: bool) -> None: ...

    def stuck(self) -> None:
        """It was given a message, and does not start on it."""

    def settled(self, how: Settling) -> None: ...


def is_greeting(line: dict[str, Any]) -> bool:
    return line.get("type") == "hello" and isinstance(line.get("version"), str)


class Bridge:
    def __init__(
        self, send: Callable[[dict[str, Any]], None], settings: Settings, setup: dict[str, Any], listener: Listener
    ) -> None:
        self.sees_images = self.is_priced = True
        self._setup, self._is_deaf = setup, False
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
            case _ if self._is_deaf:
                return
            case {"type": "settings", "error": str(error), "locked": bool(locked)}:
                self._is_deaf = True
                listener.lost_settings(error, locked=locked)
            case {"type": "hello", "version": str(version)}:
                check_version(version)
                if not listener.loading():
                    return
                answer = self._setup | {"shell": listener.shell_changes()}
            case {"type": "untrusted"}:
                self._notice = _UNTRUSTED
            case {"type": "ready", "model": model, "thinking": thinking, "usable": list(usable)}:
                if not listener.accepts_model(model, [Usable(*each) for each in usable], line.get("default_provider")):
                    self._is_deaf = True
                    return
                if keyless := line.get("keyless"):
                    listener.has_no_key(keyless)
                self.sees_images, self.is_priced = line["sees_images"], line["priced"]
                notices = [self._notice, check_ready(self._settings, line)]
                listener.ready(model, thinking, "; ".join(filter(None, notices)))
            case {"type": "typed", "id": str(id), "text": str(text), "images": list(images)}:
                listener.typed(id, text, images, follow_up=line["follow_up"], pi_has_it=line["pi_has_it"])
            case {"type": "taken_back", "ids": list(ids)}:
                listener.taken_back(ids)
            case {"type": "model", "model": model, "thinking": thinking, "sees_images": bool(sees_images)}:
                self.sees_images = sees_images
                listener.switched(model, thinking)
            case {"type": "working"}:
                listener.working()
            case {"type": "request"}:
                answer = {"allow": listener.wants_request(), "no_tools": listener.has_last_word}
            case {"type": "stepped"}:
                listener.stepped()
            case {"type": "retryable"}:
                listener.would_retry()
            case {"type": "compacting"}:
                answer = {"allow": listener.wants_compaction()}
            case {"type": "warming"}:
                answer = {"allow": listener.wants_warming()}
            case {"type": "response", "headers": dict(headers), "resets_at": int() | float() | None as resets_at}:
                listener.responded(Response(line.get("status"), headers, resets_at))
            case {"type": "asks", "text": str(text)}:
                answer = {"refusal": listener.asks(text)}
            case {"type": "tool", "tool": str(tool), "input": dict(arguments), "question": question}:
                listener.wants_tool(Call(tool, arguments), path_among(line["paths"]), partial(self._decide, question))
                return
            case {"type": "sandbox", "node": str(node), "pi": str(pi)}:
                answer = dict(zip(("arguments", "env"), listener.wants_sandbox(node, pi), strict=True))
            case {"type": "confining"}:
                answer = {"anew": listener.needs_new_sandbox()}
            case {"type": "sandbox_failed", "error": str(error)}:
                raise RunError(f"its sandbox could not start: {error}")
            case {"type": "confined", "text": str(text)}:
                answer = {"note": listener.came_back(text)}
            case {"type": "withdrawn"}:
                listener.withdrew_tools()
            case {"type": "result", "tool": str(tool), "paths": list(paths), "text": str(text)}:
                answer = {"text": listener.screen_listing(tool, path_among(paths), text)}
            case {"type": "goal", "done": bool(done), "note": str(note)}:
                answer = {"recorded": listener.closes_goal(done, note)}
            case {"type": "text", "text": str(text)}:
                listener.wrote(text)
            case {"type": "pulse", "output": str(output)}:
                listener.printed(output)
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
                cut_by = _CUT_BY.get(line.get("by"), "extension") if line.get("aborted") else None
                listener.settled(Settling(cut_by, holding, line.get("trouble"), bool(line.get("overflowed"))))
        if "question" in line:
            self._send({"type": "answer", "question": line["question"], **answer})

    def _decide(self, question: int, refusal: str | None) -> None:
        answer = {"allow": refusal is None, "reason": refusal, "shell": self._listener.shell_changes()}
        self._send({"type": "answer", "question": question, **answer})
