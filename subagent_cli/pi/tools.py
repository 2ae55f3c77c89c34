"""Pi's own tools: which file a call touches, and what their listings look like."""

import os
import re
from collections.abc import Callable, Sequence

from ..core.settings import Settings

_NOTHING = {"grep": "No matches found", "find": "No files found matching pattern", "ls": "(empty directory)"}
LISTING_TOOLS = tuple(_NOTHING)
READING_TOOLS = ("read", "edit", *LISTING_TOOLS)
WRITING_TOOLS = ("edit", "write")


def can_write(tools: Sequence[str] | None) -> bool:
    return tools is None or bool({"bash", *WRITING_TOOLS} & set(tools))


def may_review(settings: Settings) -> bool:
    """Whether it cannot write, or its answer is judged. Such a run need change nothing."""
    rules = settings.verification
    return not can_write(settings.access.tools) or rules.schema is not None or "SUBAGENT_ANSWER" in (rules.check or "")


def is_review(settings: Settings) -> bool:
    """Whether it would hold back the runs that it builds on."""
    return may_review(settings) and not settings.verification.is_survey


def guarded_tools(settings: Settings) -> list[str]:
    """The tools whose calls are refused for some paths."""
    writing = WRITING_TOOLS if settings.claims or settings.repository or settings.trusted_as else ()
    return [*writing, *(READING_TOOLS if settings.access.hide_ignored else ())]


def path_among(tried: Sequence[str]) -> str | None:
    """The one that a call opens, given those that its tool would try."""
    # Node writes a lone surrogate as the replacement character, and refuses a NUL.
    paths = [re.sub("[\ud800-\udfff\0]", "\ufffd", path) for path in tried]
    return next(filter(os.path.lexists, paths), paths[0]) if paths else None


def trimmed(tool: str, searched: str, text: str, hidden_among: Callable[[set[str]], set[str]]) -> str:
    """The output of a listing tool, without the lines that come from hidden files."""
    listing, _, notices = text.partition("\n\n[")
    sources = [(line, _paths_in(tool, line, searched)) for line in listing.split("\n")]
    hidden = hidden_among({path for _, paths in sources for path in paths})
    kept = [line for line, paths in sources if paths and not hidden.intersection(paths)]
    limited = "\n\n[Some results may be left out. Narrow the search to see them.]" if notices else ""
    return ("\n".join(kept) or _NOTHING[tool]) + limited


def _paths_in(tool: str, line: str, searched: str) -> list[str]:
    """The existing files that a line of a listing tool's output may come from. A name can hold `:12: ` too."""
    names = [line[: mark.start()] for mark in re.finditer(r"(?=:\d+: |-\d+- )", line)] if tool == "grep" else [line]
    folder = searched if os.path.isdir(searched) else os.path.dirname(searched)
    return [path for name in names if name and os.path.lexists(path := os.path.normpath(os.path.join(folder, name)))]
