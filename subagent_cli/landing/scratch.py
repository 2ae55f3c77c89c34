"""The scratch worktree in which `land` runs set-ups, checks and hooks. It is made as the runs' own were."""

import os
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TypeVar

from ..checks.ports import Lease
from ..core.calls import FailedCommand
from ..core.changes import Change
from ..core.errors import SubagentError
from ..core.paths import is_within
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
from ..worktrees import copies, lending, python
from ..worktrees.mirror import Mirror
from ..worktrees.repository import PrivateRepository, remove_folders
from ..worktrees.sharing import users_refs
from ..worktrees.storage import Storage
from ..worktrees.worktree import Worktree

_OUTPUT_KEPT = 1 << 16
_Result = TypeVar("_Result")


class Scratch:
    """The caller holds `lock`. The folder is shaped like a run's, so that its processes are found as a run's are.

    With the settings of a `sandbox`, all is confined by those.
    """

    def __init__(self, caller: Caller, home: Home, name: str, sandbox: Settings | None, max_quiet: float) -> None:
        self.caller, self.sandbox, self.lock = caller, sandbox, home.lock(name)
        self.folder = _folder_of(home, name)
        self.path, self._support = f"{self.folder.path}/worktree", f"{self.folder.path}/support"
        self._home, self._max_quiet = home, max_quiet
        self._box: Box | None = None
        self._tree: str | None = None

    @contextmanager
    def holding(self, storage: Storage, commit: str, below: str) -> Iterator[None]:
        """For the block it has the commit, and nothing of the last to help it. The user's repository has `below`."""
        engine, checkout = self.sandbox and self.sandbox.in_sandbox.bwrap, storage.git
        self._storage, self._below, self._box = storage, below, None
        self.repository = PrivateRepository(self.caller, storage, self.path, self._support, engine, is_whole=True)
        with ExitStack() as stack:
            with storing(self.path):
                for folder in (self.folder.path, self.path):
                    make_folder(folder)
                python.drop_layer(self._support)
                is_used = bool(self._tree)
                self.stage(commit, None, commit)
                if is_used:
                    self.repository.files._replace(index_file=self.repository.index)("clean", "-qffdx")
                stack.callback((lease := Lease(self._home, self.folder.handle)).close)
            ours = dict.fromkeys(LOCATING_VARIABLES) | dict(TOOL_CHANGES) | {"PORT": str(lease.port)}
            self.env = changed(unattended(self.caller.env), ours)
            if self.sandbox:
                worktree = self.sandbox.in_worktree._replace(path=self.path, repository=checkout.folder)
                policy = policy_of(self.caller, self.sandbox._replace(worktree=worktree))
                self._box = Box(policy, self.folder, checkout, self.repository.mounts)
                stack.callback(self._box.close)
            stack.callback(end_leftovers, self.folder)
            yield

    def stage(self, head: str, branch: str | None, tree: str) -> None:
        """Give it a new git folder at `head`, with the files of `tree` staged."""
        refs, links = users_refs(self._storage.git, "")
        self.repository.make_git(head, branch, refs | links, [self._below], may_push=True)
        self.repository.lay_out(head, self._tree, tree)
        self._tree = tree

    def supply(self, runs: Sequence[Settings], first: Sequence[Worktree], last: Sequence[Worktree]) -> None:
        """Give it the copies of these runs, and before and after those the packages of these worktrees."""
        copied = (each for run in ([self.sandbox] if self.sandbox else runs) for each in run.in_worktree.copy)
        with storing(self.path):
            for tree in first:
                lending.lend(tree, self.repository)
            self.copy(list(dict.fromkeys(copied)), included=not self.sandbox)
            for tree in last:
                lending.lend(tree, self.repository)

    def copy(self, patterns: Sequence[str], *, included: bool = False) -> None:
        checkout, spared = self._storage.git, os.path.realpath(self._home.path)
        copies.copy(checkout, copies.wanted(checkout, patterns, spared, included=included), self.path)

    def edited(self) -> list[Change]:
        """The files of the commit that are no longer as it has them. Their new ids are not known."""
        git = self.repository.files._replace(index_file=self.repository.index)
        fields = git.paths("diff", "--raw", "--no-abbrev", "--no-renames", "--ignore-submodules")
        return [Change(path, *facts[1:].split()[:4]) for facts, path in zip(fields[::2], fields[1::2], strict=True)]

    def mirror(self, cwd: str) -> Mirror:
        return Mirror(self._storage.git.folder, self.path, cwd, self._support)

    def run(
        self, what: str, name: str, program: Program, changes: Mapping[str, str | None], needed: Sequence[str] = ()
    ) -> Generator[float, None, FailedCommand | None]:
        """Returns the failure, if any. A sandbox also shows it the paths that are `needed`."""
        with (
            storing(self.path),
            open(open_private(f"{self.folder.path}/output", os.O_RDWR | os.O_TRUNC), "r+b") as log,
        ):
            if is_within(os.path.realpath(program.folder), self.path):
                os.makedirs(program.folder, exist_ok=True)
            program = program._replace(environment=changed(self.env, {**changes, "PWD": program.folder}))
            program = self._box.confine(program, "command", needed) if self._box else program
            ended = yield from run_kept(self.folder, program, log, self._max_quiet)
            log.seek(max(0, log.seek(0, os.SEEK_END) - _OUTPUT_KEPT))
            ended = ended._replace(output=log.read().decode(errors="replace"))
        if not (words := ended.failure(what, name)):
            return None
        words = "\n".join([words, *(self._box.incidents() if self._box else ())])
        return FailedCommand(words, ended.output, ended.was_not_found)

    def clear(self) -> None:
        _clear(self.folder)


def finished(steps: Generator[float, None, _Result]) -> _Result:
    """Go through steps that yield how long to sleep."""
    try:
        while True:
            time.sleep(next(steps))
    except StopIteration as end:
        result: _Result = end.value
        return result
    finally:
        steps.close()


def sweep_trials(home: Home) -> None:
    for name in entries(home.trials):
        with suppress(SubagentError), locks.exclusive(home.lock(name), timeout=0):
            _clear(_folder_of(home, name))


def _folder_of(home: Home, name: str) -> RunFolder:
    return RunFolder(SessionFolder(home, home.trials), name, os.path.realpath(f"{home.trials}/{name}"))


def _clear(folder: RunFolder) -> None:
    """End its processes and delete its folder. A killed `land` may have left them."""
    if os.path.exists(folder.path):
        end_leftovers(folder)
        remove_folders(f"{folder.path}/worktree", f"{folder.path}/support")
        remove_folder(folder.path)
