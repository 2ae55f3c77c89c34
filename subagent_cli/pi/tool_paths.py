"""Which files Pi's tools touch, worked out as Pi does it."""

import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote, urlsplit

LISTING_TOOLS = ("grep", "find", "ls")
_ODD_SPACES = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")


def path_of(arguments: Mapping[str, Any], cwd: str) -> str:
    """The absolute path of a call. Like Pi, this drops `..` before any link is followed."""
    path = _ODD_SPACES.sub(" ", str(arguments.get("path") or ".")).removeprefix("@")
    if path == "~" or path.startswith("~/"):
        path = os.path.expanduser(path)
    elif path.startswith("file://"):
        path = unquote(urlsplit(path.replace("\\", "/")).path)
    # Node writes a lone surrogate as the replacement character, and refuses a NUL.
    return os.path.normpath(os.path.join(cwd, re.sub("[\ud800-\udfff\0]", "\ufffd", path)))


def paths_in(tool: str, line: str, searched: str) -> list[str]:
    """The existing files that a line of a listing tool's output may come from. A name can hold `:12: ` too."""
    names = [line[: mark.start()] for mark in re.finditer(r"(?=:\d+: |-\d+- )", line)] if tool == "grep" else [line]
    folder = searched if os.path.isdir(searched) else os.path.dirname(searched)
    return [path for name in names if name and os.path.lexists(path := os.path.normpath(os.path.join(folder, name)))]
