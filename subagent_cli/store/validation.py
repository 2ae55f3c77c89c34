"""What the readers of people's files share: pydantic types, and its complaints in plain words."""

import re
import tomllib
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints, ValidationError

from ..core.durations import parse_duration, parse_limit
from ..core.errors import InputError
from .files import DEEPEST, check_depth, read_text, too_deep


def _seconds(value: object, parse: Callable[[str], float] = parse_duration) -> float:
    try:
        return parse(str(value))
    except InputError as error:
        raise ValueError(str(error)) from None


_LONG_KEY = (
    rf"""(?m)(?:^|[\[{{,])[ \t]*+(?:(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){{{DEEPEST + 1}}}"""
)

Duration = Annotated[float, BeforeValidator(_seconds)]
DurationOrOff = Annotated[float, BeforeValidator(lambda value: _seconds(value, parse_limit))]
Text = Annotated[str, StringConstraints(min_length=1)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)


def read_toml(path: str) -> dict[str, Any]:
    return parse_toml(read_text(path), path)


def parse_toml(text: str, path: str) -> dict[str, Any]:
    try:
        # A dotted key takes tomllib quadratic time, and a long one stands nowhere but in a hostile file.
        if re.search(_LONG_KEY, text):
            raise too_deep(path)
        check_depth(values := tomllib.loads(text), path)
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    except RecursionError:
        raise too_deep(path) from None
    return values


def problems(error: ValidationError) -> list[str]:
    """One `key: complaint` for each mistake."""
    found = []
    for problem in error.errors():
        complaint = problem["msg"].removeprefix("Value error, ")
        plain = {"extra_forbidden": "unknown key", "model_type": "should be a table", "missing": "is required"}
        found.append(f"{'.'.join(map(str, problem['loc']))}: {plain.get(problem['type'], complaint)}")
    return found
