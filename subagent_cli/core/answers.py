"""Finding the JSON in a reply."""

import json
import math
import re

_FENCED = re.compile(r"(?ms)^[ \t]*(`{3,}|~{3,})[^\n]*\n(.*?)\1[ \t]*\r?$|```(?:json)?([^\n]+?)```")


def _finite(number: str) -> float:
    if not math.isfinite(value := float(number)):
        raise ValueError(f"{number} is not a number that JSON can carry")
    return value


def json_in(reply: str) -> str:
    """The reply if it is JSON, or else its last fenced block that is. Raises `ValueError` if there is none."""
    errors = []
    for candidate in [reply, *reversed([found[2] or found[3] or "" for found in _FENCED.finditer(reply)])]:
        try:
            json.loads(candidate, parse_constant=_finite, parse_float=_finite)
        except (ValueError, RecursionError) as error:
            errors.append(str(error))
        else:
            return candidate.strip()
    raise ValueError(errors[:2][-1])
