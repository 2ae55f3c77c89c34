"""What a child without a worktree changes. The folder is the user's, so its files are only read, and copied."""

import json
import os
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from ..core.changes import Change
from ..core.errors import RunError, SubagentError
from ..core.events import Warned
from ..core.paths import is_within
from ..core.settings import Settings
from ..pi.tools import can_write
from ..store.files import entries, make_folder, read_file, remove_folder, replace_file, storing
from ..store.journal import Journal
from ..store.roster import roster_of
from ..system.claims import Claim
from ..system.git import Git, NoGitError, root_of
from ..worktrees.caches import is_cache
from ..worktrees.copies import CP
from ..worktrees.origins import is_ignored
from ..worktrees.rewriting import rewrite
from ..worktrees.scan import in_new_caches
from ..worktrees.trees import changes, patched, removals_first, snapshot
from .originals import Made, obeyed, with_files

_MOST_FILES, _MOST_BYTES = 10_000, 200 << 20
_NO_CACHES = b"node_modules/\n__pycache__/\n.venv/\n"
_AS_THEY_ARE = b"* -filter -text -ident -working-tree-encoding\n"
_CLOCK_SLACK = 0.02  # A file's time is that of the kernel's last tick.
_NEVER = float("inf")


class _Command(NamedTuple):
    began: float
    ended: float
    is_check: bool


class OwnFolder:
    """The files are noted as git objects in the run's folder, before the first request of a turn.

    After a turn that did not complete, the old note stays, or a second try would pass with what the first had done.
    """

    def __init__(self, journal: Journal, settings: Settings, env: Mapping[str, str]) -> None:
        self._journal, self._settings, self._env = journal, settings, env
        self._path = f"{journal.run.path}/originals"
        self.copy = f"{self._path}/copy/{os.path.basename(self.root) or 'root'}"
        self._turn, self._tree, self._since, commands = 0, "", 0.0, []
        with suppress(FileNotFoundError, ValueError):
            self._turn, self._tree, self._since, commands = json.loads(read_file(f"{self._path}/note.json"))
        self._commands = [_Command(*each) for each in commands]

    @property
    def root(self) -> str:
        return self._repository.folder if self._repository else self._settings.cwd

    def before_request(self) -> None:
        state = self._journal.state
        self.end_command()
        if state.turn and self._turn != state.turns + 1:
            self._turn = state.turns + 1
            if not self._tree or state.last.outcome == "completed":
                self._tree, self._since, self._commands = "", time.time(), []
                try:
                    self._tree = self._scan()
                except SubagentError as error:
                    self._journal.append(Warned(f"there is no telling what the child changes, since {error}"))
            self._store(durable=True)

    def begin_command(self, *, is_check: bool = False) -> None:
        """A tool that may write is about to run, or the check. What changes at other times is someone else's doing."""
        if not (self._commands and self._commands[-1].ended == _NEVER and self._commands[-1].is_check == is_check):
            self.end_command()
            self._commands.append(_Command(time.time() - _CLOCK_SLACK, _NEVER, is_check))
            self._store(durable=False)

    def end_command(self) -> None:
        if self._commands and self._commands[-1].ended == _NEVER:
            self._commands[-1] = self._commands[-1]._replace(ended=time.time())
            self._store(durable=False)

    def made(self) -> Made | None:
        """What the child and its check may have changed. None if the folder could not be noted."""
        if not self._tree:
            return None
        git, tree = self._git, self._scan(may_be_large=True)
        found = changes(git, self._tree, tree)
        caches = in_new_caches(git, (each.path for each in found), self._tree)
        claimants = [other for other in self._other_writers() if other.claims] if found else []

        def is_anothers(path: str) -> bool:
            is_claimed = not _has_claim_on(self._settings, path) and any(
                _has_claim_on(each, path) for each in claimants
            )
            return is_claimed or not self._changed_during(path, self._commands)

        others = (each for each in found if each.path in caches or is_anothers(f"{self.root}/{each.path}"))
        return Made(git, self.root, self._tree, patched(git, tree, removals_first(each.undone for each in others)))

    def childs(self, made: Sequence[Change]) -> list[Change]:
        """Those of these changes that came in a call of the child's, unless a run with no claim may have made them."""
        calls = [each for each in self._commands if not each.is_check]
        timely = [each for each in made if self._changed_during(f"{self.root}/{each.path}", calls)]
        return [] if timely and any(not other.claims for other in self._other_writers()) else timely

    def copying(self) -> list[str]:
        """The command that copies the files, for a check with the originals. Links lead to what is beside them."""
        self.drop_copy()
        with storing(self.copy):
            make_folder(self.copy)
            if git := self._repository:
                git("clone", "-q", "--shared", "--no-checkout", "--template=", ".", self.copy)
                with suppress(FileNotFoundError):
                    shutil.copy2(f"{git.own_folder()}/index", f"{self.copy}/.git/index")
            with suppress(PermissionError):
                for name in set(entries(above := os.path.dirname(self.root))) - {os.path.basename(self.copy)}:
                    os.symlink(f"{above}/{name}", f"{os.path.dirname(self.copy)}/{name}")
        paths = (f"{self.root}/{name}" for name in entries(self.root) if name != ".git")
        return [*CP, *(path for path in paths if not is_within(os.path.realpath(self._path), path)), self.copy]

    def rewrite_copy(self, swap: Sequence[Change]) -> None:
        git_folder = self._git.git_folder or f"{self.root}/.git"
        rewrite(self._git._replace(folder=self.copy, git_folder=git_folder), swap)

    def drop_copy(self) -> None:
        remove_folder(f"{self._path}/copy")

    @cached_property
    def _repository(self) -> Git | None:
        """A repository that is the whole home folder is no project, and an ignored folder is in none."""
        here = Git(self._settings.cwd, self._env)
        with suppress(NoGitError, RunError):
            root = None if self._settings.sandbox else root_of(here)
            if root and not is_within(self._env.get("HOME", ""), root) and not is_ignored(here.folder, here.at(root)):
                return here.at(root)
        return None

    @cached_property
    def _git(self) -> Git:
        with storing(self._path):
            make_folder(objects := f"{self._path}/git/objects")
            if git := self._repository:
                return git._replace(objects=[objects, f"{git.common_folder()}/objects"])
            Git(self._path, self._env)("init", "-q", "--bare", "--template=", "git")
            make_folder(info := f"{self._path}/git/info")
            replace_file(f"{info}/exclude", _NO_CACHES, durable=False)
            replace_file(f"{info}/attributes", _AS_THEY_ARE, durable=False)
        return Git(self.root, self._env, f"{self._path}/git")

    def _scan(self, *, may_be_large: bool = False) -> str:
        if not (self._repository or may_be_large) and _is_large(self.root):
            raise RunError(f"{self.root} is large, and is no git repository")
        git = self._git
        ignored = git.paths("ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
        return with_files(git, snapshot(git, skips_trouble=True), self.root, obeyed(self._settings, self.root, ignored))

    def _changed_during(self, path: str, commands: Sequence[_Command]) -> bool:
        """A file that was deleted or moved has no time of its own, so any command may have done that."""
        if os.path.realpath(os.path.dirname(path)) != os.path.dirname(path) or not os.path.lexists(path):
            return bool(commands)
        changed_at = os.lstat(path).st_ctime
        return any(each.began <= changed_at <= each.ended for each in commands)

    def _other_writers(self) -> Iterator[Settings]:
        own = self._journal.run
        for run, other in roster_of(own.session.home).all():
            is_near = is_within(other.cwd, self.root) or is_within(self.root, other.cwd)
            if run != own and is_near and not other.worktree and can_write(other.access.tools):
                with suppress(SubagentError):
                    if (state := Journal(run).refresh()).turn or (state.turns and state.activity.last_at > self._since):
                        yield other

    def _store(self, *, durable: bool) -> None:
        with storing(self._path):
            make_folder(self._path)
            note = json.dumps([self._turn, self._tree, self._since, self._commands])
            replace_file(f"{self._path}/note.json", note.encode(), durable=durable)


def _has_claim_on(settings: Settings, path: str) -> bool:
    return bool(settings.claims) and all(Claim(*claim).covers(path) for claim in settings.claims)


def _is_large(root: str) -> bool:
    count = size = 0
    for folder, folders, names in os.walk(root):
        folders[:] = [each for each in folders if each != ".git" and not is_cache(f"{folder}/{each}", is_ignored=True)]
        for name in names:
            with suppress(OSError):
                count, size = count + 1, size + os.lstat(f"{folder}/{name}").st_size
        if count > _MOST_FILES or size > _MOST_BYTES:
            return True
    return False
