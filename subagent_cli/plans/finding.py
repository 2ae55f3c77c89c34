"""Finding a plan that has been started before, even if its file or its repository has moved since."""

import os
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from ..core.errors import SubagentError
from ..core.history import task_of
from ..core.settings import Settings
from ..session.plans import place_of
from ..store.journal import Journal
from ..store.paths import RunFolder, SessionFolder
from ..store.plans import StoredPlan, stored_plans
from ..store.roster import roster_of
from ..system.caller import Caller
from ..system.git import Git
from ..worktrees.opening import knows_any
from .items import MARK
from .reading import Written

_Runs = Sequence[tuple[RunFolder, Settings]]


def plan_for(caller: Caller, written: Written, shard: str, *, is_named: bool) -> StoredPlan:
    """As it was stored, or else a new one. Where no session is named, a new plan gets its own."""
    root, here = place_of(written.first_folder(caller)), place_of(caller.folder())
    stored = stored_plans(caller.home)
    for earlier, runs in _started(caller, stored, written):
        is_open = earlier.session == caller.session or not is_named
        if is_open and _is_same(caller, earlier, runs, written, root):
            was_moved = earlier.was_moved or (earlier.path, earlier.root) != (written.path, root)
            fresh = StoredPlan(
                earlier.session, earlier.id, shard, "", "", "", 0.0, has_own_session=earlier.has_own_session
            )
            plan = next((each for each in stored if each.name == fresh.name), fresh._replace(budget=earlier.budget))
            return plan._replace(
                path=written.path, root=root, started_in=here, started_at=time.time(), was_moved=was_moved
            )
    session = caller.session or "" if is_named else _new_session(caller, written)
    return StoredPlan(session, written.path, shard, written.path, root, here, time.time(), has_own_session=not is_named)


def asks_the_same(run: RunFolder, prompts: Sequence[str]) -> bool:
    return task_of(record.event for record in Journal(run).records()).text.startswith("\n\n".join(prompts))


def _started(caller: Caller, stored: Sequence[StoredPlan], written: Written) -> Iterator[tuple[StoredPlan, _Runs]]:
    """The plans that still have runs, the latest first. Of one that an earlier release began, only those runs tell."""
    known, own_keys = {(plan.session, plan.id): plan for plan in reversed(stored)}, written.own_keys
    groups = defaultdict[tuple[str, str], list[tuple[RunFolder, Settings]]](list)
    sessions = set(caller.home.sessions()) - _of_other_plans(caller, stored, written)
    found = (each for session in sessions for each in roster_of(caller.home).of(session))
    for run, settings in sorted(found, key=lambda each: -each[1].created_at):
        key = settings.key.text if settings.key else ""
        if key.startswith(f"plan:{written.path}:") or (key in own_keys and not settings.plan):
            groups[settings.session, written.path].append((run, settings))
        elif settings.plan and key:
            groups[settings.session, settings.plan].append((run, settings))
    for (session, id), runs in groups.items():
        first = runs[-1][1]
        root = first.repository or place_of(first.cwd)
        yield known.get((session, id)) or StoredPlan(session, id, "", id, root, root, first.created_at), runs


def _of_other_plans(caller: Caller, stored: Sequence[StoredPlan], written: Written) -> set[SessionFolder]:
    """The sessions that were made for plans which are plainly not this one, and whose runs need not be read."""
    others = {plan.session for plan in stored if plan.has_own_session and not written.own_keys}
    others -= {plan.session for plan in stored if written.path in (plan.id, plan.path) or not os.path.exists(plan.path)}
    return set(map(caller.home.session, others))


def _is_same(caller: Caller, plan: StoredPlan, runs: _Runs, written: Written, root: str) -> bool:
    """The same file needs only one task in common. Another file must have all that the plan has started."""
    tables = {table["name"]: table for table in written.tables}
    keys = {table.get("idempotency_key", f"plan:{plan.id}:{name}"): table for name, table in tables.items()}
    found = {run: keys.get(_key_of_table(settings)) for run, settings in runs}
    if root != plan.root and not (
        plan.path == written.path and os.path.exists(plan.root) and plan.session == caller.session
    ):
        with_worktree = [run.handle for run, settings in runs if settings.worktree]
        if os.path.exists(plan.root) or (with_worktree and not knows_any(Git(root, caller.env), with_worktree)):
            return False
    if plan.path == written.path or any(table and "idempotency_key" in table for table in found.values()):
        return any(found.values())
    if os.path.exists(plan.path):
        return False
    with suppress(SubagentError):
        return all(
            (table := found[run])
            and asks_the_same(run, [_filled(each, settings.item) for each in table.get("prompt", ())])
            for run, settings in runs
        )
    return False


def _key_of_table(settings: Settings) -> str:
    key = settings.key.text if settings.key else ""
    return key if settings.item is None else key.removesuffix(f":{settings.item}")


def _filled(prompt: str, item: str | None) -> str:
    return prompt if item is None else prompt.replace(MARK, item)


def _new_session(caller: Caller, written: Written) -> str:
    words = written.branch or os.path.splitext(os.path.basename(written.path))[0]
    stem = re.sub("[^a-z0-9]+", "-", words.lower())[:24].strip("-") or "plan"
    while os.path.exists(caller.home.session(name := f"{stem}-{os.urandom(2).hex()}").path):
        continue
    return name
