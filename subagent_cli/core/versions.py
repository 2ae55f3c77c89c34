"""Reading a neighbour's version."""

import re


def version_of(text: str) -> tuple[int, ...]:
    """The first dotted number in a program's words about itself."""
    found = re.search(r"\d+(\.\d+)+", text)
    return tuple(map(int, found[0].split("."))) if found else ()


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
