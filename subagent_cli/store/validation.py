"""What the readers of people's files share: pydantic types, and its complaints in plain words."""

import tomllib
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints, ValidationError

from ..core.durations import parse_duration
from ..core.errors import InputError
from .files import read_text


def _seconds(value: object) -> float:
    try:
        return parse_duration(str(value))
    except InputError as error:
        raise ValueError(str(error)) from None


Duration = Annotated[float, BeforeValidator(_seconds)]
Text = Annotated[str, StringConstraints(min_length=1)]


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)


def read_toml(path: str) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def problems(error: ValidationError) -> list[str]:
    """One `key: complaint` for each mistake."""
    found = []
    for problem in error.errors():
        complaint = problem["msg"].removeprefix("Value error, ")
        plain = {"extra_forbidden": "unknown key", "model_type": "should be a table", "missing": "is required"}
        found.append(f"{'.'.join(map(str, problem['loc']))}: {plain.get(problem['type'], complaint)}")
    return found
