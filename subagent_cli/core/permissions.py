"""What a grant covers."""

import json
from collections.abc import Mapping
from typing import Any

BUILT_IN_TOOLS = ("read", "bash", "edit", "write", "grep", "find", "ls", "git_read")
AGENTS_SETTINGS = (".claude", ".codex")
"""Folders of a project, whose hooks and servers a parent that works there runs."""
PARENTS_SETTINGS = (*AGENTS_SETTINGS, ".mcp.json", ".cursor", ".pi")
"""The same for any MCP client."""


def scope_of(tool: str, arguments: Mapping[str, Any], real_path: str) -> str:
    """The same tool with the same command or path. Other tools must have all the same arguments."""
    if tool in ("read", "edit", "write", "ls"):
        return json.dumps([tool, real_path])
    return json.dumps([tool, arguments.get("command") if tool == "bash" else arguments], sort_keys=True)
