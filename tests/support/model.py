"""The only thing that the tests script: a model on loopback that speaks the formats of `wire_formats`."""

import base64
import json
import socket
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.wire_formats import BY_PATH

DEADLINE = 60
ANTHROPIC, RESPONSES, CODEX = "anthropic-messages", "openai-responses", "openai-codex-responses"


@dataclass
class Reply:
    """One scripted reply. A held one streams its text, and ends only when the test releases it."""

    text: str = ""
    calls: list = field(default_factory=list)
    finish: str = "stop"
    status: int = 200
    headers: dict = field(default_factory=dict)
    broken: bool = False
    held: bool = False
    before: list = field(default_factory=list)
    """Text blocks that come before `text`, each with its phase."""
    phase: str | None = None
    reached: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)

    @property
    def blocks(self):
        return [*self.before, *([(self.text, self.phase)] if self.text else [])]

    def wait(self):
        assert self.reached.wait(DEADLINE), f"the model was never asked for {self.text or self.calls!r}"
        return self

    def release(self):
        self.released.set()


def say(text, **options):
    return Reply(text, **options)


def hold(text="held", **options):
    return Reply(text, held=True, **options)


def call(tool, text="", /, **arguments):
    return Reply(text, calls=[(tool, arguments)], finish="tool_calls")


def calls(*replies):
    """One reply that makes the calls of all these."""
    return Reply(calls=[each for reply in replies for each in reply.calls], finish="tool_calls")


def bash(command):
    return call("bash", command=command)


def fail(status=400, text="scripted failure"):
    return Reply(text, status=status)


def limited(seconds):
    return Reply("usage limit reached", status=429, headers={"Retry-After": str(seconds)})


@dataclass
class Request:
    body: dict
    key: str
    connection: socket.socket
    wire: object
    at: float = field(default_factory=time.monotonic)
    ended_at: float | None = None

    def is_open(self):
        """Whether it is unanswered, and its Pi is still listening."""
        try:
            return not self.ended_at and bool(self.connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT))
        except OSError as error:
            return isinstance(error, BlockingIOError)

    def texts(self, *roles):
        return [text for role, text in self.wire.messages(self.body) if role in roles]

    @property
    def model(self):
        return self.body["model"]

    @property
    def prompts(self):
        return self.texts("user")

    @property
    def system(self):
        return "\n".join(self.texts("system", "developer"))

    @property
    def results(self):
        return self.texts("tool")

    @property
    def tools(self):
        return sorted(self.wire.tools(self.body))


class Model:
    """Unless a script applies, it answers `re: ` and the last prompt. Each reply costs $0.01 and 110 tokens."""

    def __init__(self):
        self.requests = []
        self.default = lambda request: say(f"re: {request.prompts[-1][:200]}")
        self.checks_format = True
        self._scripts, self._replies = [], []
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def script(self, key, *replies):
        """Give these replies, in order, to conversations in which a prompt holds `key`."""
        with self._lock:
            self._scripts.append((key, list(replies)))
            self._replies += replies
        return replies[0]

    def hold(self, key, text="held", **options):
        return self.script(key, hold(text, **options))

    def asked(self, key):
        return [request for request in self.requests if any(key in prompt for prompt in request.prompts)]

    def most_at_once(self):
        """The largest number of requests that were open together."""
        now, requests = time.monotonic(), list(self.requests)
        return max(sum(other.at <= each.at < (other.ended_at or now) for other in requests) for each in requests)

    def reply_to(self, request):
        with self._lock:
            self.requests.append(request)
            if self.checks_format and (refusal := request.wire.refusal(request.body)):
                return fail(400, refusal)
            for prompt in reversed(request.prompts):
                for key, replies in self._scripts:
                    if replies and key in prompt:
                        return replies.pop(0)
        return self.default(request)

    def provider(self, key="scripted-key", api="openai-completions", models=("one", "two")):
        if api == CODEX:  # Its key is a token that names an account.
            claims = json.dumps({"https://api.openai.com/auth": {"chatgpt_account_id": "scripted"}})
            key = f"x.{base64.b64encode(claims.encode()).decode()}.x"
        cost = {"input": 50, "output": 500, "cacheRead": 0, "cacheWrite": 0}
        facts = {"reasoning": True, "input": ["text", "image"], "cost": cost, "contextWindow": 20_000_000}
        return {
            "baseUrl": f"http://127.0.0.1:{self._server.server_port}/v1",
            "api": api,
            "apiKey": key,
            "models": [{"id": name, **facts} for name in models],
        }

    def close(self):
        for reply in self._replies:
            reply.release()
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        # A Pi that was killed leaves in the middle of a request or a reply.
        with suppress(ConnectionError, json.JSONDecodeError):
            data = self.rfile.read(int(self.headers["Content-Length"]))
            if self.headers["Content-Encoding"] == "zstd":
                import zstandard  # The demo runs without it.

                data = zstandard.decompress(data)
            body = json.loads(data)
            key = self.headers["X-Api-Key"] or self.headers.get("Authorization", "").removeprefix("Bearer ")
            request = Request(body, key, self.connection, BY_PATH[self.path.partition("?")[0].rpartition("/")[2]])
            try:
                self._answer(request, self.server.model.reply_to(request))
            finally:
                request.ended_at = request.ended_at or time.monotonic()

    def _answer(self, request, reply):
        self.send_response(reply.status)
        self.send_header("Content-Type", "text/event-stream" if reply.status == 200 else "application/json")
        for header in reply.headers.items():
            self.send_header(*header)
        self.end_headers()
        if reply.status == 200:
            self.wfile.write(request.wire.opening(reply))
        reply.reached.set()
        if reply.held:
            reply.released.wait(10 * DEADLINE)
        if reply.status != 200:
            ending = json.dumps({"error": {"message": reply.text}}).encode()
        else:
            ending = request.wire.breaking() if reply.broken else request.wire.ending(reply)
        request.ended_at = time.monotonic()
        self.wfile.write(ending)
