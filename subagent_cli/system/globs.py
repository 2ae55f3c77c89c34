"""Finding a path that two globs both match."""

import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import cache

_PLAIN = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
_TOKEN = re.compile(r"\\.|\[[!^]?\]?[^\]]*\]|\*+|.")


def common_path(one: Sequence[str], other: Sequence[str]) -> str | None:
    """Each glob is a list of path parts, in which `**` stands for any number of parts."""
    parts = _common(one, other, lambda part: part == "**", _common_name)
    return None if parts is None else "/" + "/".join(parts)


def _common_name(one: str, other: str) -> str | None:
    characters = _common(_TOKEN.findall(one), _TOKEN.findall(other), lambda token: token[0] == "*", _common_character)
    return None if characters is None else "".join(characters) or "x"


def _common_character(one: str, other: str) -> str | None:
    def matches(character: str, token: str) -> bool:
        is_escaped = token[0] == "\\" and token[1:]
        return character == token[1] if is_escaped else fnmatchcase(character, token.replace("[^", "[!"))

    candidates = f"x{one}{other}{_PLAIN}"
    return next((each for each in candidates if matches(each, one) and matches(each, other)), None)


def _common(
    one: Sequence[str], other: Sequence[str], repeats: Callable[[str], bool], meet: Callable[[str, str], str | None]
) -> tuple[str, ...] | None:
    """A sequence that fits both. An item that `repeats` stands for any number of things, and each other for one."""

    @cache
    def rest(i: int, j: int) -> tuple[str, ...] | None:
        if i == len(one) and j == len(other):
            return ()
        left, right = i < len(one) and repeats(one[i]), j < len(other) and repeats(other[j])
        for skips, position in ((left, (i + 1, j)), (right, (i, j + 1))):
            if skips and (found := rest(*position)) is not None:
                return found
        if i == len(one) or j == len(other) or (left and right) or (shared := meet(one[i], other[j])) is None:
            return None
        found = rest(i + (not left), j + (not right))
        return None if found is None else (shared, *found)

    return rest(0, 0)
