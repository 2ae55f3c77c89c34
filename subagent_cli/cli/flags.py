"""The options of `spawn` as flags, made from their declarations."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import typer

from ..core.limits import flag
from ..request.options import GROUPS, OPTIONS, TOOLS
from . import completion
from .parameters import MOST_USED

_Command = TypeVar("_Command", bound=Callable[..., Any])
_TYPES: dict[str, Any] = {"switch": bool, "texts": list[str], "paths": list[str], "number": float, "whole": int}
_MOST_USED = ("files", "name", "role", "model", "sandbox", "check", "worktree", "max_cost")
_COMPLETIONS = {"role": completion.roles, "after": completion.runs, "build_on": completion.runs}


def with_flags(options: type) -> Callable[[_Command], _Command]:
    """Give a command a flag for each of these options, in place of its `**options`."""

    def decorate(command: _Command) -> _Command:
        signature = inspect.signature(command)
        *own, _options = signature.parameters.values()
        wanted = options.__annotations__
        flags = [
            _flag(name, str(group.__doc__)) for group in GROUPS for name in group.__annotations__ if name in wanted
        ]
        command.__signature__ = signature.replace(parameters=[*own, *flags])  # type: ignore[attr-defined]
        command.__annotations__ = {each.name: each.annotation for each in (*own, *flags)}
        return command

    return decorate


def _flag(name: str, heading: str) -> inspect.Parameter:
    option = OPTIONS[name]
    kind = _TYPES.get(option.kind.written, str)
    is_repeated = kind == list[str] and option.kind != TOOLS
    declared = typer.Option(
        *(option.flags or [flag(name)]),
        metavar=None if kind is bool else option.kind.metavar,
        help=f"{option.help} Repeatable." if is_repeated else option.help,
        rich_help_panel=MOST_USED if name in _MOST_USED else heading,
        autocompletion=_COMPLETIONS.get(name),
    )
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, declared]
    )
