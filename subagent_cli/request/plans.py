"""Reading a plan: a TOML file of tasks, whose keys are the options of `spawn`."""

import os
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field, ValidationError, create_model

from ..core.errors import InputError
from ..core.values import dollars, several
from ..pi.command import PACKAGE_SOURCES
from ..store.validation import Duration, Strict, Text, problems, read_toml
from ..system.caller import Caller
from .options import OPTIONS

_Texts = Annotated[list[str], BeforeValidator(several)]
_TYPES = {"switch": bool, "text": Text, "path": Text, "texts": _Texts, "paths": _Texts}
_TYPES |= {"number": float, "whole": int, "duration": Duration}
_SPELLINGS = {"file": "files", "extension": "extensions"}
_KEYS = {name: option.kind.written for name, option in OPTIONS.items() if name != "notify"}
_KEYS |= {"prompt": "texts", "no_notify": "switch"}

# Whether a value makes sense is for `spawn` to say. Keys are aliases, since pydantic has its own use for `schema`.
_FIELDS: dict[str, Any] = {f"key_{name}": (_TYPES[kind], Field(None, alias=name)) for name, kind in _KEYS.items()}
_Options = create_model("_Options", __base__=Strict, **_FIELDS)


class Task(NamedTuple):
    name: str
    prompts: list[str]
    after: list[str]
    """The names of all that it waits for, those that it builds on included."""
    options: dict[str, Any]


def read_plan(caller: Caller, path: str) -> tuple[list[Task], float | None, list[str]]:
    """Its tasks as far as they can be read, its budget, and every problem of form. Paths start from its folder."""
    plan = read_toml(caller.reach(path))
    folder, real = os.path.dirname(os.path.normpath(caller.absolute(path))), os.path.realpath(caller.absolute(path))
    defaults, tables = plan.pop("defaults", {}), plan.pop("task", [])
    budget = plan.pop("budget", None)
    found = [f"{key}: unknown key; a plan has [defaults] and [[task]], and may begin with a budget" for key in plan]
    try:
        budget = None if budget is None else dollars("budget", budget)
    except InputError as error:
        found.append(str(error))
    if not (tables and isinstance(tables, list) and all(isinstance(table, dict) for table in [defaults, *tables])):
        return [], None, [*found, "a plan needs at least one [[task]] table, and may have one [defaults] table"]
    shared = _checked(defaults, "defaults", found)
    tasks = []
    for number, table in enumerate(tables, 1):
        name = table.get("name")
        if not isinstance(name, str) or not name:
            name = f"#{number}"
            found += [] if "name" in table else [f"task {name}: name: is required"]
        values = _located(caller, shared | _checked(table, f"task {name}", found), folder)
        values = {"idempotency_key": f"plan:{real}:{name}", **values, "name": name}
        values["notify"] = not values.pop("no_notify", False)
        after = list(dict.fromkeys([*values.get("build_on", ()), *values.pop("after", ())]))
        tasks.append(Task(name, values.pop("prompt", []), after, values))
    return tasks, budget, found


def _checked(table: dict[str, Any], where: str, found: list[str]) -> dict[str, Any]:
    """The keys that are right. What is wrong with the others is added to `found`."""
    values = {_SPELLINGS.get(key, key.replace("-", "_")): value for key, value in table.items()}
    if len(values) < len(table):
        found.append(f"{where}: a key is given twice, in two spellings")
    if "budget" in values:
        found.append(f"{where}: budget: a budget covers the whole session; put it at the top, before any table")
        del values["budget"]
    try:
        return _Options.model_validate(values).model_dump(exclude_unset=True, by_alias=True)
    except ValidationError as error:
        found += [f"{where}: {problem}" for problem in problems(error)]
        wrong = {problem["loc"][0] for problem in error.errors()}
        return _checked({key: value for key, value in values.items() if key not in wrong}, where, found)


def _located(caller: Caller, values: dict[str, Any], folder: str) -> dict[str, Any]:
    def locate(path: str) -> str:
        return path if path.startswith(PACKAGE_SOURCES) else os.path.join(folder, caller.expand(path))

    single = {key: locate(value) for key, value in values.items() if _KEYS[key] == "path"}
    return values | single | {key: list(map(locate, value)) for key, value in values.items() if _KEYS[key] == "paths"}
