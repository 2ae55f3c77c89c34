"""The owner of runs."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, Self, Unpack

from .. import verbs
from ..core.durations import parse_duration
from ..core.errors import InputError, QuestionError, StorageError, SubagentError, UnknownRunError
from ..core.values import check_text, dollars, paths, switch, whole
from ..session.family import check_reach, in_reach
from ..session.steps import Idle, Steps, blocking, only
from ..store.journal import Journal
from ..store.paths import SHARED_SESSION, RunFolder, SessionFolder
from ..store.settings import load_settings
from ..system.caller import Caller, FilePath
from .run import Run, each_at_once, seconds

if TYPE_CHECKING:
    from ..plans.planning import Plan
    from ..plans.reading import Source
    from ..request.options import ResumeOptions, SpawnOptions
    from ..results.records import Applied, Budget, Grant, Landing, Removal, Report
    from ..results.turn import Turn
    from ..results.types import Status
    from ..roles.role import Role
    from ..verbs.wait import Progress
    from ..verbs.watch import Change, Watch


class Session:
    """A named group of runs. With no name: `SUBAGENT_SESSION`, else the parent agent's, else `shell`.

    `cwd` and `env` stand for the process's own working folder and environment in all that is done through it.
    """

    def __init__(
        self, name: str | None = None, *, cwd: FilePath | None = None, env: Mapping[str, str] | None = None
    ) -> None:
        if name == "":
            raise InputError("the session's name is empty")
        caller = Caller.of(cwd, env)
        home, given = caller.home, name or caller.env.get("SUBAGENT_SESSION")
        if not given:  # A child shares the session of its own run.
            own = caller.own_run(home)
            given = load_settings(own).session if own else caller.agents_session
        self.name = given or SHARED_SESSION
        self.is_named = bool(given)
        """False where `shell` is only the default, which all terminals and cron jobs share."""
        self._caller = caller._replace(session=self.name)
        self._folder = home.session(self.name)
        self._spawned: dict[str, Run] = {}
        self._batched_into: list[SessionFolder] = []
        """The sessions of the plans that this object has started."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """Stop what this object spawned. After an exception, their waiting messages are cancelled too."""
        runs, errors = self._with_later_tasks(), []
        if kind:
            reason = f"its program raised {kind.__name__}"
            verbs.stop.mark_stopped(self._caller, [run._folder for run in runs], cancel=reason)
        self.stop(runs, on_error=lambda _, error: errors.append(error))
        for error in errors:
            if not kind and not isinstance(error, UnknownRunError):
                raise error

    def __repr__(self) -> str:
        return f"Session({self.name!r})"

    def spawn(self, *prompts: str, **options: Unpack[SpawnOptions]) -> Run:
        """Start a child. This returns once its task is stored, and it has started or waits its turn."""
        after = [run._reach(only_looks=True) for run in self._each(options.get("after") or ())]
        build_on = [run._reach(only_looks=True) for run in self._each(options.get("build_on") or ())]
        request = verbs.spawn.SpawnRequest(prompts, options, after, build_on)
        folder, warnings = verbs.spawn.spawn(self._caller, self._folder, request)
        schema = options.get("schema")
        run = Run(folder, self._caller, warnings, schema if isinstance(schema, type) else None)
        self._spawned[run.handle] = run
        return run

    def check_plan(
        self, plan: Source, *, shard: str | None = None, on_warning: Callable[[str], None] | None = None
    ) -> dict[str, Run | None]:
        """A plan's tasks by name, each with its run if it has one already. Raises one error with every problem."""
        checked = self._checked(plan, shard, on_warning)
        return {step.task.name: step.run and self._run(step.run) for step in (*checked.steps, *checked.later)}

    def batch(
        self,
        plan: Source,
        *,
        shard: str | None = None,
        on_error: Callable[[Run, SubagentError], None] | None = None,
        on_earlier: Callable[[str, bool], None] | None = None,
        on_warning: Callable[[str], None] | None = None,
        progress: Callable[[str], None] | None = None,
    ) -> dict[str, Run]:
        """Spawn a plan's tasks, and resume those of an earlier start that fell short. Returns the runs by name.

        The plan is a file, or a dict of what that would hold. A `shard` such as "2/8" is one part of it.
        `on_earlier` gets the name of each task that had a run already, and whether that was resumed.
        If no session is named, the plan gets its own.
        """
        runs: dict[str, Run] = {}
        with verbs.batch.starting(self._caller, plan), ExitStack() as stack:
            checked = self._checked(plan, shard, on_warning)
            self._batched_into.append(self._folder.home.session(checked.stored.session))
            started = verbs.batch.start(checked, progress or _ignore, on_warning or _ignore)
            for name, folder, warnings, resumed, error in stack.enter_context(closing(started)):
                run = runs[name] = self._spawned.setdefault(folder.handle, Run(folder, self._caller, warnings))
                if error and not on_error:
                    raise error
                if error and on_error:
                    on_error(run, error)
                if resumed is not None and on_earlier:
                    on_earlier(name, resumed)
        return {step.task.name: runs[step.task.name] for step in checked.steps}

    def latest_plan(self) -> Session | None:
        """The session of the plan that this object last started, or else of this repository's or folder's latest."""
        if not (name := verbs.finding.session_of_latest_plan(self._caller, self._batched_into)):
            return None
        other = Session(name, cwd=self._caller.given_cwd, env=self._caller.given_env)
        other._spawned = self._spawned
        return other

    def wait_for_landing(
        self, timeout: float | str | None = None, *, progress: Callable[[str], None] | None = None
    ) -> Report:
        """The report, once its plan has ended and all has landed that can. `progress` is told why landing waits."""
        return only(blocking(self._waiting_for_landing(timeout, progress)))

    def land(
        self,
        runs: Iterable[Run | str] | None = None,
        *,
        branch: str | None = None,
        check: str | None = None,
        fix: bool = False,
        group: int = 1,
        verify: bool = True,
        onto: str | None = None,
        progress: Callable[[str], None] | None = None,
        on_landing: Callable[[Landing], None] | None = None,
    ) -> list[Landing]:
        """Put these runs on a branch, a commit each; or with None, all the session's worktree runs.

        The branch and the check are by default the plan's, or else the checks are the runs' own.
        With `onto`, the branch is first made again on that commit.
        `group` runs share one check. A run that is left out is returned too.
        `progress` gets a line for each step, and `on_landing` each result as soon as it is final.
        """
        owner = self._meant()
        folders = [run._open() for run in dict.fromkeys(owner.runs() if runs is None else self._each(runs))]
        name = verbs.land.plans_branch(folders) if branch is None else check_text(branch, "--branch")
        check = check if check in (None, "") else check_text(check, "--check")
        onto = None if onto is None else check_text(onto, "--onto")
        how = verbs.land.How(name, check, switch("fix", fix), whole("group", group), switch("verify", verify), onto)
        listeners = verbs.land.Listeners(progress or _ignore, on_landing or _ignore)
        return verbs.land.land(
            self._caller, verbs.land.with_worktrees(folders) if runs is None else folders, how, listeners
        )

    def budget(self) -> Budget:
        """Its budget, and what it has spent."""
        owner = self._with_budget()
        return verbs.budget.budget(owner._caller, owner._folder)

    def set_budget(self, amount: float | None) -> Budget:
        """In US dollars, for all that the session has spent and will spend. None clears it."""
        owner = self._with_budget()
        verbs.budget.set_budget(owner._caller, owner._folder, None if amount is None else dollars("a budget", amount))
        return owner.budget()

    def report(self) -> Report:
        """The plan's branch, what needs a person, and what became of each run."""
        owner = self._meant()
        return verbs.report.report(owner._caller, owner._folder)

    def pull_request(self) -> str:
        """The description of a pull request for the branch, as Markdown."""
        owner = self._meant()
        return verbs.pull_request.pull_request(owner._caller, owner._folder)

    def resume(
        self,
        runs: Iterable[Run | str] | None = None,
        *,
        provider: str | None = None,
        model: str | None = None,
        thinking: str | None = None,
        rebind: bool = False,
        fresh: bool = False,
        on_warning: Callable[[Run, str], None] | None = None,
        on_error: Callable[[Run, SubagentError], None] | None = None,
        **options: Unpack[ResumeOptions],
    ) -> list[Run]:
        """Resume these; or with None, all that need it and that nobody stopped. Returns those that were resumed.

        The oldest comes first, so that none finds a run that it waits for still failed. With `fresh`, each starts its
        task again, and `on_warning` is told where its earlier work is.
        """
        changes = {"provider": provider, "model": model, "thinking": thinking, **options}
        resumed, errors, rebind = set[Run](), list[SubagentError](), switch("rebind", rebind)
        report = on_error or (lambda _, error: errors.append(error))
        chosen = _oldest_first(self._meant().runs() if runs is None else self._each(runs))
        folders = set(in_reach(self._caller, [run._folder for run in chosen]))
        with verbs.resume.together(folders):
            for run in chosen:
                try:
                    if runs is not None or verbs.resume.needs_resuming(run._reach(), changes):
                        how: dict[str, Any] = {
                            "rebind": rebind,
                            "awake": len(chosen) == 1,
                            "lifts_pause": runs is not None,
                        }
                        how |= {"again": runs is None, "fresh": verbs.fresh.Fresh() if switch("fresh", fresh) else None}
                        for warning in verbs.resume.resume(self._caller, run._open(), changes, **how):
                            if on_warning:
                                on_warning(run, warning)
                        resumed.add(run)
                except SubagentError as error:
                    report(run, error)
        landing = set(verbs.resume.start_landing(self._caller, folders))
        if errors:
            raise errors[0]
        return [run for run in chosen if run in resumed or run._folder in landing]

    def roles(self, cwd: FilePath | None = None) -> list[Role]:
        """The roles that a child in this folder could have. A file that cannot be read gives one with an `error`."""
        return verbs.roles.roles(self._caller, cwd)

    def grants(self, *, all_sessions: bool = False) -> list[Grant]:
        """The calls that `approve(remember=True)` has allowed, and that have not expired."""
        return verbs.grants.grants(self._sessions(all_sessions))

    def revoke(self, grant: str, *, all_sessions: bool = False) -> list[Grant]:
        """Revoke the grant with this id, or with "all", every one. Returns those that it revoked."""
        return verbs.grants.revoke(self._sessions(all_sessions), grant)

    def get(self, run: str) -> Run:
        """The run with this handle, in any session; or else the one of this session or its plan with this name."""
        if folder := self._folder.home.find(run):
            check_reach(self._caller, folder, only_looks=True)
            return self._run(folder)
        return self._run(verbs.finding.run_named(self._caller, self._folder, run, in_plans=not self.is_named))

    def statuses(
        self,
        *,
        all_sessions: bool = False,
        grep: str | None = None,
        here: bool = False,
        on_damaged: Callable[[StorageError], None] | None = None,
    ) -> list[Status]:
        """The status of each run, oldest first. One that cannot be read goes to `on_damaged`, or is passed over.

        `grep` keeps those with this text in their name, task or answers, and `here` those of this repository.
        """
        found, folders, here = [], self._folders(all_sessions), switch("here", here)
        if grep is not None or here:
            wanted = None if grep is None else check_text(grep, "--grep")
            folders = verbs.search.matching(self._caller, folders, wanted, here=here)
        for folder in folders:
            try:
                found.append(Run(folder, self._caller).status())
            except UnknownRunError:
                continue
            except StorageError as error:
                if on_damaged:
                    on_damaged(error)
        return sorted(found, key=lambda status: status.created_at)

    def runs(self) -> list[Run]:
        """This session's runs, oldest first. One that cannot be read comes last, and raises when it is used."""
        batched = (run for session in {*self._batched_into} - {self._folder} for run in session.runs())
        return _oldest_first(map(self._run, [*self._folders(), *batched]))

    def wait(
        self, runs: Iterable[Run], timeout: float | str | None = None, *, progress: Progress | None = None
    ) -> list[Turn]:
        """The last turn of each, in the order given, once all have ended."""
        return only(blocking(self._waiting(runs, timeout, progress)))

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
        return blocking(self._completing(runs, timeout, in_order, progress, on_error))

    def stop(self, runs: Iterable[Run], *, on_error: Callable[[Run, SubagentError], None] | None = None) -> list[Run]:
        """Stop these together, so that none that is queued starts in a slot just freed. Returns those stopped."""
        runs = self._each(runs)
        verbs.stop.mark_stopped(self._caller, [run._reach() for run in runs])
        return list(each_at_once(runs, Run.stop, on_error))

    def prune(
        self,
        older_than: float | str = "7d",
        *,
        all_sessions: bool = False,
        force: bool = False,
        dry_run: bool = False,
        on_error: Callable[[Run, SubagentError], None] | None = None,
        on_kept: Callable[[Run, str], None] | None = None,
    ) -> list[Removal]:
        """Delete the finished runs that were not used in that time, and return them. `on_kept` hears of the rest."""
        age, force = parse_duration(older_than), switch("force", force)
        all_sessions, dry_run = switch("all_sessions", all_sessions), switch("dry_run", dry_run)
        if not (dry_run or self._caller.own_run(self._folder.home)):
            home = self._folder.home
            verbs.prune.sweep(self._caller, home, home.sessions() if all_sessions else [self._folder])
        runs = [Run(folder, self._caller) for folder in self._folders(all_sessions)]
        needed = verbs.prune.needed(self._folder.home, [run._folder for run in runs])
        prune = partial(verbs.prune.prune, self._caller, age=age, force=force, dry_run=dry_run)
        results = each_at_once(runs, lambda run: needed.get(run.handle) or prune(run._folder), on_error)
        for run in runs:
            if on_kept and isinstance(reason := results.get(run), str):
                on_kept(run, reason)
        return [result for result in results.values() if result and not isinstance(result, str)]

    def kept_worktrees(self, *, all_sessions: bool = False) -> list[str]:
        """The paths of the worktrees that have outlived their runs."""
        home, session = self._folder.home, None if switch("all_sessions", all_sessions) else self._folder
        return [] if self._caller.own_run(home) else verbs.prune.kept_worktrees(home, session)

    def delete_worktree(self, path: FilePath) -> None:
        """Delete one of those, with its branch and all the work in it."""
        verbs.prune.delete_kept(self._caller, self._folder.home, self._kept(path))

    def apply_ignored(self, path: FilePath, *, exclude: str | Sequence[str] = ()) -> Applied:
        """Copy the ignored files that a child made from one of those, as `Run.apply` does with `ignored`."""
        patterns = paths("exclude", exclude or ())
        return verbs.apply.apply_kept(self._caller, self._folder.home, self._kept(path), exclude=patterns)

    def watch(
        self,
        runs: Sequence[Run] = (),
        *,
        all_sessions: bool = False,
        on_damaged: Callable[[StorageError], None] | None = None,
    ) -> Watch:
        """Follow these runs, or with none given, all of this session. Use the result in a `with` block."""
        everywhere = switch("all_sessions", all_sessions)
        chosen = [run._reach(only_looks=True) for run in self._each(runs)]

        def covers(run: RunFolder) -> bool:
            if chosen:
                return run in chosen
            return (everywhere or run.session == self._folder) and bool(in_reach(self._caller, [run]))

        return verbs.watch.Watch(self._folder.home, lambda: chosen or self._folders(everywhere), covers, on_damaged)

    def _kept(self, path: FilePath) -> str:
        if (real := os.path.realpath(self._caller.absolute(path))) not in self.kept_worktrees(all_sessions=True):
            raise InputError(f"{path} is not a kept worktree; `subagent prune` names those")
        return real

    def _checked(self, plan: Source, shard: str | None, on_warning: Callable[[str], None] | None) -> Plan:
        return verbs.batch.check_plan(self._caller, plan, shard, on_warning or _ignore, is_named=self.is_named)

    def _with_later_tasks(self) -> list[Run]:
        """What this object has spawned, and what its plans have since."""
        runs = dict(self._spawned)
        for session in set(self._batched_into):
            runs |= {run.handle: self._run(run) for run in verbs.batch.stop_growing(self._caller, session, set(runs))}
        return list(runs.values())

    def _meant(self) -> Session:
        """With no name, that is the latest plan, unless this object has spawned runs of its own."""
        if self.is_named or any(run._folder.session == self._folder for run in self._spawned.values()):
            return self
        return self.latest_plan() or self

    def _waiting_for_landing(
        self, timeout: float | str | None, progress: Callable[[str], None] | None
    ) -> Steps[Report]:
        owner = (None if self.is_named else self.latest_plan()) or self
        yield from verbs.wait_landing.until_landed(
            owner._caller, owner._folder, None, seconds(timeout), progress or _ignore
        )
        yield owner.report()

    def _waiting(
        self, runs: Iterable[Run], timeout: float | str | None, progress: Progress | None
    ) -> Steps[list[Turn]]:
        runs, turns = self._each(runs), {}
        for step in self._completing(runs, timeout, False, progress, None):
            if isinstance(step, Idle):
                yield step
            else:
                turns[step.handle] = step
        yield [turns[run.handle] for run in runs]

    def _completing(
        self,
        runs: Iterable[Run],
        timeout: float | str | None,
        in_order: bool,
        progress: Progress | None,
        on_error: Callable[[Run, SubagentError], None] | None,
    ) -> Steps[Turn]:
        errors: list[SubagentError] = []
        report = on_error or (lambda _, error: errors.append(error))
        waits = {}
        for run in dict.fromkeys(self._each(runs)):
            try:
                waits[verbs.wait.Wait(Journal(run._reach(only_looks=True)), self._caller)] = run
            except SubagentError as error:
                report(run, error)
        turns = []
        try:
            for step in verbs.wait.as_they_end(list(waits), seconds(timeout), progress, in_order=in_order):
                if isinstance(step, Idle):
                    yield step
                elif isinstance(result := step[1], SubagentError):
                    report(waits[step[0]], result)
                else:
                    turns.append(waits[step[0]]._typed(result))
                    yield turns[-1]
        except QuestionError as error:
            error.turns = turns
            raise
        if errors:
            raise errors[0]

    def _watching(self, runs: Sequence[Run], **options: Any) -> Steps[Change]:
        with self.watch(runs, **options) as watch:
            yield from watch.steps()

    def _with_budget(self) -> Session:
        if not (owner := self._meant()).is_named:
            raise InputError(
                "a budget needs a plan or a named session, because every terminal shares the default one; "
                "put `budget = 20` at the top of a plan, or give --session NAME"
            )
        return owner

    def _each(self, runs: object) -> list[Run]:
        given = list(runs) if isinstance(runs, Iterable) and not isinstance(runs, str) else [runs]
        return [run if isinstance(run, Run) else self.get(str(run)) for run in given]

    def _run(self, folder: RunFolder) -> Run:
        """A run that was spawned here knows the pydantic model of its answers."""
        return self._spawned.get(folder.handle) or Run(folder, self._caller)

    def _sessions(self, all_sessions: bool) -> list[SessionFolder]:
        is_wide = switch("all_sessions", all_sessions) and not self._caller.is_child
        return self._folder.home.sessions() if is_wide else [self._folder]

    def _folders(self, all_sessions: bool = False) -> list[RunFolder]:
        scope = self._folder.home if switch("all_sessions", all_sessions) else self._folder
        return in_reach(self._caller, scope.runs())


def _oldest_first(runs: Iterable[Run]) -> list[Run]:
    ages = {}
    for run in runs:
        with suppress(UnknownRunError):
            try:
                ages[run] = load_settings(run._folder).created_at
            except StorageError:
                ages[run] = float("inf")
    return sorted(ages, key=ages.__getitem__)


def _ignore(_: object) -> None:
    pass
