"""The options of `spawn`: one table, which the library, plans, roles, digests and nested runs all read.

An option that has the name of a field of `Settings` is stored there.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypedDict

from ..core.durations import parse_duration
from ..core.errors import InputError
from ..core.limits import flag
from ..core.values import check_name, check_text, path, paths, several, switch, whole
from ..system.caller import FilePath


class HasHandle(Protocol):
    """A `Run`."""

    @property
    def handle(self) -> str: ...


class LimitOptions(TypedDict, total=False):
    max_cost: float | None
    max_total_tokens: int | None
    max_time: float | str | None
    max_steps: int | None


class ResumeOptions(LimitOptions, total=False):
    retry_for: float | str | None
    fallback_model: str | Sequence[str] | None


class SpawnOptions(ResumeOptions, total=False):
    """The command's options, as keywords. None stands for the default."""

    name: str | None
    files: FilePath | Sequence[FilePath] | None
    cwd: FilePath | None
    role: str | None
    provider: str | None
    model: str | None
    thinking: str | None
    tools: str | Sequence[str] | None
    ask: str | Sequence[str] | None
    can_ask: bool | None
    sandbox: bool | None
    allow_read: FilePath | Sequence[FilePath] | None
    allow_write: FilePath | Sequence[FilePath] | None
    allow_host: str | Sequence[str] | None
    extensions: FilePath | Sequence[FilePath] | None
    no_extensions: bool | None
    no_skills: bool | None
    no_prompt_templates: bool | None
    no_context_files: bool | None
    no_mcp: bool | None
    check: str | None
    schema: FilePath | Mapping[str, Any] | type[Any] | None
    goal: str | None
    max_fixes: int | None
    worktree: bool | None
    base: str | None
    setup: str | None
    copy: str | Sequence[str] | None
    build_on: str | HasHandle | Sequence[str | HasHandle] | None
    only_write: str | Sequence[str] | None
    after: str | HasHandle | Sequence[str | HasHandle] | None
    idempotency_key: str | None
    fork: bool | None
    notify: bool | None
    outlive_parent: bool | None


def _text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise InputError(f"{name} must be text, not {value!r}")
    return value


def _words(name: str, value: object) -> str:
    return check_text(_text(name, value), flag(name))


def _texts(name: str, value: object) -> list[str]:
    return [_text(name, each) for each in several(value)]


def _tools(name: str, value: object) -> list[str]:
    tools = [tool.strip() for entry in _texts(name, value) for tool in entry.split(",")]
    for tool in tools:
        # Pi reads `+name` and `-name` as changes to its defaults, which would keep bash, edit and write.
        if tool.startswith(("+", "-")) or "*" in tool:
            raise InputError(f"{flag(name)} takes plain tool names, such as read,grep; not {tool!r}")
    return list(dict.fromkeys(filter(None, tools)))


def _models(name: str, value: object) -> list[str]:
    models = [model.strip() for entry in _texts(name, value) for model in entry.split(",")]
    for model in (each for each in models if not (each and each.isprintable())):
        raise InputError(f"{flag(name)} {model!r} is not a name: it is empty or has unprintable characters")
    return models


def _amount(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 1e15:
        raise InputError(f"{flag(name)} must be a number above 0, not {value!r}")
    return value


def _tokens(name: str, value: object) -> int:
    """A share of a budget, such as `total / 3`, means what it says."""
    return whole(name, math.ceil(amount) if (amount := _amount(name, value)) > 1 else amount)


class Kind(NamedTuple):
    """`read` checks a value and gives it its plain form. `written` is its type in a plan."""

    read: Callable[[str, Any], Any]
    written: Literal["switch", "text", "texts", "path", "paths", "number", "whole", "duration"]


SWITCH, TEXT, WORDS, TEXTS = Kind(switch, "switch"), Kind(_text, "text"), Kind(_words, "text"), Kind(_texts, "texts")
PATH, PATHS, TOOLS = Kind(path, "path"), Kind(paths, "paths"), Kind(_tools, "texts")
DOLLARS, TOKENS, STEPS = Kind(_amount, "number"), Kind(_tokens, "whole"), Kind(whole, "whole")
COUNT = Kind(lambda name, value: whole(name, value, 0), "whole")
DURATION = Kind(lambda name, value: _amount(name, parse_duration(value)), "duration")
PATIENCE, MODELS = Kind(lambda _, value: parse_duration(value), "duration"), Kind(_models, "texts")
NAME = Kind(lambda name, value: check_name(_text(name, value)), "text")
SCHEMA, RUNS = Kind(lambda _, value: value, "path"), Kind(lambda _, value: value, "texts")


class Option(NamedTuple):
    kind: Kind
    default: Any = None
    role: bool = False
    """A role's attribute of this name gives its value."""
    digest: Literal["set", "given", "never"] = "set"
    """When it makes a task another one: where it is true or not empty, wherever it is given, or never."""
    nested: Literal["own", "parent", "either", "both", "at_most"] = "own"
    """What a child's child gets: its own, its parent's, on if either is, both lists, or at most its parent's."""


OPTIONS = {
    "name": Option(NAME),
    "files": Option(PATHS, ()),
    "cwd": Option(PATH, digest="never"),  # The digest has the folder itself.
    "role": Option(TEXT),
    "provider": Option(TEXT),
    "model": Option(TEXT),
    "thinking": Option(TEXT),
    "tools": Option(TOOLS, role=True, digest="given"),
    "ask": Option(TOOLS, (), nested="both"),
    "sandbox": Option(SWITCH, False, role=True),
    "allow_read": Option(PATHS, ()),
    "allow_write": Option(PATHS, ()),
    "allow_host": Option(TEXTS, ()),
    "extensions": Option(PATHS, (), nested="parent"),
    "no_extensions": Option(SWITCH, False, nested="either"),
    "no_skills": Option(SWITCH, False),
    "no_prompt_templates": Option(SWITCH, False),
    "no_context_files": Option(SWITCH, False),
    "no_mcp": Option(SWITCH, False, nested="either"),
    "max_cost": Option(DOLLARS, role=True, digest="never", nested="at_most"),
    "max_total_tokens": Option(TOKENS, role=True, digest="never", nested="at_most"),
    "max_time": Option(DURATION, role=True, digest="never", nested="at_most"),
    "max_steps": Option(STEPS, role=True, digest="never", nested="at_most"),
    "retry_for": Option(PATIENCE, role=True, digest="never"),
    "fallback_model": Option(MODELS, (), role=True, digest="never"),
    "can_ask": Option(SWITCH, False, role=True),
    "check": Option(WORDS, role=True),
    "schema": Option(SCHEMA, role=True),
    "goal": Option(WORDS, role=True),
    "max_fixes": Option(COUNT, 2, role=True, digest="given"),
    "worktree": Option(SWITCH, False, role=True, digest="given"),
    "base": Option(TEXT),
    "setup": Option(TEXT, role=True),
    "copy": Option(TEXTS, ()),
    "build_on": Option(RUNS, (), digest="never"),
    "only_write": Option(TEXTS, ()),
    "after": Option(RUNS, (), digest="never"),
    "idempotency_key": Option(TEXT),
    "fork": Option(SWITCH, False, role=True, digest="given"),
    "notify": Option(SWITCH, True, digest="never"),
    "outlive_parent": Option(SWITCH, False, nested="parent"),
}


def read_options(verb: str, given: Mapping[str, object], known: Iterable[str] = OPTIONS) -> dict[str, Any]:
    """Those that are not None, checked and in their plain form."""
    if unknown := set(given).difference(known):
        raise InputError(f"{verb} has no option {', '.join(sorted(unknown))}")
    return {name: OPTIONS[name].kind.read(name, value) for name, value in given.items() if value is not None}
