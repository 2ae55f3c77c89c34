"""Messages again, but a parent Pi is to hear each answer, and one sender goes through an MCP server.

The parent, its watcher and the server are killed too, and started again.

The parent's transcript must then hold one report of each turn, with its answer.
"""

import json
import os
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event
from typing import Any

from support.model import Reply, Request, say
from support.world import World, json_lines, until

from .checks import Sent
from .kills import KIND, PATIENCE, Rules
from .messages import Round

_GREETING = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "chaos", "version": "1"}}


class ParentRound(Round):
    verbs = {"spawn": 2, "steer": 4, "follow-up": 4, "resume": 4}

    def __init__(self, world: World, seed: str, rules: Rules) -> None:
        super().__init__(world, seed, rules)
        self._file, self._is_over = world.root / "parent.jsonl", Event()
        self._parent: subprocess.Popen[bytes] | None = None
        self._server: subprocess.Popen[str] | None = None

    def play(self) -> list[str]:
        self.world.run("setup")
        self._file.touch()
        with ThreadPoolExecutor() as pool:
            keeper = pool.submit(self._keep_parent)
            try:
                self.world.env["SUBAGENT_SESSION"] = until(lambda: json_lines(self._file), "the parent")[0]["id"]
                return super().play()
            finally:
                self._end_parent()
                keeper.result()

    def _keep_parent(self) -> None:
        command = ["pi", "--session", str(self._file), "--model", "scripted/two"]
        env = self.world.env | {KIND: "parent pi"}
        del env["SUBAGENT_SESSION"]
        while not self._is_over.is_set():
            screen, terminal = os.openpty()
            streams: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
            self._parent = subprocess.Popen(command, cwd=self.world.project, env=env, **streams)
            os.close(terminal)
            with suppress(OSError):
                while not self._is_over.is_set() and os.read(screen, 1 << 16):
                    pass
            self._parent.kill()
            self._parent.wait()
            os.close(screen)

    def _end_parent(self) -> None:
        self._is_over.set()
        if self._parent:
            self._parent.kill()

    def _reply(self, request: Request) -> Reply:
        return say("Noted") if request.model == "two" else super()._reply(request)

    def _act(self, verb: str, handle: str, sender: int, text: str) -> None:
        if sender or verb == "resume":
            return super()._act(verb, handle, sender, text)
        message = {"run": handle, "message": text, "follow_up": verb == "follow-up"}
        if result := self._use("spawn", {"prompt": text}) if verb == "spawn" else self._use("send", message):
            self.seen.sent.append(Sent(result["handle"], sender, verb, text))
            self._handles += [result["handle"]] * (verb == "spawn")
        return None

    def _use(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any] | None:
        """None unless it has succeeded."""
        with suppress(BrokenPipeError, json.JSONDecodeError):
            if not self._server:
                self._server = self.world.start("mcp", env={KIND: "mcp server"}, stdin=subprocess.PIPE, bufsize=1)
                self._exchange({"id": 0, "method": "initialize", "params": _GREETING})
                self._exchange({"method": "notifications/initialized"})
            call = {"id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
            result = self._exchange(call)["result"]
            return None if result.get("isError") else dict(result["structuredContent"])
        self._end_server()
        return None

    def _exchange(self, message: dict[str, Any]) -> Any:
        assert self._server and self._server.stdin and self._server.stdout
        os.write(self._server.stdin.fileno(), json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        return json.loads(self._server.stdout.readline()) if "id" in message else None

    def _end_server(self) -> None:
        if self._server:
            self.world.finish(self._server, None)
        self._server = None

    def _recover(self) -> list[str]:
        """The parent gives up a watcher that keeps dying, and asks for a reload. So it starts once more."""
        self._end_server()
        assert self._parent
        self._parent.kill()

        def is_at_rest() -> bool:
            runs = self._runs()
            for run in (each for each in runs if each["state"] in ("interrupted", "failed")):
                self._command("resume", run["handle"])
            return all(run["state"] == "idle" for run in runs)

        until(is_at_rest, self._runs, PATIENCE)
        handles = [run["handle"] for run in self._runs()]
        with suppress(AssertionError):
            until(lambda: not [*self._misheard(handles)])
        self.seen.violations += self._misheard(handles)
        self._end_parent()
        return handles

    def _misheard(self, handles: list[str]) -> Iterator[str]:
        reports = (entry for entry in json_lines(self._file) if entry.get("customType") == "subagent-report")
        heard = "\n".join(entry["content"] for entry in reports)
        for handle in handles:
            for turn in self.world.events(handle, "turn_ended"):
                how = "completed" if turn["outcome"] == "completed" else "DID NOT COMPLETE"
                count = sum(heard.count(f"{handle} {how} turn {turn['turn']}{end}") for end in ". ")
                if count != 1 or turn["text"] not in heard:
                    yield f"the parent has heard of turn {turn['turn']} of {handle} {count} times"
