"""Values as a Python program gives them. Whatever would be read as something that was not meant is refused."""

import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

from .errors import InputError
from .limits import flag

NAME_LIMIT = 64


def switch(name: str, value: object) -> bool:
    """Anything that is true or false as it reads. `"false"` is true to Python."""
    if isinstance(value, str | bytes) and value and value.lower() not in ("1", "true", "yes", "on"):
        raise InputError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def path(name: str, value: object) -> str:
    if value and not isinstance(value, str | bytes | os.PathLike):
        raise InputError(f"{name} must be a path, not {value!r}")
    return os.fsdecode(value) if isinstance(value, str | bytes | os.PathLike) else ""


def paths(name: str, value: object) -> list[str]:
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | os.PathLike):
        return [path(name, each) for each in value]
    return [] if value is False else [path(name, value)]


def several(value: object) -> list[Any]:
    """Where many may be given, one may be given alone."""
    if isinstance(value, Sequence) and not isinstance(value, str):
        return list(value)
    return [] if value is None else [value]


def check_text(text: str, what: str) -> str:
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"{what} is empty")
    if re.search("[\0\ud800-\udfff]", text):
        raise InputError(f"{what} is not UTF-8 text")
    return text


def check_name(name: str) -> str:
    if not isinstance(name, str) or not name.strip() or len(name) > NAME_LIMIT or any(map(_is_control, name)):
        raise InputError(f"a name must be one line of 1 to {NAME_LIMIT} characters")
    return name.strip()


def _is_control(character: str) -> bool:
    code = ord(character)
    return code < 0x20 or 0x7F <= code < 0xA0 or code in (0x2028, 0x2029) or 0xD800 <= code < 0xE000


def whole(name: str, value: object, least: int = 1) -> int:
    if value is True or not isinstance(value, int | float) or not least <= value < 1e15 or value % 1:
        raise InputError(f"{flag(name)} must be a whole number, {least} or more, not {value!r}")
    return int(value)


def dollars(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 1e15:
        raise InputError(f"{name} must be a number of dollars above 0, not {value!r}")
    return float(value)


def digest_of(text: str) -> str:
    """Sixteen hex digits that are the same on every machine."""
    import hashlib  # It loads OpenSSL, and most commands need none.

    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:16]


def version_of(text: str) -> tuple[int, ...]:
    """The first dotted number in a program's words about itself."""
    found = re.search(r"\d+(\.\d+)+", text)
    return tuple(map(int, found[0].split("."))) if found else ()


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
