"""`subagent mcp`, and the hidden `subagent hook` that other agents run."""

import gc
import json
import sys
from importlib.util import find_spec
from typing import Literal

from ..agents.claude import WAKE
from ..agents.codex import NEEDS_SDK
from ..api.session import Session
from ..core.errors import InputError
from ..parent import claude, codex
from ..system.caller import PROCESS
from . import output
from .parameters import SessionName, switch


def mcp_command(
    sandbox: bool = switch("--sandbox", "Sandbox every child and every check, whatever the model asks."),
    session: SessionName = None,
) -> None:
    """Serve these commands as tools to an MCP client.

    The client starts this, and talks to it on standard input and output.

    \b
    Example:
      subagent mcp --sandbox
    """
    if not find_spec("mcp"):
        raise InputError(NEEDS_SDK)
    gc.disable()  # Importing makes many objects and no garbage.
    from ..parent.mcp.server import serve

    gc.freeze()
    gc.enable()
    serve(session and Session(session).name, sandbox=sandbox)


def hook_command(
    kind: Literal["claude-now", "claude-later", "codex"], thread: str = "", session: SessionName = None
) -> int:
    """What `subagent setup claude` and `subagent mcp` have run for them. It is not for people."""
    if kind == "codex":
        owner = Session(session)
        codex.notify(PROCESS, owner._folder, owner.name, thread, sys.stdin.fileno())
        return 0
    try:
        event = json.load(sys.stdin.buffer)
        name, conversation = event["hook_event_name"], event["session_id"]
    except (ValueError, LookupError, TypeError):
        raise InputError("standard input is not an event of Claude Code's") from None
    hook = claude.Hook(PROCESS, Session(PROCESS.env.get("SUBAGENT_SESSION") or conversation)._folder, event)
    if kind == "claude-later":
        return WAKE if hook.later(lambda text: print(text, file=sys.stderr, flush=True)) else 0
    hook.now(lambda text: output.emit({"hookSpecificOutput": {"hookEventName": name, "additionalContext": text}}))
    return 0
