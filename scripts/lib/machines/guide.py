"""The guide's code blocks and examples, so that what is run is what a reader copies."""

import re

from support.paths import DOCS, ROOT

GUIDE = DOCS / "guides/machines.md"


def block(start: str) -> str:
    """The one block that starts with this text."""
    blocks: list[str] = re.findall(r"^```\w+\n(.*?)^```$", GUIDE.read_text(), re.DOTALL | re.MULTILINE)
    found = [each for each in blocks if each.startswith(start)]
    assert len(found) == 1, f"{len(found)} blocks of {GUIDE} start with {start!r}"
    return found[0]


def example(name: str) -> str:
    return str((ROOT / "examples" / name).read_text())
