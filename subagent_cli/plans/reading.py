"""Reading a plan: a TOML file of tasks, whose keys are the options of `spawn`."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field, ValidationError, create_model

from ..core.errors import InputError
from ..core.values import dollars, several
from ..pi.command import PACKAGE_SOURCES
from ..request.options import OPTIONS
from ..store.validation import Duration, DurationOrOff, Strict, Text, problems, read_toml
from ..system.caller import Caller
from ..system.git import Git
from . import items

_Texts = Annotated[list[str], BeforeValidator(several)]
_TYPES: dict[str, Any] = {"switch": bool, "text": Text, "path": Text, "texts": _Texts, "paths": _Texts}
_TYPES |= {
    "number": float,
    "whole": int,
    "duration": Duration,
    "limit": DurationOrOff,
    "items": Annotated[str | list[str], BeforeValidator(items.check_form)],
}
_SPELLINGS = {"file": "files", "extension": "extensions"}
_KEYS: dict[str, str] = {name: option.kind.written for name, option in OPTIONS.items() if name != "notify"}
_KEYS |= {"prompt": "texts", "no_notify": "switch", "for_each": "items"}

# Whether a value makes sense is for `spawn` to say. Keys are aliases, since pydantic has its own use for `schema`.
_FIELDS: dict[str, Any] = {f"key_{name}": (_TYPES[kind], Field(None, alias=name)) for name, kind in _KEYS.items()}
_Options = create_model("_Options", __base__=Strict, **_FIELDS)


class Task(NamedTuple):
    name: str
    prompts: list[str]
    after: list[str]
    """The names of all that it waits for, those that it builds on included."""
    options: dict[str, Any]
    table: str
    """The name in the plan, which all the items of a `for_each` share."""
    item: str | None = None

    @property
    def build_on(self) -> list[str]:
        return list(self.options.get("build_on", ()))


def read_plan(
    caller: Caller, path: str, earlier: Mapping[str, str], warn: Callable[[str], None]
) -> tuple[list[Task], float | None, list[str]]:
    """Its tasks as far as they can be read, its budget, and every problem of form. Paths start from its folder.

    `earlier` has the item of each run that the session has, by its key.
    """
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
    tasks, names = list[Task](), Counter[str]()
    for number, table in enumerate(tables, 1):
        name = table.get("name")
        if not isinstance(name, str) or not name:
            name = f"#{number}"
            if "name" not in table:
                found.append(f"task {name}: name: is required")
        names[name] += 1
        values = shared | _checked(table, f"task {name}", found) | {"name": name}
        values = {"idempotency_key": f"plan:{real}:{name}", **values}
        try:
            tasks += _tasks(caller, values, folder, earlier, warn)
        except InputError as error:
            found.append(f"task {name}: {error}")
    found += (f"task {name}: {count} tasks have this name" for name, count in names.items() if count > 1)
    return _ordered(tasks, names, found), budget, found


def _tasks(
    caller: Caller, values: dict[str, Any], folder: str, earlier: Mapping[str, str], warn: Callable[[str], None]
) -> list[Task]:
    """One, or one for each item."""
    name, written = values["name"], values.pop("for_each", None)
    located = _located(caller, values, folder)
    located["notify"] = not located.pop("no_notify", False)
    if written is None:
        return [Task(name, located.pop("prompt", []), located.pop("after", []), located, name)]
    items.check_marks(values)
    cwd, tasks = caller.folder(located.get("cwd")), []
    if "files" in values:  # An item is a path from the task's folder.
        starts = ((cwd if items.MARK in each else folder, caller.expand(each)) for each in values["files"])
        located["files"] = [os.path.join(*each) for each in starts]
    for doubt in items.doubts(written, values):
        warn(f"task {name}: {doubt}")
    known = (item for key, item in earlier.items() if key == f"{values['idempotency_key']}:{item}")
    for item in items.find_items(Git(cwd, caller.env), written, values.get("base"), known):
        own = located | items.with_item(located, item)
        own |= {"name": items.name_for(name, item), "idempotency_key": f"{own['idempotency_key']}:{item}"}
        tasks.append(Task(own["name"], own.pop("prompt", []), own.pop("after", []), own, name, item))
    return tasks


def _ordered(tasks: list[Task], tables: Counter[str], found: list[str]) -> list[Task]:
    """To wait for a `for_each` is to wait for all of its items."""
    runs = defaultdict[str, list[str]](list, {task.name: [task.name] for task in tasks})
    for task in (each for each in tasks if each.item is not None):
        runs[task.table].append(task.name)
    wrong = ((task.table, name) for task in tasks for name in (*task.build_on, *task.after) if name not in runs)
    for table, name in dict.fromkeys(wrong):
        if name not in tables:
            found.append(f"task {table}: after: no task is named {name}")

    def each_run(names: list[str]) -> list[str]:
        return list(dict.fromkeys(run for name in names for run in runs.get(name, ())))

    for task in (each for each in tasks if each.build_on):
        task.options["build_on"] = each_run(task.build_on) or task.build_on
    return [task._replace(after=each_run([*task.build_on, *task.after])) for task in tasks]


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
