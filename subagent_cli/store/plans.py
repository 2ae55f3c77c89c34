"""What is kept of a plan that has been started, and of how its check has fared."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ..core.errors import StorageError
from ..core.values import digest_of
from .codec import FORMAT, decoded, encoded
from .files import entries, make_folder, read_file, remove, replace_file, storing, sync
from .paths import Home, SessionFolder


class StoredPlan(NamedTuple):
    """A plan, or one shard of it."""

    session: str
    id: str
    """The path that its file had at first. The keys of its tasks hold this."""
    shard: str
    path: str
    root: str
    """The repository in which its tasks work, or else their folder."""
    started_in: str
    """The same, for the command that started it."""
    started_at: float
    tasks: Mapping[str, str] = {}
    """The name of each task, by its key, in the plan's order."""
    handles: Mapping[str, str] = {}
    """By each key, the run that it last had."""
    has_own_session: bool = False
    unspawned: Sequence[str] = ()
    """The keys of the tasks that may not have been given a run yet."""
    deferred: Sequence[str] = ()
    """The names of the tasks that are spawned only once some surveys have completed."""
    surveys: Sequence[str] = ()
    """The keys of those surveys."""
    under_review: Sequence[str] = ()
    """The keys of the tasks that a deferred one is to review."""
    surveyed: Mapping[str, Sequence[Sequence[str]]] = {}
    """The items of each survey that has completed, by its name."""
    counts: Mapping[str, Sequence[int]] = {}
    """For each task that has its items from a survey: how many there are, and how many it may have."""
    seen: str = ""
    """How the surveys stood when their items were last looked for."""
    problem: str | None = None
    """Why the deferred tasks could not be spawned then."""
    was_moved: bool = False
    budget: float | None = None
    branch: str | None = None
    check: str | None = None
    subfolder: str = "."
    """Where in the repository the branch's check is run."""
    start: str = ""
    """The commit that its branch was at before anything landed."""
    base: str | None = None
    """The user's branch at that time."""

    @property
    def name(self) -> str:
        return digest_of(json.dumps([self.session, self.id, self.shard]))

    @property
    def goes_on_alone(self) -> bool:
        """It has more to do when a run ends."""
        return bool(self.branch or self.deferred or self.unspawned)

    @property
    def cwd(self) -> str:
        folder = os.path.normpath(f"{self.root}/{self.subfolder}")
        return folder if os.path.isdir(folder) else self.root

    def lock(self, home: Home) -> str:
        """Whoever lands its runs holds this."""
        return f"{home.path}/locks/plan-{self.name}"

    def waiting_lock(self, home: Home) -> str:
        """And this, while its branch is checked out."""
        return f"{self.lock(home)}-waits"

    def minding_lock(self, home: Home) -> str:
        """After a holder is killed, the process that keeps its landing going holds this."""
        return f"{self.lock(home)}-minded"


def save_plan(home: Home, plan: StoredPlan) -> None:
    with storing(path := _path(home, plan.name)):
        make_folder(home.plans)
        data = json.dumps({"format": FORMAT, **encoded(plan, with_defaults=False)})
        replace_file(path, data.encode(), draft=f"{home.plans}/.{os.urandom(4).hex()}")
        sync(home.plans)


def forget_plan(home: Home, plan: StoredPlan) -> None:
    for path in (_path(home, plan.name), f"{home.plans}/{plan.name}.source"):
        remove(path)


def save_source(home: Home, plan: StoredPlan, source: Mapping[str, Any]) -> None:
    """What its file held, for the tasks that are spawned when no command is running."""
    with storing(path := f"{home.plans}/{plan.name}.source"):
        make_folder(home.plans)
        replace_file(path, json.dumps(source).encode(), draft=f"{home.plans}/.{os.urandom(4).hex()}")


def read_source(home: Home, plan: StoredPlan) -> dict[str, Any]:
    try:
        return dict(json.loads(read_file(path := f"{home.plans}/{plan.name}.source")))
    except (OSError, ValueError) as error:
        raise StorageError(f"{path} cannot be read: {error}; run `subagent batch` again") from None


def read_plan(home: Home, name: str) -> StoredPlan | None:
    """None if it is damaged, or a later release's. `batch` then stores it anew."""
    with suppress(OSError, ValueError, TypeError, LookupError, AttributeError):
        fields = json.loads(read_file(_path(home, name)))
        if fields.pop("format") <= FORMAT:
            return decoded(StoredPlan, fields)
    return None


def stored_plans(home: Home) -> list[StoredPlan]:
    """The latest comes first."""
    names = (name.removesuffix(".json") for name in entries(home.plans) if name.endswith(".json"))
    return sorted(filter(None, (read_plan(home, name) for name in names)), key=lambda plan: -plan.started_at)


def plans_of(session: SessionFolder) -> list[StoredPlan]:
    return [plan for plan in stored_plans(session.home) if session.home.session(plan.session) == session]


def _path(home: Home, name: str) -> str:
    return f"{home.plans}/{name}.json"


class Verdicts(NamedTuple):
    """How a plan's check has fared on each tree that its branch has had."""

    session: SessionFolder
    check: str

    def note(self, tree: str, failure: str | None) -> None:
        with storing(path := self._path(tree)):
            make_folder(self.session.verdicts)
            replace_file(path, (failure or "").encode(errors="replace"))

    def failure(self, tree: str) -> str | None:
        """Empty if it has passed, and None if it was never run."""
        with suppress(FileNotFoundError):
            return read_file(self._path(tree)).decode(errors="replace")
        return None

    def _path(self, tree: str) -> str:
        return f"{self.session.verdicts}/{digest_of(json.dumps([self.check, tree]))}"
