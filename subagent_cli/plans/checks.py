"""The problems that a plan can have beyond its form."""

import os
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from ..core import order
from ..core.errors import InputError
from ..core.settings import Order, Settings
from ..request.config import load_config
from ..request.idempotency import modelless_digest, request_digest
from ..request.models import with_model
from ..request.options import read_options
from ..request.sandbox_options import check_plans_paths
from ..request.schemas import is_same_schema, load_schema
from ..session.claims import rivals
from ..store.journal import Journal
from ..store.paths import RunFolder, SessionFolder
from ..system.caller import Caller
from ..system.claims import Claim
from .finding import asks_the_same
from .reading import Written
from .tasks import Task

_SHOWN = 3


def list_problems(caller: Caller, written: Written) -> Iterator[str]:
    """Where all is sandboxed, a list is held to the same bounds as an attached file."""
    sources = (table["for_each"] for table in written.tables if isinstance(table.get("for_each"), dict))
    lists = [os.path.join(written.folder, caller.expand(each["from_file"])) for each in sources if "from_file" in each]
    try:
        if lists and load_config(caller).always:
            check_plans_paths(caller, written.path, lists)
    except InputError as error:
        yield str(error)


def in_short(problems: list[tuple[str, str]], tables: dict[str, str]) -> Iterator[str]:
    """A mistake in a `for_each` is one in each of its items, and a few of those show it."""
    shown, passed = defaultdict[str, set[str]](set), Counter[str]()
    for name, problem in dict.fromkeys(problems):
        table = tables[name]
        if name == table or (len(shown[table]) < _SHOWN and problem not in shown[table]):
            shown[table].add(problem)
            yield f"task {name}: {problem}"
        else:
            passed[table] += 1
    yield from (f"task {table}: its other items have {count} more" for table, count in passed.items())


def is_edited(caller: Caller, task: Task, run: RunFolder, settings: Settings, *, was_moved: bool) -> bool:
    """Whether the task has changed, and can start afresh. Raises if it has changed and cannot."""
    state, has_worker = Journal(run).snapshot()
    has_got_nowhere = (state.has_ended or not has_worker) and (not state.has_completed or state.is_left_out)
    if was_moved:  # The digest of a request holds its old paths.
        is_same, only_prompt = asks_the_same(run, task.prompts), True
    else:
        options = read_options("spawn", task.options)
        cwd, stored, key = caller.folder(options.get("cwd")), settings.verification.schema, settings.key
        same_schema = "schema" not in options or is_same_schema(load_schema(caller, options["schema"]), stored)
        assert key
        is_same = same_schema and key.request == request_digest(task.prompts, cwd, task.options)
        if (
            not is_same
            and same_schema
            and state.has_begun
            and key.modelless == modelless_digest(task.prompts, cwd, task.options)
        ):
            _check_model(run, settings, options)
            return False
        has_other_prompt = not asks_the_same(run, task.prompts)  # All that an earlier release's run can tell.
        only_prompt = same_schema and (
            key.promptless == request_digest((), cwd, task.options) if key.promptless else has_other_prompt
        )
    if is_same or not state.has_begun or (only_prompt and has_got_nowhere):
        return not is_same
    if only_prompt and task.item is not None:  # The new prompt is for the items that have failed, or are yet to come.
        return False
    if only_prompt:
        now = "has completed" if state.has_completed else "is under way"
        raise InputError(
            f"its prompt has changed since it ran as {run.handle}, which {now}. "
            f"To run it again, rename the task; to tell {run.handle} more, undo the change and use `subagent send`"
        )
    raise InputError(
        f"it, or its folder, has changed since it ran as {run.handle}. To run it again, rename the task; "
        f"to continue {run.handle}, undo the change and use `subagent send` or `subagent resume --model`"
    )


def _check_model(run: RunFolder, settings: Settings, options: Mapping[str, Any]) -> None:
    model = {name: options[name] for name in ("provider", "model", "thinking") if name in options}
    wanted = with_model(settings.models, model.get("provider"), model.get("model"), model.get("thinking"))
    names = (settings.models.name, *(choice.model for choice in settings.models.choices[:1]))
    if wanted.thinking != settings.models.thinking or not (wanted.name in names or wanted.model in names):
        flags = shlex.join(word for name, value in model.items() for word in (f"--{name}", value))
        raise InputError(f"the task's model has changed since it ran; first run `subagent resume {run.handle} {flags}`")


def build_problems(tasks: list[Task], settings: dict[str, Settings]) -> Iterator[tuple[str, str]]:
    for task in (each for each in tasks if each.name in settings):
        if task.squash and not settings[task.name].worktree:
            yield task.name, "squash: only runs with a worktree become commits; give the plan a `branch`"
        for name in (each for each in task.build_on if each in settings):
            if not settings[name].repository:
                yield task.name, f"build_on: {name} has no worktree; give it one, or use `after`"
                break
            if settings[name].repository != settings[task.name].repository:
                yield task.name, f"build_on: {name} is in another repository"
                break


def order_problems(tasks: list[Task], cycles: list[list[str]]) -> Iterator[tuple[str, str]]:
    names, keys = Counter(task.name for task in tasks), Counter(task.options["idempotency_key"] for task in tasks)
    yield from ((cycle[0], f"after: the task waits for itself, in a cycle of {', '.join(cycle)}") for cycle in cycles)
    for task in tasks:
        if task.name != task.table and names[task.name] > 1:
            yield task.name, "another task has this item's name"
        elif keys[task.options["idempotency_key"]] > names[task.name]:
            yield task.name, "idempotency_key: another task has the same key"


def claim_problems(
    caller: Caller,
    folder: SessionFolder,
    new: dict[str, Settings],
    after: order.Graph,
    started: dict[str, str],
    tables: dict[str, str],
) -> Iterator[tuple[str, str]]:
    claimants = {name: each for name, each in new.items() if each.access.only_write and not each.repository}
    claims, clashing = {name: Claim(*each.claims[-1]) for name, each in claimants.items()}, set[tuple[str, str]]()
    for one, other in order.side_by_side(list(claimants), after):
        pair = (tables[one], tables[other])
        if pair not in clashing and (path := claims[one].shared_path(claims[other], caller.env)):
            clashing.add(pair)
            yield other, f"only_write overlaps that of {one}: both could write {path}; order them with `after`"
    for name, settings in claimants.items():
        earlier = order.before(name, after) if started else ()
        waiting = settings._replace(order=Order(after=[started[each] for each in earlier if each in started]))
        yield from ((name, complaint) for _, complaint in rivals(caller, folder.home, "", waiting))
