"""The owner of runs."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Self, Unpack

from .core.durations import parse_duration
from .core.errors import InputError, StorageError, SubagentError, UnknownRunError
from .family import check_reach, descendants, this_run
from .results import Removal, Status, Turn
from .run import Run, each_at_once, seconds
from .store.journal import Journal
from .store.paths import Home, RunFolder
from .store.settings import load_settings

if TYPE_CHECKING:
    from .message import FilePath
    from .options import SpawnOptions
    from .roles.role import Role
    from .waiting import Progress
    from .watching import Watch


class Session:
    """A named group of runs. With no name: `SUBAGENT_SESSION`, else `PI_SESSION_ID`, else `shell`."""

    def __init__(self, name: str | None = None) -> None:
        if name == "":
            raise InputError("the session's name is empty")
        home, given = Home.current(), name or os.environ.get("SUBAGENT_SESSION")
        # A child shares the session of its own run, and sees of it only what it spawned.
        self._within = None if given else this_run(home)
        given = load_settings(self._within).session if self._within else given or os.environ.get("PI_SESSION_ID")
        self.name = given or "shell"
        self.is_named = bool(given)
        """False where `shell` is only the default, which all terminals and cron jobs share."""
        self._folder = home.session(self.name)
        self._spawned: dict[str, Run] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """Stop what this object spawned. After an exception, their waiting messages are cancelled too."""
        from .lifecycle import mark_stopped

        runs, errors = list(self._spawned.values()), []
        if kind:
            mark_stopped([run._folder for run in runs], self.name, cancel=f"its program raised {kind.__name__}")
        self.stop(runs, on_error=lambda _, error: errors.append(error))
        for error in () if kind else errors:
            if not isinstance(error, UnknownRunError):
                raise error

    def __repr__(self) -> str:
        return f"Session({self.name!r})"

    def spawn(self, *prompts: str, **options: Unpack[SpawnOptions]) -> Run:
        """Start a child. This returns once its task is stored and its tmux session exists."""
        from .preparing import prepare
        from .spawning import spawn

        handles = [run.handle for run in self._each(options.get("after") or ())]
        order = prepare(self._folder.home, self.name, prompts, options, handles)
        schema = options.get("schema")
        run = Run(spawn(self._folder, order), self.name, order.warnings, schema if isinstance(schema, type) else None)
        self._spawned[run.handle] = run
        return run

    def check_plan(self, plan: FilePath) -> dict[str, Run | None]:
        """A plan's tasks by name, each with its run if it has one already. Raises one error with every problem."""
        from .batch import check_plan

        steps = check_plan(self._folder, self.name, os.fspath(plan))
        return {step.task.name: step.run and self._run(step.run) for step in steps}

    def batch(self, plan: FilePath, *, on_error: Callable[[Run, SubagentError], None] | None = None) -> dict[str, Run]:
        """Spawn a plan's tasks, and resume those of an earlier start that fell short. Returns the runs by name."""
        from .batch import carry_on, check_plan, is_void

        runs: dict[str, Run] = {}
        for task, earlier in check_plan(self._folder, self.name, os.fspath(plan)):
            after = task.options["after"] = [runs[name].handle for name in task.after]
            if earlier and is_void(earlier, after):
                self._run(earlier).remove(force=True)
                earlier = None
            if earlier is None:
                runs[task.name] = self.spawn(*task.prompts, **task.options)
                continue
            run = runs[task.name] = self._spawned[earlier.handle] = self._run(earlier)
            try:
                carry_on(earlier, task)
            except SubagentError as error:
                if not on_error:
                    raise
                on_error(run, error)
        return runs

    def roles(self, cwd: FilePath | None = None) -> list[Role]:
        """The roles that a child in this folder could have. A file that cannot be read gives one with an `error`."""
        from .config import load_config
        from .options import working_folder
        from .pi.command import agent_folder
        from .roles.catalog import load_roles

        return load_roles(working_folder(cwd), load_config().role_dirs, agent_folder())

    def get(self, run: str) -> Run:
        """The run with this handle, in any session; or else the one run of this session with this name."""
        if folder := self._folder.home.find(run):
            return self._run(folder)
        named = _named(self._folders(), run)
        if len(named) > 1:
            handles = ", ".join(sorted(folder.handle for folder in named))
            raise InputError(f"{len(named)} runs are named {run!r}; use a handle: {handles}")
        if not named:
            others = [] if self._within else _named(self._folders(all_sessions=True), run)
            if handles := ", ".join(sorted(folder.handle for folder in others)):
                raise UnknownRunError(f"only another session has a subagent named {run!r}; use a handle: {handles}")
            raise UnknownRunError(f"no subagent has the handle or name {run!r}; see `subagent list`")
        return self._run(named[0])

    def statuses(
        self, *, all_sessions: bool = False, on_damaged: Callable[[StorageError], None] | None = None
    ) -> list[Status]:
        """The status of each run, oldest first. One that cannot be read goes to `on_damaged`, or is passed over."""
        found = []
        for folder in self._folders(all_sessions):
            try:
                found.append(Run(folder, self.name).status())
            except UnknownRunError:
                continue
            except StorageError as error:
                if on_damaged:
                    on_damaged(error)
        return sorted(found, key=lambda status: status.created_at)

    def runs(self) -> list[Run]:
        """This session's runs, oldest first. One that cannot be read comes last, and raises when it is used."""
        ages = {}
        for folder in self._folders():
            with suppress(UnknownRunError):
                try:
                    ages[folder] = load_settings(folder).created_at
                except StorageError:
                    ages[folder] = float("inf")
        return [self._run(folder) for folder in sorted(ages, key=ages.__getitem__)]

    def wait(
        self, runs: Iterable[Run], timeout: float | str | None = None, *, progress: Progress | None = None
    ) -> list[Turn]:
        """The last turn of each, in the order given, once all have ended."""
        runs = self._each(runs)
        turns = {turn.handle: turn for turn in self.as_completed(runs, timeout, progress=progress)}
        return [turns[run.handle] for run in runs]

    def as_completed(
        self,
        runs: Iterable[Run],
        timeout: float | str | None = None,
        *,
        in_order: bool = False,
        progress: Progress | None = None,
        on_error: Callable[[Run, SubagentError], None] | None = None,
    ) -> Generator[Turn, None, None]:
        """The last turn of each, as it ends.

        A run that has no answer, say because it failed to start, goes to `on_error`; without that, its error is
        raised after the others have ended.
        """
        from .waiting import Wait, as_they_end

        errors: list[SubagentError] = []
        report = on_error or (lambda _, error: errors.append(error))
        waits = {}
        for run in dict.fromkeys(self._each(runs)):
            try:
                waits[Wait(Journal(run._folder), self.name)] = run
            except SubagentError as error:
                report(run, error)
        for wait, result in as_they_end(list(waits), seconds(timeout), progress, in_order=in_order):
            if isinstance(result, Turn):
                yield waits[wait]._typed(result)
            else:
                report(waits[wait], result)
        if errors:
            raise errors[0]

    def stop(self, runs: Iterable[Run], *, on_error: Callable[[Run, SubagentError], None] | None = None) -> list[Run]:
        """Stop these together, so that none that is queued starts in a slot just freed. Returns those stopped."""
        from .lifecycle import mark_stopped

        runs = self._each(runs)
        for run in runs:
            check_reach(run._folder, "stop")
        mark_stopped([run._folder for run in runs], self.name)
        return list(each_at_once(runs, Run.stop, on_error))

    def prune(
        self,
        older_than: float | str = "7d",
        *,
        all_sessions: bool = False,
        force: bool = False,
        dry_run: bool = False,
        on_error: Callable[[Run, SubagentError], None] | None = None,
    ) -> list[Removal]:
        """Delete the runs with no worker, no unfinished work and no activity in that time. Returns them."""
        from .removal import prune, sweep

        age = parse_duration(older_than)
        if not dry_run:
            for folder in self._folder.home.sessions() if all_sessions else [self._folder]:
                sweep(folder)
        runs = [Run(folder, self.name) for folder in self._folders(all_sessions)]
        pruned = each_at_once(runs, lambda run: prune(run._folder, age, force=force, dry_run=dry_run), on_error)
        return list(filter(None, pruned.values()))

    def watch(
        self,
        runs: Sequence[Run] = (),
        *,
        all_sessions: bool = False,
        on_damaged: Callable[[StorageError], None] | None = None,
    ) -> Watch:
        """Follow these runs, or with none given, all of this session. Use the result in a `with` block."""
        from .watching import Watch

        home = self._folder.home
        return Watch(home, [run._folder for run in runs] or (home if all_sessions else self._folder), on_damaged)

    def _each(self, runs: str | Run | Iterable[str | Run]) -> list[Run]:
        given = list(runs) if isinstance(runs, Iterable) and not isinstance(runs, str) else [runs]
        return [run if isinstance(run, Run) else self.get(str(run)) for run in given]

    def _run(self, folder: RunFolder) -> Run:
        """One that was spawned here knows the pydantic model of its answers."""
        return self._spawned.get(folder.handle) or Run(folder, self.name)

    def _folders(self, all_sessions: bool = False) -> list[RunFolder]:
        if all_sessions:
            return self._folder.home.runs()
        return descendants(self._within) if self._within else self._folder.runs()


def _named(folders: Iterable[RunFolder], name: str) -> list[RunFolder]:
    found = []
    for folder in folders:
        with suppress(StorageError, UnknownRunError):
            if Journal(folder).refresh().name == name:
                found.append(folder)
    return found
