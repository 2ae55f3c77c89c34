"""Tables, for a pipe or a terminal."""

import sys
from collections.abc import Sequence

from ..core.display import inert
from . import terminal


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Aligned columns. On a terminal they are fitted to its width."""
    if sys.stdout.isatty():
        terminal.tables.print_table(header, rows)
        return
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    layout = "  ".join(f"{{:{width}}}" for width in widths)
    print("\n".join(inert(layout.format(*row).rstrip()) for row in (header, *rows)))
