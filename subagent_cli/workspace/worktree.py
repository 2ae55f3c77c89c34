"""A child's own worktree and branch, from their making to their removal."""

import os
import shutil
from contextlib import suppress
from typing import NamedTuple

from ..core.errors import InputError, RunError, SubagentError
from ..core.versions import dotted, version_of
from .git import Git, GitError
from .snapshot import SUBMODULE, changes, commit, snapshot

_OLDEST_GIT = (2, 38)  # For `merge-tree --write-tree`.


def find_repository(here: Git, base: str | None) -> str:
    """The root of the folder's working tree, if a worktree can be made of it."""
    try:
        git = here.at(here("rev-parse", "--show-toplevel"))
    except GitError as error:
        cause = f"{here.folder} is not in one" if "not a git repository" in str(error) else error
        raise InputError(f"--worktree needs a git repository: {cause}") from None
    if version_of(version := git("version")) < _OLDEST_GIT:
        raise InputError(f"--worktree needs git {dotted(_OLDEST_GIT)} or newer, and this is {version}")
    if git("rev-parse", "--quiet", "--verify", "refs/heads/subagent", ok=(0, 1)):
        raise InputError("git cannot make a branch subagent/<handle> beside the branch `subagent`; rename that one")
    _find_commit(git, base)
    if here != git and git("check-ignore", f"{here.folder}/", ok=(0, 1)):
        raise InputError(f"git ignores {here.folder}, so a worktree could bring back nothing that is written there")
    return git.folder


def _find_commit(git: Git, base: str | None) -> str:
    """The commit that `base` or HEAD names."""
    revision = f"{base or 'HEAD'}^{{commit}}"
    if not (found := git("rev-parse", "--quiet", "--verify", "--end-of-options", revision, ok=(0, 1, 128))):
        raise InputError(
            f"--base {base} is not a commit of {git.folder}"
            if base
            else f"--worktree needs a commit, and {git.folder} has none"
        )
    return found


def branch_for(handle: str) -> str:
    return f"subagent/{handle}"


class Merge(NamedTuple):
    """`ours` is the original tree now, `theirs` the child's as a commit on `base`, and `tree` the two together."""

    base: str
    ours: str
    theirs: str
    tree: str
    conflicts: list[str]


class Worktree(NamedTuple):
    """Its refs: `head`, on which it was made; `start`, that with the user's uncommitted work; and what is `applied`."""

    handle: str
    repository: Git
    path: str

    @property
    def git(self) -> Git:
        return self.repository.at(self.path)

    @property
    def branch(self) -> str:
        return branch_for(self.handle)

    def ref(self, name: str) -> str:
        return f"refs/subagent/{self.handle}/{name}"

    def create(self, base: str | None) -> None:
        """Without a `base`, it starts from what is on disk."""
        git = self.repository
        start = _find_commit(git, base)
        git("update-ref", self.ref("head"), start)
        if not base and (tree := snapshot(git)) != git("rev-parse", f"{start}^{{tree}}"):
            start = commit(git, tree, start, f"Uncommitted work at the start of {self.branch}")
        for name in ("start", "applied"):
            git("update-ref", self.ref(name), start)
        git("worktree", "add", "--quiet", "-b", self.branch, self.path, start)

    def diff(self, *, stat: bool) -> bytes:
        form = ["--stat", "--summary"] if stat else ["--patch", "--binary"]
        return self.git.run("diff-tree", "-r", "--find-renames", *form, self.ref("start"), self._snapshot()).stdout

    def merge(self) -> Merge:
        """Work out what applying would give. This changes no file."""
        git = self.repository
        base = git("rev-parse", "--verify", self.ref("applied"))
        ours = snapshot(git)
        sides = [commit(git, tree, base, f"The work of {self.branch}") for tree in (ours, self._snapshot())]
        result = git.run("merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", *sides, ok=(0, 1))
        tree, *conflicts = os.fsdecode(result.stdout).split("\0")[:-1]
        return Merge(base, ours, sides[1], tree, conflicts or ["(a folder that both renamed)"] * result.returncode)

    def is_spent(self) -> bool:
        """Whether it is certain that nothing in it, or on its branch, is missing from the original tree."""
        try:
            tip = self.repository("rev-parse", "--quiet", "--verify", f"refs/heads/{self.branch}", ok=(0, 1))
            if not os.path.lexists(self.path):
                return not tip or not changes(self.repository, self.ref("applied"), tip)
            if tip and self.git.run("merge-base", "--is-ancestor", tip, "HEAD", ok=(0, 1)).returncode:
                return False
            tree = self._snapshot()
            if any(os.listdir(f"{self.path}/{path}") for path in self._submodules(tree)):
                return False  # No snapshot sees into these.
            unapplied = self._changed(self.ref("applied"), tree)
            return not (unapplied and unapplied & self._changed(snapshot(self.repository), tree))
        except (SubagentError, OSError):
            return False

    def dropped_work(self, merge: Merge) -> list[str]:
        """The user's uncommitted files that the child's differ from, once it has left the commit that held them."""
        if not self.git.run("merge-base", "--is-ancestor", self.ref("start"), "HEAD", ok=(0, 1)).returncode:
            return []
        return sorted(self._changed(self.ref("head"), self.ref("start")) & self._changed(merge.base, merge.theirs))

    def changed_submodules(self, merge: Merge) -> list[str]:
        def has_changes(folder: str) -> bool:
            return bool(
                self.git.at(folder)("status", "--porcelain") if os.path.exists(f"{folder}/.git") else os.listdir(folder)
            )

        moved = {each.path for each in changes(self.git, merge.base, merge.theirs) if SUBMODULE in each[1:]}
        return sorted(moved | {path for path in self._submodules(merge.theirs) if has_changes(f"{self.path}/{path}")})

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        refs = (f"refs/heads/{self.branch}", *map(self.ref, ("head", "start", "applied")))
        for arguments in (
            ["worktree", "remove", "--force", "--force", self.path],
            *(["update-ref", "-d", ref] for ref in refs),
        ):
            with suppress(SubagentError):  # Its making may not have got this far, or the repository may be gone.
                self.repository(*arguments)

    def _changed(self, old: str, new: str) -> set[str]:
        return {change.path for change in changes(self.repository, old, new)}

    def _submodules(self, tree: str) -> list[str]:
        entries = self.git("ls-tree", "-rz", tree).split("\0")
        return [entry.partition("\t")[2] for entry in entries if entry.startswith(SUBMODULE)]

    def _snapshot(self) -> str:
        # Without its `.git`, git would go on to look in the folders above.
        if not os.path.lexists(f"{self.path}/.git"):
            raise RunError(f"the worktree of {self.handle} is gone from {self.path}")
        return snapshot(self.git, self.ref("applied"))
