"""Reading a plan: a TOML file of tasks, whose keys are the options of `spawn`."""

import json
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field, ValidationError, create_model

from ..core.errors import InputError
from ..core.values import check_text, dollars, several
from ..pi.command import PACKAGE_SOURCES
from ..request.options import OPTIONS
from ..store.files import check_depth
from ..store.validation import Duration, DurationOrOff, Strict, Text, problems, read_toml
from ..system.caller import Caller, FilePath
from . import items

_Texts = Annotated[list[str], BeforeValidator(several)]
_TYPES: dict[str, Any] = {"switch": bool, "text": Text, "path": Text, "texts": _Texts, "paths": _Texts}
_TYPES |= {
    "number": float,
    "whole": int,
    "duration": Duration,
    "limit": DurationOrOff,
    "count": Annotated[int, Field(gt=0)],
    "items": Annotated[Any, BeforeValidator(items.check_form)],
}
_SPELLINGS = {"file": "files", "extension": "extensions"}
_KEYS: dict[str, str] = {name: option.kind.written for name, option in OPTIONS.items() if name != "notify"}
_KEYS |= {
    "prompt": "texts",
    "no_notify": "switch",
    "for_each": "items",
    "squash": "switch",
    "exclude": "texts",
    "max_items": "count",
}

# Whether a value makes sense is for `spawn` to say. Keys are aliases, since pydantic has its own use for `schema`.
_FIELDS: dict[str, Any] = {f"key_{name}": (_TYPES[kind], Field(None, alias=name)) for name, kind in _KEYS.items()}
_Options = create_model("_Options", __base__=Strict, **_FIELDS)


Source = FilePath | Mapping[str, Any]
"""A plan's file, or what that would hold."""
_FROM_MARKDOWN = """\
{path} is Markdown, and a plan is TOML. To make a task of each of its open points, start a plan such as this:

  branch = "pr/checklist"

  [[task]]
  name = "survey"
  role = "explore"
  prompt = "List the unchecked boxes of this file"
  file = {quoted}

  [[task]]
  name = "box"
  for_each = {{ from_task = "survey" }}
  prompt = "{{item}}"

The recipe "From a Markdown checklist to a branch" in docs/guides/recipes.md says more."""


class Written(NamedTuple):
    """A plan's file, as far as it can be read. Each table has the defaults laid under it."""

    path: str
    """Its real path. A plan that has no file is known as `-` in the caller's folder."""
    name: str
    """As the user has written it."""
    cwd: str
    folder: str
    """The folder from which its paths start."""
    tables: Sequence[dict[str, Any]]
    problems: Sequence[str]
    budget: float | None = None
    branch: str | None = None
    check: str | None = None

    @property
    def own_keys(self) -> set[str]:
        return {table["idempotency_key"] for table in self.tables if "idempotency_key" in table}

    def first_folder(self, caller: Caller) -> str:
        """Where its first task works."""
        with suppress(InputError, LookupError):
            return caller.folder(located(caller, self.tables[0], self.folder).get("cwd"))
        return caller.folder()


def path_of(caller: Caller, source: Source) -> str:
    return f"{caller.folder()}/-" if isinstance(source, Mapping) else os.path.realpath(caller.absolute(source))


def _contents(caller: Caller, source: Source) -> dict[str, Any]:
    if isinstance(source, Mapping):
        check_depth(source := dict(source), "the plan")
        try:
            return dict(json.loads(json.dumps(source, default=os.fspath)))
        except (TypeError, ValueError) as error:
            raise InputError(f"a plan holds only text, numbers, paths, lists and dicts: {error}") from None
    if (path := os.fspath(source)).lower().endswith((".md", ".markdown")):
        raise InputError(_FROM_MARKDOWN.format(path=path, quoted=json.dumps(path)))
    return read_toml(caller.reach(path))


def read_plan(caller: Caller, source: Source) -> Written:
    plan, found, path = (
        _contents(caller, source),
        list[str](),
        "-" if isinstance(source, Mapping) else os.fspath(source),
    )
    folder = os.path.dirname(os.path.normpath(caller.absolute(path)))
    where = (path_of(caller, source), "the plan" if path == "-" else path, caller.folder(), folder)
    defaults, tables = plan.pop("defaults", {}), plan.pop("task", [])
    top = _top_of(plan, found)
    if not (tables and isinstance(tables, list) and all(isinstance(table, dict) for table in [defaults, *tables])):
        return Written(
            *where, [], [*found, "a plan needs at least one [[task]] table, and may have one [defaults] table"]
        )
    shared, read = _checked(defaults, "defaults", found), []
    for number, table in enumerate(tables, 1):
        name = table.get("name")
        if not isinstance(name, str) or not name:
            name = f"#{number}"
            if "name" not in table:
                found.append(f"task {name}: name: is required")
        read.append(values := shared | _checked(table, f"task {name}", found) | {"name": name})
        if "for_each" not in values and "for_each" not in table:
            found += (
                f"task {name}: {key}: that is only for a task with `for_each`"
                for key in ("squash", "exclude", "max_items")
                if table.get(key)
            )
    names = Counter(table["name"] for table in read)
    found += (f"task {name}: {count} tasks have this name" for name, count in names.items() if count > 1)
    return Written(*where, read, found, **top)


def _top_of(plan: Mapping[str, Any], found: list[str]) -> dict[str, Any]:
    """The keys before any table that are right. What is wrong with the others is added to `found`."""
    values: dict[str, Any] = {}
    for key, value in plan.items():
        try:
            if key == "budget":
                values[key] = dollars(key, value)
            elif key not in ("branch", "check"):
                advice = (
                    "put it in [defaults]" if key in _KEYS else "a plan may begin with a branch, a check and a budget"
                )
                found.append(f"{key}: unknown key before [defaults] and [[task]]; {advice}")
            elif not isinstance(value, str):
                found.append(f"{key}: should be text, in quotes")
            elif key == "check" and re.search(r"SUBAGENT_(ITEM|ANSWER)|(?<!\$)\{item\}", value):
                found.append("check: the plan's check has no item or answer; give such a check to the task")
            else:
                values[key] = check_text(value, key)
        except InputError as error:
            found.append(str(error))
    return values


def _checked(table: dict[str, Any], where: str, found: list[str]) -> dict[str, Any]:
    """The keys that are right. What is wrong with the others is added to `found`."""
    values = {_SPELLINGS.get(key, key.replace("-", "_")): value for key, value in table.items()}
    if len(values) < len(table):
        found.append(f"{where}: a key is given twice, in two spellings")
    for key, scope in (("budget", "a budget covers the whole session"), ("branch", "a plan has one branch")):
        if values.pop(key, None) is not None:
            found.append(f"{where}: {key}: {scope}; put it at the top, before any table")
    try:
        return _Options.model_validate(values).model_dump(exclude_unset=True, by_alias=True)
    except ValidationError as error:
        found += [f"{where}: {problem}" for problem in problems(error)]
        wrong = {problem["loc"][0] for problem in error.errors()}
        return _checked({key: value for key, value in values.items() if key not in wrong}, where, found)


def located(caller: Caller, values: dict[str, Any], folder: str) -> dict[str, Any]:
    def locate(path: str) -> str:
        return path if path.startswith(PACKAGE_SOURCES) else os.path.join(folder, caller.expand(path))

    single = {key: locate(value) for key, value in values.items() if _KEYS[key] == "path"}
    return values | single | {key: list(map(locate, value)) for key, value in values.items() if _KEYS[key] == "paths"}
