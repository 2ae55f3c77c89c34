"""The code blocks of the guide, so that what is run is what a reader copies."""

import re

from support.paths import DOCS

GUIDE = DOCS / "guides/machines.md"


def block(start: str) -> str:
    """The one block that starts with this text."""
    blocks: list[str] = re.findall(r"^```\w+\n(.*?)^```$", GUIDE.read_text(), re.DOTALL | re.MULTILINE)
    found = [each for each in blocks if each.startswith(start)]
    assert len(found) == 1, f"{len(found)} blocks of {GUIDE} start with {start!r}"
    return found[0]
