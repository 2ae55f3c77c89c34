"""What a grant covers."""

import json
from collections.abc import Mapping
from typing import Any

BUILT_IN_TOOLS = ("read", "bash", "edit", "write", "grep", "find", "ls", "git_read")
READ_ONLY_TOOLS = ("read", "grep", "find", "ls", "git_read")
AGENTS_SETTINGS = (".pi", ".agents", ".claude", ".codex", ".cursor", ".mcp.json")
"""Where a project has the extensions, hooks and servers that an agent runs when it is started there."""


def scope_of(tool: str, arguments: Mapping[str, Any], real_path: str | None) -> str:
    """The same tool with the same command or path. Other tools must have all the same arguments."""
    if real_path and tool in ("read", "edit", "write", "ls"):
        return json.dumps([tool, real_path])
    return json.dumps([tool, arguments.get("command") if tool == "bash" else arguments], sort_keys=True)
