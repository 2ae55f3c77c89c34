"""The server on standard input and output. All that it does is stored, so it may die at any time."""

import asyncio
import itertools
import json
import re
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import jsonschema
import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError

from ...api.aio import AsyncSession
from ...core.errors import InputError, SubagentError
from ...system.caller import PROCESS, Caller
from ..codex import Notifiers
from .catalog import INSTRUCTIONS, TOOLS
from .results import ToolReply, client_named, shortened
from .tools import Landings, Tools

_SCHEMAS = {tool.name: tool.input_schema for tool in TOOLS}
_PULSE, _LEAST_GAP = 5.0, 0.2
_Context = ServerRequestContext[Any]


class _Service:
    def __init__(self, session: str | None, sandbox: bool) -> None:
        self._caller = Caller.of(PROCESS.folder(), {**PROCESS.env, "AI_AGENT": PROCESS.env.get("AI_AGENT") or "mcp"})
        self._given, self._sandbox = session or PROCESS.env.get("SUBAGENT_SESSION"), sandbox
        self._landings: Landings = {}
        self._notifiers = Notifiers(self._caller)
        if self._caller.which("codex") and not self._caller.is_child:
            self._notifiers.restore(self._caller.home)

    async def list_tools(self, _: _Context, __: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=list(TOOLS))

    async def call_tool(self, context: _Context, call: types.CallToolRequestParams) -> types.CallToolResult:
        if call.name not in _SCHEMAS:
            raise MCPError(
                types.INVALID_PARAMS, f"there is no tool named {call.name}; use one of {', '.join(_SCHEMAS)}"
            )
        name = given.client_info.name if (given := context.session.client_params) else "client"
        client, lines = client_named(name), asyncio.Queue[str]()
        reporter = asyncio.create_task(_report_progress(context, lines))
        try:
            arguments = _checked(call)
            session = self._session(name, dict(context.meta or {}).get("threadId"))
            tool: Callable[..., Any] = getattr(Tools(session, client, lines.put_nowait, self._landings), call.name)
            result: ToolReply = await tool(**arguments)
        except (SubagentError, OSError) as error:
            result = ToolReply(client, {"error": (cause := shortened(str(error)))})
            result.is_error = True
            # A mistake in the request is told in our own words. Any other cause may hold a child's.
            if isinstance(error, InputError):
                result.say(cause)
            else:
                result.say(f"{call.name} failed.").fail(cause)
        finally:
            reporter.cancel()
        return result.finished()

    def _session(self, client: str, thread: object) -> AsyncSession:
        caller = self._caller
        thread = thread if isinstance(thread, str) and re.fullmatch(r"\w[\w-]*", thread) else None
        conversation = thread or caller.env.get("PI_SESSION_ID") or caller.env.get("CLAUDE_CODE_SESSION_ID")
        name = self._given or (None if caller.is_child else conversation or f"{client}:{caller.folder()}")
        session = AsyncSession(name, cwd=caller.folder(), env=caller.env)
        blocking = session._blocking
        blocking._caller = blocking._caller._replace(only_sandboxed=self._sandbox, collects_itself=True)
        if thread and client.startswith("codex"):
            self._notifiers.keep(session.name, thread)
        return session


def _checked(call: types.CallToolRequestParams) -> dict[str, Any]:
    """Some models fill in every option, with an empty value for those that they do not want."""
    required = _SCHEMAS[call.name].get("required", ())
    given = (call.arguments or {}).items()
    arguments = {name: value for name, value in given if name in required or not _is_empty(name, value)}
    try:
        jsonschema.validate(arguments, _SCHEMAS[call.name])
    except jsonschema.ValidationError as error:
        raise InputError(f"{error.json_path.removeprefix('$').lstrip('.') or 'arguments'}: {error.message}") from None
    for name in ("cwd", "files", "paths"):
        if "\\u0000" in json.dumps(arguments.get(name)):
            raise InputError(f"{name}: a path cannot hold a NUL character")
    return arguments


def _is_empty(name: str, value: object) -> bool:
    return (not value and name not in ("timeout", "tail")) or value in (None, "", [""])


async def _report_progress(context: _Context, lines: asyncio.Queue[str]) -> None:
    """A client may take silence for a hang, so the last line is repeated."""
    line = "working"
    for count in itertools.count(1):
        with suppress(TimeoutError):
            async with asyncio.timeout(_PULSE):
                line = await lines.get()
        while not lines.empty():
            line = lines.get_nowait()
        await context.session.report_progress(count, None, line.encode(errors="replace").decode())
        await asyncio.sleep(_LEAST_GAP)


def serve(session: str | None, *, sandbox: bool) -> None:
    service = _Service(session, sandbox)
    server = Server[Any](
        "subagent",
        version=version("subagent-cli"),
        instructions=INSTRUCTIONS,
        on_list_tools=service.list_tools,
        on_call_tool=service.call_tool,
    )

    async def run() -> None:
        async with stdio_server() as (requests, replies):
            await server.run(requests, replies, server.create_initialization_options())

    asyncio.run(run())
