"""Finding the JSON in a reply."""

import json
import math
from collections.abc import Iterator


def _finite(number: str) -> float:
    if not math.isfinite(value := float(number)):
        raise ValueError(f"{number} is not a number that JSON can carry")
    return value


def _fenced(reply: str) -> Iterator[str]:
    """The fenced blocks, and what stands between fences within a line. It is one pass, whatever the text."""
    fence, block = "", list[str]()
    for line in reply.split("\n"):
        bare = line.strip(" \t\r")
        if fence and bare.endswith(fence):
            yield "\n".join([*block, line.rstrip(" \t\r").rstrip(fence[0])])
            fence = ""
        elif fence:
            block.append(line)
        elif bare.startswith(("```", "~~~")) and "```" not in (rest := bare.lstrip(bare[0])):
            fence, block = bare[: len(bare) - len(rest)], []
        else:
            yield from (part.removeprefix("json") for part in line.split("```")[1:-1:2])


def json_in(reply: str) -> str:
    """The reply if it is JSON, or else its last fenced block that is. Raises `ValueError` if there is none."""
    errors = []
    for candidate in [reply, *reversed(list(_fenced(reply)))]:
        try:
            json.loads(candidate, parse_constant=_finite, parse_float=_finite)
        except (ValueError, RecursionError) as error:
            errors.append(str(error))
        else:
            return candidate.strip()
    of_reply, *of_blocks = errors  # A reply with fenced blocks most likely meant the last of them.
    raise ValueError(of_blocks[0] if of_blocks else of_reply)
