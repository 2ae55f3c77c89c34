"""A child's calls and words, as others are shown them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

_OUTPUT_SHOWN = 4000


def one_line(text: str, width: int = 120) -> str:
    line = " ".join(text[: width * 10].split())
    return line if len(line) <= width else f"{line[: width - 1]}…"


def printable(text: str) -> str:
    """Without what could move a cursor, end a line or turn the text round."""
    return "".join(each if each.isprintable() else " " for each in text)


def named(handle: str, name: str | None) -> str:
    """A run, as an error names it."""
    return f"{name} {handle}" if name else handle


def listed(names: Sequence[str], most: int = 20) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def failure_of(what: str, command: str, status: int, output: str) -> str | None:
    """Words for a check or a set-up that failed, with the end of its output."""
    how = f"exit status {status}" if status > 0 else f"signal {-status}"
    end = output[-_OUTPUT_SHOWN:].replace("\0", "").strip()
    return f"the {what} `{command}` failed with {how}" + (f":\n{end}" if end else "") if status else None


def summarize_call(tool: str, arguments: Mapping[str, Any]) -> str:
    subject = next((arguments[key] for key in ("command", "pattern", "path") if key in arguments), None)
    return one_line(tool if subject is None else f"{tool}: {subject}")


def quoted(text: str) -> str:
    """A child can neither close the quotation nor open another, however it spells the tag."""
    inert = re.sub(r"(?i)<(?=[^\w<]*subagent[^a-z<]?output)", r"<\\", text)
    return f"<subagent-output>\n{inert}\n</subagent-output>"
