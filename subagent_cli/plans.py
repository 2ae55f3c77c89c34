"""Reading a plan: a TOML file of tasks, whose keys are the options of `spawn`."""

import os
from typing import Annotated, Any, NamedTuple, cast

from pydantic import BeforeValidator, Field, ValidationError

from .options import PACKAGE_SOURCES, SpawnOptions, several
from .store.validation import Duration, Strict, Text, problems, read_toml

_Texts = Annotated[list[str], BeforeValidator(several)]
_SPELLINGS = {"file": "files", "extension": "extensions"}


class _Options(Strict):
    """Whether a value makes sense is for `spawn` to say."""

    name: Text | None = None
    prompt: _Texts | None = None
    files: _Texts | None = None
    after: _Texts | None = None
    role: Text | None = None
    cwd: Text | None = None
    provider: Text | None = None
    model: Text | None = None
    thinking: Text | None = None
    tools: _Texts | None = None
    ask: _Texts | None = None
    extensions: _Texts | None = None
    no_extensions: bool = False
    no_skills: bool = False
    no_prompt_templates: bool = False
    no_context_files: bool = False
    no_mcp: bool = False
    no_notify: bool = False
    outlive_parent: bool = False
    fork: bool = False
    idempotency_key: Text | None = None
    max_cost: float | None = None
    max_total_tokens: int | None = None
    max_time: Duration | None = None
    max_steps: int | None = None
    worktree: bool = False
    base: Text | None = None
    only_write: _Texts | None = None
    check: Text | None = None
    schema_file: Annotated[Text | None, Field(alias="schema")] = None
    goal: Text | None = None
    max_fixes: int | None = None


class Task(NamedTuple):
    name: str
    prompts: list[str]
    after: list[str]
    options: SpawnOptions


def read_plan(path: str) -> tuple[list[Task], list[str]]:
    """Its tasks, each as far as it can be read, and every problem of form. Its paths start from its own folder."""
    plan = read_toml(path)
    defaults, tables = plan.pop("defaults", {}), plan.pop("task", [])
    found = [f"{key}: unknown key; a plan has [defaults] and [[task]]" for key in plan]
    if not (tables and isinstance(tables, list) and all(isinstance(table, dict) for table in [defaults, *tables])):
        return [], [*found, "a plan needs at least one [[task]] table, and may have one [defaults] table"]
    shared = _checked(defaults, "defaults", found)
    tasks = []
    for number, table in enumerate(tables, 1):
        name = table.get("name")
        if not isinstance(name, str) or not name:
            name = f"#{number}"
            found += [] if "name" in table else [f"task {name}: name: is required"]
        values = _located(shared | _checked(table, f"task {name}", found), os.path.dirname(os.path.abspath(path)))
        values = {"idempotency_key": f"plan:{os.path.realpath(path)}:{name}", **values, "name": name}
        values["notify"] = not values.pop("no_notify", False)
        tasks.append(Task(name, values.pop("prompt", []), values.pop("after", []), cast(SpawnOptions, values)))
    return tasks, found


def _checked(table: dict[str, Any], where: str, found: list[str]) -> dict[str, Any]:
    """The keys that are right. What is wrong with the others is added to `found`."""
    values = {_SPELLINGS.get(key, key.replace("-", "_")): value for key, value in table.items()}
    if len(values) < len(table):
        found.append(f"{where}: a key is given twice, in two spellings")
    try:
        return _Options.model_validate(values).model_dump(exclude_unset=True, by_alias=True)
    except ValidationError as error:
        found += [f"{where}: {problem}" for problem in problems(error)]
        wrong = {problem["loc"][0] for problem in error.errors()}
        return _checked({key: value for key, value in values.items() if key not in wrong}, where, found)


def _located(values: dict[str, Any], folder: str) -> dict[str, Any]:
    def locate(path: str) -> str:
        return path if path.startswith(PACKAGE_SOURCES) else os.path.join(folder, os.path.expanduser(path))

    single = {key: locate(values[key]) for key in values.keys() & {"cwd", "schema"}}
    return values | single | {key: list(map(locate, values[key])) for key in values.keys() & {"files", "extensions"}}
