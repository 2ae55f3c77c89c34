"""From a plan's tables to its tasks: one for each table, or for each of its items, with all that it waits for."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any, NamedTuple

from ..core import order
from ..core.calls import listed
from ..core.commits import from_task
from ..core.decisions import shortfall
from ..core.errors import InputError
from ..core.names import name_for
from ..core.settings import Settings
from ..store.journal import Journal
from ..store.paths import RunFolder
from ..store.plans import StoredPlan
from ..system.caller import Caller
from ..system.git import Git
from . import items, surveys
from .items import Item
from .reading import Written, located

Runs = Mapping[str, tuple[RunFolder, Settings]]
"""By their keys."""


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
    survey: str | None = None
    """The task that has given its item."""
    is_stand_in: bool = False
    """It stands for items that are not known yet."""

    @property
    def build_on(self) -> list[str]:
        return list(self.options.get("build_on", ()))

    @property
    def key(self) -> str:
        return str(self.options["idempotency_key"])


def without(tasks: Sequence[Task], names: Set[str]) -> list[Task]:
    """Nothing waits for those any more."""
    kept = []
    for task in (each for each in tasks if each.name not in names):
        if task.build_on:
            task.options["build_on"] = [name for name in task.build_on if name not in names]
        kept.append(task._replace(after=[name for name in task.after if name not in names]))
    return kept


class Tasks:
    """`tables` are the plan's, each with the `items` that were found for it, so that they are not looked for twice."""

    def __init__(
        self, caller: Caller, written: Written, plan: StoredPlan, runs: Runs, warn: Callable[[str], None], most: int
    ) -> None:
        self._most = most
        self._caller, self._folder, self._plan, self._runs, self._warn = caller, written.folder, plan, runs, warn
        self.tables, self.problems = [dict(table) for table in written.tables], list[str]()
        self.counts: dict[str, int] = {}
        """How many items each task has been given by its survey, whatever its cap."""
        self.answers: dict[str, list[Item]] = {}
        """The list of each survey that has completed."""
        self._by_name = {table["name"]: table for table in self.tables}
        tasks = list[Task]()
        for table in self.tables:
            try:
                tasks += self._of_table(table)
            except InputError as error:
                self.problems.append(f"task {table['name']}: {error}")
        self.all = self._ordered(tasks)

    def deferred(self) -> set[str]:
        """The stand-ins, and all that wait for one."""
        found = {task.name for task in self.all if task.is_stand_in}
        after, tasks = {task.name: task.after for task in self.all}, {task.name: task for task in self.all}
        for name in order.in_order(after) if found and not any(order.cycles(after)) else ():
            if found.intersection(tasks[name].after):
                found.add(name)
        return found

    def _key_of(self, table: Mapping[str, Any]) -> str:
        return str(table.get("idempotency_key", f"plan:{self._plan.id}:{table['name']}"))

    def _survey_run(self, name: str) -> RunFolder | None:
        found = self._runs.get(self._key_of(self._by_name[name]))
        return found[0] if found else None

    def _of_table(self, table: dict[str, Any]) -> list[Task]:
        name, values = table["name"], {key: value for key, value in table.items() if key not in items.KEYS}
        options: dict[str, Any] = located(self._caller, values, self._folder) | {"idempotency_key": self._key_of(table)}
        options["notify"] = not options.pop("no_notify", False)
        if takers := [each for each in self.tables if surveys.survey_of(each) == name]:
            if "schema" in table or "for_each" in table:
                raise InputError(f"it gives {takers[0]['name']} its items, so it can have no `schema` or `for_each`")
            options["schema"] = surveys.schema_for(takers)
        if "for_each" not in table:
            return [Task(name, options.pop("prompt", []), options.pop("after", []), options, name)]
        items.check_marks(values, are_from_a_model=bool(survey := surveys.survey_of(table)))
        cwd = self._caller.folder(options.get("cwd"))
        if "files" in values:  # An item is a path from the task's folder.
            starts = (
                (cwd if items.MARK in each else self._folder, self._caller.expand(each)) for each in values["files"]
            )
            options["files"] = [os.path.join(*each) for each in starts]
        for doubt in items.doubts(table["for_each"], values):
            self._warn(f"task {name}: {doubt}")
        found = self._from_survey(table, survey) if survey else self._known_items(table, cwd)
        if len(found or ()) > self._most:
            raise InputError(f"it has {len(found or ())} items, but limits.per_session leaves room for {self._most}")
        tasks, squash = [], self._subject(table, found or []) if table.get("squash") else None
        for item in [Item("item", "")] if found is None else found:
            own = options | items.with_item(options, item.text)
            own["name"] = name if found is None else name_for(name, item.label)
            own["idempotency_key"] += f":{item.text}"
            tasks.append(
                Task(
                    own["name"],
                    own.pop("prompt", []),
                    own.pop("after", []),
                    own,
                    name,
                    item.text,
                    squash,
                    survey,
                    found is None,
                )
            )
        return tasks

    def _known_items(self, table: dict[str, Any], cwd: str) -> list[Item]:
        if "items" not in table:
            prefix, written = f"{self._key_of(table)}:", table["for_each"]
            earlier = [each.item for key, (_, each) in self._runs.items() if each.item and key == prefix + each.item]
            if isinstance(written, dict):
                texts = items.lines_of(os.path.join(self._folder, self._caller.expand(written["from_file"])))
            else:
                base = self._plan.start or table.get("base")
                texts = items.find_items(Git(cwd, self._caller.env), written, base, earlier, self._by_name)
            if not (kept := items.without(texts, table.get("exclude", ()), are_folders=str(written).endswith("/"))):
                raise InputError("exclude: no item is left")
            table["items"] = kept
        return [Item(text, text) for text in table["items"]]

    def _from_survey(self, table: dict[str, Any], survey: str) -> list[Item] | None:
        """None until the survey has completed. The items outlast its run."""
        if survey not in self._by_name:
            raise InputError(f"for_each: no task is named {survey}")
        run, earlier = self._survey_run(survey), self._plan.surveyed.get(survey)
        found = surveys.answer_of(run) if run and not earlier else None
        if earlier or (earlier is not None and not run):
            found = [Item(*each) for each in earlier]
        if found is None:
            return None
        self.answers[survey] = found
        found = surveys.as_paths(found) if surveys.claims_items(table) else found
        allowed = set(items.without([word for each in found for word in each], table.get("exclude", ())))
        kept = [each for each in found if allowed.issuperset(each)]
        self.counts[table["name"]] = len(kept)
        return kept[: table.get("max_items", surveys.MOST_ITEMS)]

    def _subject(self, table: Mapping[str, Any], found: Sequence[Item]) -> str:
        every = written if isinstance(written := table["for_each"], str) else listed([each.label for each in found], 3)
        return from_task("\n".join(table.get("prompt", ())).replace(items.MARK, every), table["name"]).subject

    def _ordered(self, tasks: list[Task]) -> list[Task]:
        """To wait for a `for_each` is to wait for all of its items, or for its survey if it has none."""
        runs = defaultdict[str, list[str]](list, {task.name: [task.name] for task in tasks})
        for task in (each for each in tasks if each.name != each.table):
            runs[task.table].append(task.name)
        wrong = ((task.table, name) for task in tasks for name in (*task.build_on, *task.after) if name not in runs)
        self.problems += (
            f"task {table}: after: no task is named {name}"
            for table, name in dict.fromkeys(wrong)
            if name not in self._by_name
        )
        empty = {name: surveys.survey_of(self._by_name[name]) for name, count in self.counts.items() if not count}
        failed = {task.name: task.survey for task in tasks if task.is_stand_in and self._has_failed(task.survey or "")}
        ordered = []
        for task in tasks:
            itemless = empty | failed if task.options.get("allow_failed") else empty
            build_on = [run for name in task.build_on if name not in itemless for run in runs.get(name, ())]
            after = [
                run
                for name in (*task.build_on, *task.after)
                for run in ([itemless[name]] if name in itemless else runs.get(name, ()))
            ]
            if task.build_on:
                task.options["build_on"] = list(dict.fromkeys(build_on))
            ordered.append(task._replace(after=list(dict.fromkeys(filter(None, after)))))
        return ordered

    def _has_failed(self, survey: str) -> bool:
        return bool((run := self._survey_run(survey)) and shortfall(Journal(run).refresh()))
