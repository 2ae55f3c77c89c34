"""Checking commits in a scratch worktree that is set up as the runs' own were."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from ..core.calls import failure_of, listed, one_line
from ..core.errors import SubagentError
from ..core.paths import is_within, moved
from ..core.settings import Settings
from ..pi.environment import TOOL_CHANGES, changed, unattended
from ..sandbox.box import Box
from ..sandbox.policies import policy_of
from ..store import locks
from ..store.files import entries, make_folder, open_private, remove_folder, storing
from ..store.paths import Home, RunFolder, SessionFolder
from ..system.caller import Caller
from ..system.git import LOCATING_VARIABLES
from ..system.processes import end_leftovers
from ..system.programs import Program, run_kept
from ..worktrees import copies, python
from ..worktrees.mirror import Mirror
from ..worktrees.repository import PrivateRepository, remove_folders
from ..worktrees.sharing import users_refs
from ..worktrees.storage import Storage

_OUTPUT_KEPT = 1 << 16
_ITEM = "SUBAGENT_ITEM"
_Say = Callable[[str], None]


class Candidate(NamedTuple):
    """A commit to be checked. The user's repository has the commit `below`."""

    storage: Storage
    commit: str
    below: str


class Trials:
    """The caller holds `lock`. The folder is shaped like a run's, so that its processes are found as a run's are.

    With the settings of a `sandbox`, all is confined by those.
    """

    def __init__(self, caller: Caller, home: Home, name: str, sandbox: Settings | None = None) -> None:
        self._caller, self._home, self._sandbox = caller, home, sandbox
        self._box: Box | None = None
        self._folder = _folder_of(home, name)
        self._path, self._support = f"{self._folder.path}/worktree", f"{self._folder.path}/support"
        self._commit: str | None = None
        self._warned: set[str] = set()
        self.lock = home.lock(name)

    def try_out(
        self, candidate: Candidate, check: str, runs: Sequence[Settings], own: Sequence[Settings], say: _Say
    ) -> str | None:
        """Why the commit does not pass, if it does not. Nothing of the last trial is left to help it.

        The check may need the set-up of any of the `runs`, but only a failure of the commit's `own` counts against it.
        A set-up or a check that names its item is run for each of those.
        """
        root, repository = candidate.storage.git.folder, self._check_out(*candidate, runs)
        env = changed(unattended(self._caller.env), dict.fromkeys(LOCATING_VARIABLES) | dict(TOOL_CHANGES))
        setups: dict[tuple[str, str, str | None], str | None] = {}
        for run in (*runs, *own):
            if (command := run.in_worktree.setup) and (_ITEM not in command or run in own):
                setups[command, moved(run.cwd, run.root, self._path), run.item if _ITEM in command else None] = run.item
        here = moved(here, root, self._path) if is_within(here := self._caller.folder(), root) else self._path
        mirror = Mirror(root, self._path, here, self._support)
        try:
            self._warn(say, [*filter(None, [mirror.make_python(env)])])
            for (command, cwd, _), item in setups.items():
                say(one_line(f"set-up: {command}"))
                changes = {**mirror._replace(cwd=cwd).for_setup(env), _ITEM: item}
                if failure := self._run("set-up", command, cwd, changed(env, changes)):
                    if any(each.in_worktree.setup == command for each in own):
                        return failure
                    self._warn(say, [failure.partition("\n")[0].rstrip(":")])
            git = repository.files._replace(index_file=repository.index)
            if edited := git.paths("diff", "--name-only", "--ignore-submodules", "--diff-filter=d") if setups else []:
                self._warn(say, [f"the check sees the set-up's changes, but they do not land: {listed(edited)}"])
            self._warn(say, [] if self._box else mirror.warnings(env))
            say(one_line(f"check: {check}"))
            items = dict.fromkeys(each.item for each in own) if _ITEM in check or len(own) == 1 else {}
            env = changed(env, mirror.for_tools(env))
            failures = (self._run("check", check, here, changed(env, {_ITEM: item})) for item in items or [None])
            return next(filter(None, failures), None)
        finally:
            end_leftovers(self._folder)
            if self._box:
                self._box.close()

    def clear(self) -> None:
        _clear(self._folder)

    def _check_out(self, storage: Storage, commit: str, below: str, runs: Sequence[Settings]) -> PrivateRepository:
        sandbox, path, checkout = self._sandbox, self._path, storage.git
        repository = PrivateRepository(self._caller, storage, path, self._support, sandbox and sandbox.in_sandbox.bwrap)
        with storing(path):
            for folder in (self._folder.path, path):
                make_folder(folder)
            python.drop_layer(self._support)
            refs, links = users_refs(checkout, "")
            repository.make_git(commit, None, refs | links, [below], may_push=True)
            repository.lay_out(commit, self._commit, commit)
            if self._commit:
                repository.files._replace(index_file=repository.index)("clean", "-qffdx")
            self._commit = commit
            patterns = list(
                dict.fromkeys(each for run in ([sandbox] if sandbox else runs) for each in run.in_worktree.copy)
            )
            wanted = copies.wanted(checkout, patterns, os.path.realpath(self._home.path), included=not sandbox)
            copies.copy(checkout, wanted, path)
            if sandbox:
                trial = sandbox.in_worktree._replace(path=path, repository=checkout.folder)
                policy = policy_of(self._caller, sandbox._replace(worktree=trial))
                self._box = Box(policy, self._folder, checkout, repository.mounts)
        return repository

    def _warn(self, say: _Say, warnings: Sequence[str]) -> None:
        for warning in (each for each in warnings if each not in self._warned):
            self._warned.add(warning)
            say(f"warning: {warning}")

    def _run(self, what: str, command: str, cwd: str, env: dict[str, str]) -> str | None:
        with (
            storing(self._path),
            open(open_private(f"{self._folder.path}/output", os.O_RDWR | os.O_TRUNC), "r+b") as log,
        ):
            if is_within(os.path.realpath(cwd), self._path):
                os.makedirs(cwd, exist_ok=True)
            program = Program(["/bin/sh", "-c", command], cwd, env | {"PWD": cwd})
            program = self._box.confine(program, "command") if self._box else program
            status = run_kept(self._folder, program, log)
            log.seek(max(0, log.seek(0, os.SEEK_END) - _OUTPUT_KEPT))
            failure = failure_of(what, command, status, log.read().decode(errors="replace"))
        return failure and "\n".join([failure, *(self._box.incidents() if self._box else ())])


def sweep_trials(home: Home) -> None:
    for name in entries(home.trials):
        with suppress(SubagentError), locks.exclusive(home.lock(name), timeout=0):
            _clear(_folder_of(home, name))


def _folder_of(home: Home, name: str) -> RunFolder:
    return RunFolder(SessionFolder(home, home.trials), name, os.path.realpath(f"{home.trials}/{name}"))


def _clear(folder: RunFolder) -> None:
    """End a trial's processes and delete its folder. A killed `land` may have left them."""
    if os.path.exists(folder.path):
        end_leftovers(folder)
        remove_folders(f"{folder.path}/worktree", f"{folder.path}/support")
        remove_folder(folder.path)
