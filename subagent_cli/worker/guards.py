"""The rules that refuse a tool call, or trim its result, without asking anyone. Where in doubt they refuse."""

import os
from typing import Any

from ..core.errors import SubagentError
from ..pi.tool_paths import LISTING_TOOLS, path_of, paths_in
from ..store.settings import Settings
from ..workspace.claims import Claim
from ..workspace.ignored import ignored

_NOTHING = {"grep": "No matches found", "find": "No files found matching pattern", "ls": "(empty directory)"}


def refusal(settings: Settings, tool: str, arguments: dict[str, Any]) -> str | None:
    path = path_of(arguments, settings.cwd)
    for claim in (Claim(*each) for each in settings.claims) if tool in ("edit", "write") else ():
        if not claim.covers(real := os.path.realpath(path)):
            return f"{real} is outside your paths. In {claim.folder} you may write only {', '.join(claim.patterns)}."
    try:
        if settings.hide_ignored and tool in ("read", "edit", *LISTING_TOOLS):
            if ignored([path], settings.cwd) and path != settings.cwd:
                return f"{path} is ignored by git, and so is hidden from this role."
            if not os.path.exists(path):  # Pi would go on to try similar names.
                return f"{path} does not exist."
    except SubagentError as error:
        return str(error)
    return None


def screened(settings: Settings, tool: str, arguments: dict[str, Any], text: str) -> str:
    """A listing without what git ignores. Pi's `ls` shows it all, and a glob makes its `grep` do so."""
    searched = path_of(arguments, settings.cwd)
    listing, _, notices = text.partition("\n\n[")
    sources = [(line, paths_in(tool, line, searched)) for line in listing.split("\n")]
    try:
        hidden = ignored({path for _, paths in sources for path in paths}, settings.cwd)
    except SubagentError as error:
        return str(error)
    kept = [line for line, paths in sources if paths and not hidden.intersection(paths)]
    limited = "\n\n[Some results may be left out. Narrow the search to see them.]" if notices else ""
    return ("\n".join(kept) or _NOTHING[tool]) + limited
