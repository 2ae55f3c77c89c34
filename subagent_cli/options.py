"""The options of `spawn`, and the checks of their values."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

from .core.durations import parse_duration
from .core.errors import InputError
from .core.limits import Limits, flag
from .core.thinking import THINKING_LEVELS, split_thinking
from .message import FilePath
from .pi.command import INSTALL_PI
from .store.settings import Settings

if TYPE_CHECKING:
    from pydantic import BaseModel

    from .run import Run

_NAME_LIMIT = 64
PACKAGE_SOURCES = ("builtin:", "npm:", "git:", "https://", "ssh://")


class LimitOptions(TypedDict, total=False):
    max_cost: float | None
    max_total_tokens: int | None
    max_time: float | str | None
    max_steps: int | None


class SpawnOptions(LimitOptions, total=False):
    """The command's options, as keywords. None stands for the default."""

    name: str | None
    files: FilePath | Sequence[FilePath] | None
    cwd: FilePath | None
    provider: str | None
    model: str | None
    thinking: str | None
    tools: str | Sequence[str] | None
    extensions: FilePath | Sequence[FilePath] | None
    no_extensions: bool
    no_skills: bool
    no_prompt_templates: bool
    no_context_files: bool
    no_mcp: bool
    notify: bool
    outlive_parent: bool
    idempotency_key: str | None
    fork: bool | None
    worktree: bool | None
    base: str | None
    only_write: str | Sequence[str] | None
    after: "str | Run | Sequence[str | Run] | None"
    check: str | None
    schema: "FilePath | Mapping[str, Any] | type[BaseModel] | None"
    goal: str | None
    max_fixes: int | None
    role: str | None
    ask: str | Sequence[str] | None


def with_limits(settings: Settings, options: LimitOptions) -> Settings:
    given: dict[str, Any] = {name: value for name in Limits._fields if (value := options.get(name)) is not None}
    if "max_time" in given:
        given["max_time"] = parse_duration(given["max_time"])
    for name, value in given.items():
        if not isinstance(value, int | float) or not 0 < value < 1e15:
            raise InputError(f"{flag(name)} must be a number above 0, not {value!r}")
    return settings._replace(**given)


def with_model(settings: Settings, provider: str | None, model: str | None, thinking: str | None) -> Settings:
    """Lay a choice of model over an earlier one. A `provider/id` names its own provider."""
    for option, value in (("--provider", provider), ("--model", model)):
        if value is not None and (not value.strip() or not value.isprintable()):
            raise InputError(f"{option} {value!r} is not a name")
    if model:
        model, suffix = split_thinking(model)
        thinking = thinking or suffix
        settings = settings._replace(model=model, provider=None if "/" in model else settings.provider)
    if provider and not settings.model:
        raise InputError("--provider needs --model too")
    thinking = settings.thinking if thinking is None else thinking
    if thinking is not None and thinking not in THINKING_LEVELS:
        raise InputError(f"{thinking!r} is not a thinking level; use one of {', '.join(THINKING_LEVELS)}")
    return settings._replace(provider=provider or settings.provider, thinking=thinking)


def check_keywords(verb: str, given: Mapping[str, object], known: type) -> None:
    if unknown := set(given) - known.__annotations__.keys():
        raise InputError(f"{verb} has no option {', '.join(sorted(unknown))}")
    for name, value in given.items():
        kind = known.__annotations__[name]
        texts = [value] if kind == str | None else several(value) if kind == str | Sequence[str] | None else []
        if value is not None and not all(isinstance(each, str) for each in texts):
            raise InputError(f"{name} must be text, not {value!r}")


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
    if not name.strip() or len(name) > _NAME_LIMIT or any(map(_is_control, name)):
        raise InputError(f"a name is one line of 1 to {_NAME_LIMIT} characters")
    return name.strip()


def tool_names(tools: str | Sequence[str] | None, flag: str) -> list[str] | None:
    if tools is None:
        return None
    names = [name.strip() for entry in ([tools] if isinstance(tools, str) else tools) for name in entry.split(",")]
    for name in names:
        # Pi reads `+name` and `-name` as changes to its defaults, which would keep bash, edit and write.
        if name.startswith(("+", "-")) or "*" in name:
            raise InputError(f"{flag} takes plain tool names, such as read,grep; not {name!r}")
    return list(dict.fromkeys(filter(None, names)))


def find_pi(command: str) -> str:
    if (path := shutil.which(os.path.expanduser(command))) is None:
        raise InputError(f"Pi was not found as {command!r}; install it with `{INSTALL_PI}`, or set SUBAGENT_PI")
    return os.path.abspath(path)


def _is_control(character: str) -> bool:
    code = ord(character)
    return code < 0x20 or 0x7F <= code < 0xA0 or code in (0x2028, 0x2029) or 0xD800 <= code < 0xE000


def working_folder(cwd: FilePath | None) -> str:
    try:
        path = os.path.realpath(os.path.expanduser(cwd) if cwd else os.getcwd())
    except FileNotFoundError:
        raise InputError("the current folder is gone; change to another, or give --cwd") from None
    if not os.path.isdir(path):
        raise InputError(f"--cwd {cwd} is not a folder")
    return path


def extension_source(written: FilePath) -> str:
    source = os.fspath(written)
    if source.startswith(PACKAGE_SOURCES):
        return source
    if not os.path.exists(path := os.path.abspath(os.path.expanduser(source))):
        raise InputError(f"the extension {source} does not exist")
    return path
