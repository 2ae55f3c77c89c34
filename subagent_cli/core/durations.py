"""Durations as people write and read them."""

import math
import re
import time

from .errors import InputError

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_NUMBER = r"[0-9]{1,9}(?:\.[0-9]+)?"


def parse_duration(duration: str | float) -> float:
    """Seconds in `90`, `90s`, `10m`, `1h30m` or `7d`."""
    is_number = hasattr(duration, "__float__") and not isinstance(duration, bool)
    text = f"{float(duration):f}" if is_number and not isinstance(duration, str) else str(duration).strip()
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if not re.fullmatch(f"(?:{_NUMBER}[dhms])+", text):
        raise InputError(f"{duration!r} is not a duration; write it like 90, 90s, 10m, 1h30m or 7d")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(f"({_NUMBER})([dhms])", text))


def parse_limit(duration: str | float) -> float:
    """A duration, or 0 for `off`."""
    return 0.0 if duration == "off" else parse_duration(duration)


def format_duration(seconds: float) -> str:
    """The largest whole unit, such as `2m`."""
    for unit, size in _UNITS.items():
        if seconds >= size:
            return f"{int(seconds // size)}{unit}"
    return "0s"


def moment(at: float) -> str:
    """ISO 8601 in UTC, rounded up to the second."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(math.ceil(at)))
