"""The options of `spawn`. Each is declared once, in `SpawnOptions`: the library, the command and plans all read that.

An option that has the name of a field in `core/settings.py` is stored there.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Protocol, TypedDict

from ..core.durations import parse_duration, parse_limit
from ..core.errors import InputError
from ..core.limits import flag
from ..core.values import check_name, check_text, path, paths, several, switch, whole
from ..system.caller import FilePath


class HasHandle(Protocol):
    """A `Run`."""

    @property
    def handle(self) -> str: ...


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
    if wrong := [model for model in models if not (model and model.isprintable())]:
        raise InputError(f"{flag(name)} {wrong[0]!r} is not a name: it is empty or has unprintable characters")
    return models


def _amount(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 1e15:
        raise InputError(f"{flag(name)} must be a number above 0, not {value!r}")
    return value


def _tokens(name: str, value: object) -> int:
    """A share of a budget, such as `total / 3`, means what it says."""
    return whole(name, math.ceil(amount) if (amount := _amount(name, value)) > 1 else amount)


class Kind(NamedTuple):
    """`read` checks a value and gives it its plain form. `written` is its type in a plan and on the command line."""

    read: Callable[[str, Any], Any]
    written: Literal["switch", "text", "texts", "path", "paths", "number", "whole", "duration", "limit"]
    metavar: str = "TEXT"

    def __call__(self, metavar: str) -> "Kind":
        return self._replace(metavar=metavar)


SWITCH, TEXT, WORDS, TEXTS = Kind(switch, "switch"), Kind(_text, "text"), Kind(_words, "text"), Kind(_texts, "texts")
PATH, PATHS, TOOLS = Kind(path, "path", "PATH"), Kind(paths, "paths", "PATH"), Kind(_tools, "texts", "NAMES")
DOLLARS, TOKENS, STEPS = Kind(_amount, "number", "DOLLARS"), Kind(_tokens, "whole", "N"), Kind(whole, "whole", "N")
COUNT = Kind(lambda name, value: whole(name, value, 0), "whole", "N")
DURATION = Kind(lambda name, value: _amount(name, parse_duration(value)), "duration", "DURATION")
PATIENCE = Kind(lambda _, value: parse_duration(value), "duration", "DURATION")
LIMIT = Kind(lambda _, value: parse_limit(value), "limit", "DURATION")
MODELS = Kind(_models, "texts", "ID")
NAME = Kind(lambda name, value: check_name(_text(name, value)), "text", "NAME")
SCHEMA, RUNS = Kind(lambda _, value: value, "path", "PATH"), Kind(lambda _, value: value, "texts", "RUN")


class Option(NamedTuple):
    kind: Kind
    help: str
    flags: tuple[str, ...] = ()
    """On the command line, if they are not just its name with hyphens."""
    digest: Literal["set", "given", "never"] = "set"
    """When it makes a task another one: where it is true or not empty, wherever it is given, or never."""


_Switch = bool | None
_Text = str | None
_Texts = str | Sequence[str] | None
_Paths = FilePath | Sequence[FilePath] | None
_Duration = float | str | None
_Runs = str | HasHandle | Sequence[str | HasHandle] | None

# Each group's docstring is its heading in `--help`.
# fmt: off


class _Basic(TypedDict, total=False):
    """Options"""

    files: Annotated[_Paths, Option(PATHS, "Attach a text file or an image.", ("--file", "-f"))]
    name: Annotated[_Text, Option(NAME, "A label, to use in place of the handle.", ("--name", "-n"))]
    role: Annotated[_Text, Option(TEXT("NAME"), "A preset, such as explore or review.")]
    cwd: Annotated[FilePath | None, Option(PATH("DIR"), "The folder to work in, if not this one.", digest="never")]


class _Model(TypedDict, total=False):
    """Model and tools"""

    model: Annotated[_Text, Option(TEXT("ID"), "By default, the parent's model or Pi's.")]
    provider: Annotated[_Text, Option(TEXT("NAME"), "The model's provider.")]
    thinking: Annotated[_Text, Option(TEXT("LEVEL"), "off, minimal, low, medium, high, xhigh or max.")]
    tools: Annotated[_Texts, Option(TOOLS, "Give it only these tools, such as read,grep.", digest="given")]


class _Asking(TypedDict, total=False):
    """Waiting for you"""

    ask: Annotated[_Texts, Option(TOOLS, "Permission: you must `approve` each call of these tools, as in bash,write.")]
    can_ask: Annotated[_Switch, Option(SWITCH, "Questions: it may ask what you meant, and you answer with `send`.")]


class _Confinement(TypedDict, total=False):
    """Widening the sandbox"""

    sandbox: Annotated[_Switch, Option(SWITCH, "Keep it from other files, keys and the network.")]
    allow_read: Annotated[_Paths, Option(PATHS, "Let it also read this path.")]
    allow_write: Annotated[_Paths, Option(PATHS, "Let it also write to this path.")]
    allow_host: Annotated[_Texts, Option(TEXTS("NAME"), "Let it reach this host, or *.domain.")]


class _Resources(TypedDict, total=False):
    """What Pi loads"""

    extensions: Annotated[_Paths, Option(PATHS, "Load a Pi extension.", ("--extension", "-e"))]
    no_extensions: Annotated[_Switch, Option(SWITCH, "Load no extensions but those given with -e.")]
    no_skills: Annotated[_Switch, Option(SWITCH, "Load no skills.")]
    no_prompt_templates: Annotated[_Switch, Option(SWITCH, "Load no prompt templates.")]
    no_context_files: Annotated[_Switch, Option(SWITCH, "Do not read AGENTS.md or CLAUDE.md.")]
    no_mcp: Annotated[_Switch, Option(SWITCH, "Start no MCP servers.")]


class ResumeOptions(TypedDict, total=False):
    """Limits"""

    max_cost: Annotated[float | None, Option(DOLLARS, "The most that the whole run may spend.", digest="never")]
    max_total_tokens: Annotated[int | None, Option(TOKENS, "The most tokens of any kind for the run.", digest="never")]
    max_time: Annotated[_Duration, Option(DURATION, "The longest that one turn may work, such as 20m.", digest="never")]
    max_steps: Annotated[int | None, Option(STEPS, "The most requests to the model in one turn.", digest="never")]
    max_quiet: Annotated[_Duration, Option(LIMIT, "End a call that is idle this long: 10m, or off.", digest="never")]
    retry_for: Annotated[_Duration, Option(PATIENCE, "How long to wait out a rate limit or an outage.", digest="never")]
    fallback_model: Annotated[_Texts, Option(MODELS, "A model to switch to if the provider fails.", digest="never")]


class _Verification(TypedDict, total=False):
    """Verifying the answer"""

    check: Annotated[_Text, Option(WORDS("COMMAND"), "What must pass, such as 'pytest -q'.")]
    schema: Annotated[FilePath | Mapping[str, Any] | type[Any] | None, Option(SCHEMA, "A JSON Schema for the answer.")]
    goal: Annotated[_Text, Option(WORDS, "A goal that it must reach before it is done.")]
    review: Annotated[_Text, Option(TEXT("ROLE"), "Have a child in this role review the work, such as review.")]
    protect: Annotated[_Texts, Option(TEXTS("GLOB"), "The check must pass without edits to these; '!GLOB' exempts.")]
    max_fixes: Annotated[int | None, Option(COUNT, "How often it may try again. By default 2.", digest="given")]


class _Worktrees(TypedDict, total=False):
    """Worktrees, and many at once"""

    worktree: Annotated[_Switch, Option(
        SWITCH, "Work in its own copy of the repository.", ("--worktree/--no-worktree",), digest="given")]
    base: Annotated[_Text, Option(TEXT("REF"), "Start the worktree from this commit, not from your files.")]
    setup: Annotated[_Text, Option(TEXT("COMMAND"), "Run this in the worktree first, such as 'npm ci'.")]
    copy: Annotated[_Texts, Option(TEXTS("GLOB"), "Copy these git-ignored files into the worktree.")]
    build_on: Annotated[_Runs, Option(RUNS, "Wait for that run, and start from its code.", digest="never")]
    only_write: Annotated[_Texts, Option(TEXTS("GLOB"), "Let it edit only these paths.")]
    after: Annotated[_Runs, Option(RUNS, "Wait for that run, and read its answer.", digest="never")]
    allow_failed: Annotated[_Switch, Option(SWITCH, "Start even if one of those runs fails.", digest="never")]
    idempotency_key: Annotated[_Text, Option(TEXT("KEY"), "If a run with this key exists, print it and start none.")]


class _Parent(TypedDict, total=False):
    """Under a parent Pi"""

    fork: Annotated[_Switch, Option(
        SWITCH, "Start from a copy of the parent's conversation.", ("--fork/--no-fork",), digest="given")]
    notify: Annotated[_Switch, Option(
        SWITCH, "Whether its answers are delivered to the parent.", ("--notify/--no-notify",), digest="never")]
    outlive_parent: Annotated[_Switch, Option(SWITCH, "Keep working after the parent quits.")]


# fmt: on


class SpawnOptions(
    _Basic, _Model, _Asking, _Confinement, _Resources, ResumeOptions, _Verification, _Worktrees, _Parent, total=False
):
    """The command's options, as keywords. None stands for the default."""


GROUPS = (_Basic, _Verification, _Worktrees, ResumeOptions, _Model, _Asking, _Confinement, _Resources, _Parent)
OPTIONS: dict[str, Option] = {name: hint.__metadata__[0] for name, hint in SpawnOptions.__annotations__.items()}


def read_options(verb: str, given: Mapping[str, object], known: Iterable[str] = OPTIONS) -> dict[str, Any]:
    """The options that are not None, checked and in their plain form."""
    if unknown := set(given).difference(known):
        raise InputError(f"{verb} has no option {', '.join(sorted(unknown))}")
    return {name: OPTIONS[name].kind.read(name, value) for name, value in given.items() if value is not None}
