"""One role file, checked and put into our own words."""

import os
import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, BeforeValidator, Field, NonNegativeInt, ValidationError

from ..core.durations import parse_duration
from ..core.errors import InputError
from ..core.limits import Limits
from ..core.models import THINKING_LEVELS, split_thinking
from ..core.permissions import BUILT_IN_TOOLS, READ_ONLY_TOOLS
from ..store.files import read_text
from ..store.validation import Duration, DurationOrOff, problems
from ..system.caller import PROCESS, Caller
from . import tools
from .frontmatter import Value, plain_key, read_block, split
from .permissions import READ_ONLY_KEYS, TABLES, Permissions, read_permissions

_TABLE = r"""\{|["']?[\w*.-]+["']?:\s"""
_AS_WRITTEN = (
    "setup",
    "check",
    "goal",
    "review",
    "max_fixes",
    "max_quiet",
    "retry_for",
    "fallback_model",
    "can_ask",
    "sandbox",
)
_OPTIONS = (*_AS_WRITTEN, "tools", "schema", "worktree", "fork")
_SPELLINGS = {
    "allowedtools": "tools",
    "disallowedtools": "exclude_tools",
    "denytools": "exclude_tools",
    "effort": "thinking",
    "systempromptmode": "prompt_mode",
    "systemprompt": "prompt_mode",
    "maxturns": "max_steps",
    "timeout": "max_time",
    "inheritcontext": "fork",
}

_Names = Annotated[
    list[str],
    BeforeValidator(lambda value: re.findall(r"[^,\s](?:[^,]*[^,\s])?", value) if isinstance(value, str) else value),
]
_Tools = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


_Choice = Annotated[bool | _Names, Field(union_mode="left_to_right")]


class _Fields(BaseModel):
    name: Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,64}$")] | None = None
    description: str = ""
    enabled: bool = True
    tools: _Tools | None = None
    exclude_tools: _Tools = []
    hide_ignored: bool = False
    model: str | None = None
    thinking: str | None = None
    prompt_mode: Literal["append", "replace"] = "append"
    isolated: bool = False
    extensions: _Choice = True
    exclude_extensions: _Names = []
    skills: _Choice = True
    max_cost: Annotated[float, Field(ge=0, allow_inf_nan=False)] = 0
    max_total_tokens: NonNegativeInt = 0
    max_time: Duration = 0
    timeout_ms: NonNegativeInt = 0
    max_steps: NonNegativeInt = 0
    worktree: bool = False
    isolation: str | None = None
    fork: bool = False
    default_context: str | None = None
    setup: str | None = None
    check: str | None = None
    schema_file: str | None = None
    goal: str | None = None
    review: str | None = None
    protect: _Names = []
    max_fixes: NonNegativeInt | None = None
    max_quiet: DurationOrOff | None = None
    retry_for: Duration | None = None
    fallback_model: _Names = []
    can_ask: bool = False
    sandbox: bool = False


_FIELDS = {plain_key(name): name for name in _Fields.model_fields} | _SPELLINGS | {"schema": "schema_file"}
# A key that is known ends a description that has run on, even if it means nothing here.
_KNOWN = {*_FIELDS, *TABLES, *READ_ONLY_KEYS, "color"}


@dataclass
class Role:
    """A role. `tools` is None for Pi's defaults, and `extensions` and `skills` for all that Pi finds."""

    OPTIONS: ClassVar = (*Limits._fields, *_OPTIONS)
    """The options of `spawn` that a role gives, each by its attribute of that name."""

    name: str
    source: str
    path: str
    description: str = ""
    replaces: str | None = None
    enabled: bool = True
    instructions: str = ""
    prompt_mode: str = "append"
    tools: list[str] | None = None
    exclude_tools: list[str] = field(default_factory=list)
    hide_ignored: bool = False
    model: str | None = None
    thinking: str | None = None
    extensions: list[str] | None = None
    exclude_extensions: list[str] = field(default_factory=list)
    skills: list[str] | None = None
    max_cost: float | None = None
    max_total_tokens: int | None = None
    max_time: float | None = None
    max_steps: int | None = None
    worktree: bool = False
    fork: bool = False
    check: str | None = None
    schema: str | None = None
    goal: str | None = None
    max_fixes: int | None = None
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    setup: str | None = None
    retry_for: float | None = None
    fallback_model: list[str] = field(default_factory=list)
    can_ask: bool = False
    sandbox: bool = False
    ask: list[str] = field(default_factory=list)
    review: str | None = None
    protect: list[str] = field(default_factory=list)
    max_quiet: float | None = None

    def locate(self, written: str, caller: Caller = PROCESS) -> str:
        """A path starts from the role file's folder. A name, or a package such as `npm:x` or `@a/b`, stays as it is."""
        path = os.path.join(os.path.dirname(self.path), caller.expand(written))
        return path if os.path.exists(path) or ("/" in written and not re.match(r"@|\w+:", written)) else written

    def deny(self, names: list[str]) -> None:
        self.exclude_tools = list(dict.fromkeys([*self.exclude_tools, *names]))
        if self.tools is not None or "*" in names:
            self.tools = [tool for tool in self.tools or () if not any(fnmatchcase(tool, name) for name in names)]


def read_role(path: str, source: str, caller: Caller = PROCESS) -> Role:
    """A file that cannot be read gives a role with an `error`, under the name that it seems to have."""
    role = Role(re.sub(r"(?i)\.md$", "", os.path.basename(path)), source, path)
    try:
        if not os.path.isfile(path):
            raise ValueError("it is not a regular file" if os.path.exists(path) else "it is a broken symbolic link")
        with open(path, encoding="utf-8", errors="replace") as file:
            if named := re.search(r"""(?m)^name:[ \t]*["']?([^"'#\n]*[^"'#\s])""", file.read(4096)):
                role.name = named[1]
        lines, role.instructions = split(read_text(path))
        values = read_block(lines, _KNOWN, TABLES)
        _fill(role, _Fields.model_validate(_by_field(values)), caller)
        _restrict(role, read_permissions(values, is_sandboxed=role.sandbox))
    except ValidationError as error:
        role.error = f"{path}: {'; '.join(problems(error))}"
    except ValueError as error:
        role.error = f"{path}: {error}"
    except RecursionError:
        role.error = f"{path}: a list cannot hold a list"
    except OSError as error:
        role.error = f"cannot read {path}: {error.strerror}"
    except InputError as error:
        role.error = str(error)
    return role


def _by_field(values: dict[str, Value]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in values.items():
        if not (name := _FIELDS.get(key)):
            continue
        if name in ("tools", "exclude_tools") and isinstance(value, str) and re.match(_TABLE, value):
            if name != "tools":
                raise ValueError(f"{name} must be a list of names, not a table")
            value, off = tools.from_table(value)
            fields["exclude_tools"] = [*fields.get("exclude_tools", ()), *off]
        if name == "exclude_tools":
            fields[name] = [*fields.get(name, ()), *([value] if isinstance(value, str) else value)]
        elif name in fields:
            raise ValueError(f"{name} is given twice, in two spellings")
        elif value not in ("", "null", "~") or name in ("tools", "extensions", "skills"):
            fields[name] = value
    return fields


def _fill(role: Role, fields: _Fields, caller: Caller) -> None:
    for name in ("enabled", "prompt_mode", "hide_ignored", "exclude_extensions", "protect", *_AS_WRITTEN):
        setattr(role, name, getattr(fields, name))
    role.name, role.description = fields.name or os.path.basename(role.path)[:-3], fields.description.strip()
    role.tools, dropped = (None, []) if fields.tools is None else tools.allowed(fields.tools)
    if dropped:
        role.warnings.append(f"{role.path}: dropped tools that Pi does not have: {', '.join(dropped)}")
    role.deny(tools.denied(fields.exclude_tools))
    model, suffix = split_thinking(fields.model or "inherit")
    role.model = None if model == "inherit" else model
    thinking = (fields.thinking or "inherit").lower()
    role.thinking = {"inherit": suffix, "false": "off"}.get(thinking, thinking)
    if role.thinking not in (None, *THINKING_LEVELS):
        raise ValueError(f"thinking: {thinking!r} is not one of {', '.join(THINKING_LEVELS)}")
    role.extensions, role.skills = (_only(each, fields.isolated) for each in (fields.extensions, fields.skills))
    role.max_cost, role.max_total_tokens = fields.max_cost or None, fields.max_total_tokens or None
    role.max_time = fields.max_time or parse_duration(fields.timeout_ms / 1000) or None
    role.max_steps = fields.max_steps or None
    role.worktree = fields.worktree or fields.isolation == "worktree"
    role.fork = fields.fork or fields.default_context == "fork"
    role.schema = fields.schema_file and os.path.join(os.path.dirname(role.path), caller.expand(fields.schema_file))


def _restrict(role: Role, permissions: Permissions) -> None:
    if permissions.is_read_only:
        role.tools = [tool for tool in READ_ONLY_TOOLS if role.tools is None or tool in role.tools]
    role.deny(permissions.denied)
    role.ask = [tool for tool in dict.fromkeys(permissions.asked) if tool in BUILT_IN_TOOLS]
    role.deny([tool for tool in permissions.asked if tool not in BUILT_IN_TOOLS])  # `--ask` needs a tool that exists.
    role.warnings += [f"{role.path}: {warning}" for warning in dict.fromkeys(permissions.warnings)]


def _only(choice: bool | list[str], isolated: bool) -> list[str] | None:
    if isolated or choice in (False, ["none"]):
        return []
    return None if isinstance(choice, bool) or choice in (["*"], ["all"]) else choice
