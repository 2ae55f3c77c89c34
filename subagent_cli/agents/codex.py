"""The MCP server's entry in the settings of Codex, made with Codex's own commands as far as they go."""

import json
import os
import re
import tomllib
from importlib.util import find_spec
from typing import Any

from ..core.errors import InputError, SubagentError
from ..store.files import read_file, read_text, replace_file, storing
from ..system.caller import Caller
from .programs import run_agent

NEEDS_SDK = "the MCP server needs the extra `mcp`; install subagent again with it, as in: pipx install --force '.[mcp]'"
# Codex gives a server next to no environment. These say where things are, and hold no secret.
_PASSED = (
    *("SUBAGENT_HOME", "SUBAGENT_PI", "XDG_STATE_HOME", "XDG_CONFIG_HOME"),
    *("PI_CODING_AGENT_DIR", "CODEX_HOME", "TMUX_TMPDIR"),
)


def config_path(caller: Caller) -> str:
    return f"{caller.locate(caller.env.get('CODEX_HOME') or '~/.codex')}/config.toml"


def entry(caller: Caller) -> dict[str, Any]:
    """Empty if there is none."""
    if not os.path.exists(path := config_path(caller)):
        return {}
    try:
        return dict(tomllib.loads(read_text(path)).get("mcp_servers", {}).get("subagent", {}))
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path} cannot be read: {error}") from None


def addition(caller: Caller, command: str, *, sandbox: bool) -> list[str] | None:
    """The arguments for `codex` that register the server, or None if it is registered just so."""
    if not find_spec("mcp"):
        raise InputError(NEEDS_SDK)
    old = _ours(caller)
    arguments = ["mcp", "--sandbox"] if sandbox else ["mcp"]
    arguments += [word for word in old.get("args", [])[1:] if word != "--sandbox"]
    given = {name: caller.env[name] for name in _PASSED if caller.env.get(name)}
    env = old.get("env", {}) | given | {name: caller.locate(given[name]) for name in given.keys() & {"CODEX_HOME"}}
    if (old.get("command"), old.get("args"), old.get("env", {})) == (command, arguments, env):
        return None
    # `codex mcp add` replaces the whole entry, and a value of the person's in `env` may be a key.
    ours = {"command", "args", "env", "required"} if old.get("required", True) else {"command", "args", "env"}
    if own := sorted({*old, *(f"env.{name}" for name in env if name not in _PASSED)} - ours):
        variables = ", ".join(f"{name} = {json.dumps(env[name])}" for name in _PASSED if name in env)
        in_env = f"\nand in its env: {variables}" if variables else ""
        raise InputError(
            f"[mcp_servers.subagent] in {config_path(caller)} has settings of yours that Codex would drop: "
            f"{', '.join(own)}\nKeep them, and set there:\ncommand = {json.dumps(command)}\n"
            f"args = {json.dumps(arguments)}{in_env}"
        )
    settings = [f"--env={name}={value}" for name, value in env.items()]
    return ["mcp", "add", "subagent", *settings, "--", command, *arguments]


def require(caller: Caller) -> None:
    """Codex's first turn waits only a second for a server that is not `required`, and no command of its sets that."""
    if "required" in entry(caller):
        return
    with storing(path := os.path.realpath(config_path(caller))):
        old = read_file(path)
        new = re.sub(rb"(?m)^\[mcp_servers\.subagent\][^\r\n]*(\r?\n)", rb"\g<0>required = true\1", old, count=1)
        wanted = tomllib.loads(old.decode("utf-8-sig"))
        wanted["mcp_servers"]["subagent"]["required"] = True
        if tomllib.loads(new.decode("utf-8-sig")) == wanted:  # The heading may be written in some other way.
            mode = os.stat(path).st_mode
            replace_file(path, new)
            os.chmod(path, mode)


def removal(caller: Caller) -> list[str] | None:
    return ["mcp", "remove", "subagent"] if _ours(caller) else None


def problem(caller: Caller) -> str | None:
    try:
        found = _ours(caller)
        run_agent(caller, "codex", "queue", "--help")
    except SubagentError as error:
        return str(error)
    if not caller.which(str(found.get("command"))):
        return f"Codex is to run {found.get('command')}, which is gone"
    if found.get("enabled") is False:
        return f"the server is switched off by `enabled` in {config_path(caller)}"
    if "required" not in found:
        return f"its entry in {config_path(caller)} lacks `required = true`, so a first turn may have no tools"
    return None if find_spec("mcp") else NEEDS_SDK


def _ours(caller: Caller) -> dict[str, Any]:
    found = entry(caller)
    if found and (found.get("args", [])[:1] != ["mcp"] or os.path.basename(found.get("command", "")) != "subagent"):
        raise InputError(f"{config_path(caller)} has another server named subagent; rename that one first")
    return found
