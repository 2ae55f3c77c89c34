"""Reading a plan: a TOML file of tasks, whose keys are the options of `spawn`."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field, ValidationError, create_model

from ..core.calls import listed
from ..core.commits import from_task
from ..core.errors import InputError
from ..core.values import check_text, dollars, several
from ..pi.command import PACKAGE_SOURCES
from ..request.options import OPTIONS
from ..store.plans import StoredPlan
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
_KEYS |= {"prompt": "texts", "no_notify": "switch", "for_each": "items", "squash": "switch"}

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
    squash: str | None = None
    """The subject of the one commit that the items are to become."""

    @property
    def build_on(self) -> list[str]:
        return list(self.options.get("build_on", ()))


class Written(NamedTuple):
    """A plan's file, as far as it can be read. Each table has the defaults laid under it."""

    path: str
    """Its real path."""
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
            return caller.folder(_located(caller, self.tables[0], self.folder).get("cwd"))
        return caller.folder()


def read_plan(caller: Caller, path: str) -> Written:
    plan, found = read_toml(caller.reach(path)), list[str]()
    folder, real = os.path.dirname(os.path.normpath(caller.absolute(path))), os.path.realpath(caller.absolute(path))
    defaults, tables = plan.pop("defaults", {}), plan.pop("task", [])
    top = _top_of(plan, found)
    if not (tables and isinstance(tables, list) and all(isinstance(table, dict) for table in [defaults, *tables])):
        return Written(
            real, folder, [], [*found, "a plan needs at least one [[task]] table, and may have one [defaults] table"]
        )
    shared, read = _checked(defaults, "defaults", found), []
    for number, table in enumerate(tables, 1):
        name = table.get("name")
        if not isinstance(name, str) or not name:
            name = f"#{number}"
            if "name" not in table:
                found.append(f"task {name}: name: is required")
        read.append(values := shared | _checked(table, f"task {name}", found) | {"name": name})
        if table.get("squash") is True and "for_each" not in values and "for_each" not in table:
            found.append(f"task {name}: squash: only a task with `for_each` has more than one commit")
    names = Counter(table["name"] for table in read)
    found += (f"task {name}: {count} tasks have this name" for name, count in names.items() if count > 1)
    return Written(real, folder, read, found, **top)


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


def tasks_of(
    caller: Caller, written: Written, plan: StoredPlan, earlier: Mapping[str, str], warn: Callable[[str], None]
) -> tuple[list[Task], list[str]]:
    """Its tasks, with one for each item, and their problems. `earlier` has the item of each run, by its key."""
    tasks, found = list[Task](), list[str]()
    for table in written.tables:
        values = {"idempotency_key": f"plan:{plan.id}:{table['name']}", **table}
        try:
            tasks += _tasks(caller, values, written.folder, plan.start or values.get("base"), earlier, warn)
        except InputError as error:
            found.append(f"task {table['name']}: {error}")
    return _ordered(tasks, {table["name"] for table in written.tables}, found), found


def _tasks(
    caller: Caller,
    values: dict[str, Any],
    folder: str,
    base: str | None,
    earlier: Mapping[str, str],
    warn: Callable[[str], None],
) -> list[Task]:
    """One, or one for each item."""
    name, written, squashes = values["name"], values.pop("for_each", None), values.pop("squash", False)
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
    for_all = "\n".join(values.get("prompt", ())).replace(items.MARK, listed(several(written), 3))
    squash = from_task(for_all, name).subject if squashes else None
    known = (item for key, item in earlier.items() if key == f"{values['idempotency_key']}:{item}")
    for item in items.find_items(Git(cwd, caller.env), written, base, known):
        own = located | items.with_item(located, item)
        own |= {"name": items.name_for(name, item), "idempotency_key": f"{own['idempotency_key']}:{item}"}
        tasks.append(Task(own["name"], own.pop("prompt", []), own.pop("after", []), own, name, item, squash))
    return tasks


def _ordered(tasks: list[Task], tables: Container[str], found: list[str]) -> list[Task]:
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
    for key, scope in (("budget", "a budget covers the whole session"), ("branch", "a plan has one branch")):
        if values.pop(key, None) is not None:
            found.append(f"{where}: {key}: {scope}; put it at the top, before any table")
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
