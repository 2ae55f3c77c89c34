"""Pi's own tools: which files a call touches, worked out as Pi does it, and what their listings look like."""

import os
import re
from collections.abc import Callable, Sequence

from ..core.entries import Call
from ..system.caller import Caller

_NOTHING = {"grep": "No matches found", "find": "No files found matching pattern", "ls": "(empty directory)"}
LISTING_TOOLS = tuple(_NOTHING)
READING_TOOLS = ("read", "edit", *LISTING_TOOLS)
WRITING_TOOLS = ("edit", "write")
_ODD_SPACES = re.compile("[\u00a0\u2000-\u200a\u202f\u205f\u3000]")


def can_write(tools: Sequence[str] | None) -> bool:
    return tools is None or bool({"bash", *WRITING_TOOLS} & set(tools))


def path_of(call: Call, pi: Caller) -> str:
    """The absolute path of a call. Like Pi, this drops `..` before any link is followed."""
    path = _ODD_SPACES.sub(" ", str(call.input.get("path") or ".")).removeprefix("@")
    if path == "~" or path.startswith("~/"):
        path = pi.expand(path)
    elif path.startswith("file://"):
        from urllib.parse import unquote, urlsplit  # It would add to the memory of every worker.

        path = unquote(urlsplit(path.replace("\\", "/")).path)
    # Node writes a lone surrogate as the replacement character, and refuses a NUL.
    return os.path.normpath(pi.reach(re.sub("[\ud800-\udfff\0]", "\ufffd", path)))


def trimmed(call: Call, pi: Caller, text: str, hidden_among: Callable[[set[str]], set[str]]) -> str:
    """The output of a listing tool, without the lines that come from hidden files."""
    searched = path_of(call, pi)
    listing, _, notices = text.partition("\n\n[")
    sources = [(line, _paths_in(call.tool, line, searched)) for line in listing.split("\n")]
    hidden = hidden_among({path for _, paths in sources for path in paths})
    kept = [line for line, paths in sources if paths and not hidden.intersection(paths)]
    limited = "\n\n[Some results may be left out. Narrow the search to see them.]" if notices else ""
    return ("\n".join(kept) or _NOTHING[call.tool]) + limited


def _paths_in(tool: str, line: str, searched: str) -> list[str]:
    """The existing files that a line of a listing tool's output may come from. A name can hold `:12: ` too."""
    names = [line[: mark.start()] for mark in re.finditer(r"(?=:\d+: |-\d+- )", line)] if tool == "grep" else [line]
    folder = searched if os.path.isdir(searched) else os.path.dirname(searched)
    return [path for name in names if name and os.path.lexists(path := os.path.normpath(os.path.join(folder, name)))]
