"""A child's calls and words, as others are shown them."""

import re
from collections.abc import Mapping
from typing import Any


def one_line(text: str, width: int = 120) -> str:
    line = " ".join(text[: width * 10].split())
    return line if len(line) <= width else f"{line[: width - 1]}…"


def summarize_call(tool: str, arguments: Mapping[str, Any]) -> str:
    subject = next((arguments[key] for key in ("command", "pattern", "path") if key in arguments), None)
    return one_line(tool if subject is None else f"{tool}: {subject}")


def quoted(text: str) -> str:
    """A child can neither close the quotation nor open another, however it spells the tag."""
    inert = re.sub(r"(?i)<(?=[^\w<]*subagent[^a-z<]?output)", r"<\\", text)
    return f"<subagent-output>\n{inert}\n</subagent-output>"
