"""The branch on which runs land. Its own history says which have, so nothing else need survive a kill."""

import glob
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property

from ..core.errors import InputError, RunError, SubagentError
from ..store.files import read_file
from ..store.plans import StoredPlan
from ..system.caller import Caller
from ..system.git import Git, GitError
from ..worktrees.storage import Storage
from ..worktrees.trees import note_tree


class Branch:
    def __init__(self, storage: Storage, name: str) -> None:
        self.storage, self.git, self.name, self._ref = storage, storage.git, name, f"refs/heads/{name}"
        check_branch(self.git, name, "--branch")
        if where := checked_out(self.git, name):
            raise InputError(
                f"the branch {name} is checked out in {where}; land on another branch, or switch away from it"
            )

    @cached_property
    def _signing(self) -> list[str]:
        return ["-S"] if self.git("config", "--type=bool", "commit.gpgsign", ok=(0, 1)) == "true" else []

    def tip(self) -> str | None:
        return self.git.commit_of(self._ref)

    def commit(self, tree: str, parent: str, message: str, author: Mapping[str, str] | None = None) -> str:
        """Make a commit with the user's identity and signature. It is on no branch yet."""
        text = os.fsencode(f"{message}\n")
        git = self.git._replace(as_user=True, env={**self.git.env, **(author or {})})
        commit = git("commit-tree", *self._signing, "-p", parent, tree, input=text)
        note_tree(git, commit, tree)
        return commit

    def move(self, old: str | None, new: str, below: str | None) -> None:
        """The user's repository has the commit `below` already."""
        if where := checked_out(self.git, self.name):
            raise RunError(f"the branch {self.name} has been checked out in {where}, so `land` did not move it")
        try:
            with self.storage.handing_over(new, filter(None, [below])):
                self.git._replace(objects=())(
                    "update-ref", "--create-reflog", "-m", "subagent land", self._ref, new, old or ""
                )
        except GitError as error:
            raise RunError(f"the branch {self.name} could not be moved; run `subagent land` again. {error}") from None


def check_branch(git: Git, name: str, option: str) -> None:
    """Raise unless commits can be made, and put on a branch of this name."""
    ref = f"refs/heads/{name}"
    is_valid = name.isprintable() and not git.run("check-ref-format", ref, ok=(0, 1)).returncode
    is_reserved = name.partition("/")[0] in ("subagent", "refs") or (is_valid and git.commit_of(f"refs/remotes/{name}"))
    if not is_valid or is_reserved or name.startswith("-") or name in ("HEAD", "@"):
        raise InputError(
            f"{option} {name!r} cannot name a branch: it is invalid or reserved; use a name such as pr/parser"
        )
    others = git("for-each-ref", "--format=%(refname)", "refs/heads").splitlines()
    if clashing := [each for each in others if each.startswith(f"{ref}/") or ref.startswith(f"{each}/")]:
        other = clashing[0].removeprefix("refs/heads/")
        raise InputError(f"git cannot make the branch {name} beside {other}, which exists; choose another {option}")
    if git("symbolic-ref", "--quiet", ref, ok=(0, 1, 128)):
        raise InputError(f"the branch {name} is a symbolic ref to another branch; give {option} that branch's name")
    try:
        git._replace(as_user=True)("var", "GIT_COMMITTER_IDENT")
    except GitError:
        raise InputError("git does not know who you are; set user.name and user.email with `git config`") from None


def checked_out(git: Git, name: str) -> str | None:
    """Where the branch is in use, if anywhere."""
    for block in git("worktree", "list", "--porcelain", "-z").split("\0\0"):
        if f"branch refs/heads/{name}" in (lines := block.split("\0")):
            return lines[0].removeprefix("worktree ")
    common = glob.escape(git.common_folder())
    for path in glob.glob(f"{common}/rebase-*/head-name") + glob.glob(f"{common}/worktrees/*/rebase-*/head-name"):
        with suppress(OSError):
            if read_file(path).strip() == f"refs/heads/{name}".encode():
                return "a rebase that is under way"
    return None


def waiting_words(caller: Caller, plan: StoredPlan) -> str | None:
    """Why nothing can land on the plan's branch for now, if that is so."""
    with suppress(SubagentError):  # Landing will say what is wrong with the repository.
        if plan.branch and (where := checked_out(Git(plan.root, caller.env), plan.branch)):
            return f"landing waits, since {plan.branch} is checked out in {where}; it goes on when you switch away"
    return None
