"""The branch on which runs land. Its own history says which have, so nothing else need survive a kill."""

import glob
from contextlib import suppress

from ..core.errors import InputError, RunError
from ..store.files import read_file
from ..system.git import GitError
from ..worktrees.storage import Storage
from ..worktrees.taken import TRAILER


class Branch:
    def __init__(self, storage: Storage, name: str) -> None:
        self._storage, git = storage, storage.git
        self.git, self.name, self._ref = git, name, f"refs/heads/{name}"
        is_valid = name.isprintable() and not git.run("check-ref-format", self._ref, ok=(0, 1)).returncode
        is_reserved = name.partition("/")[0] in ("subagent", "refs") or git.commit_of(f"refs/remotes/{name}")
        if not is_valid or is_reserved or name.startswith("-") or name in ("HEAD", "@"):
            raise InputError(
                f"--branch {name!r} cannot name a branch: it is invalid or reserved; use a name such as pr/parser"
            )
        others = git("for-each-ref", "--format=%(refname)", "refs/heads").splitlines()
        if clashing := [
            each for each in others if each.startswith(f"{self._ref}/") or self._ref.startswith(f"{each}/")
        ]:
            other = clashing[0].removeprefix("refs/heads/")
            raise InputError(f"git cannot make the branch {name} beside {other}, which exists; choose another --branch")
        if git("symbolic-ref", "--quiet", self._ref, ok=(0, 1, 128)):
            raise InputError(f"the branch {name} is a symbolic ref to another branch; give --branch that branch's name")
        if where := self._checked_out():
            raise InputError(
                f"the branch {name} is checked out in {where}; land on another branch, or switch away from it"
            )
        try:
            git._replace(as_user=True)("var", "GIT_COMMITTER_IDENT")
        except GitError:
            raise InputError("git does not know who you are; set user.name and user.email with `git config`") from None

    def tip(self) -> str | None:
        return self.git.commit_of(self._ref)

    def with_trailer(self, message: str, handle: str) -> str:
        """git reads trailers only from the last paragraph, so ours joins any that the message has."""
        options = ("--no-divider", "--if-exists=addIfDifferent", "--if-missing=add", f"--trailer={TRAILER}: {handle}")
        text = f"{message.strip()}\n".encode(errors="replace")
        return self.git.run("interpret-trailers", *options, input=text).stdout.decode(errors="replace").strip()

    def commit(self, tree: str, parent: str, message: str) -> str:
        """Make a commit with the user's identity and signature. It is on no branch yet."""
        signing = ["-S"] if self.git("config", "--type=bool", "commit.gpgsign", ok=(0, 1)) == "true" else []
        text = f"{message}\n".encode()
        return self.git._replace(as_user=True)("commit-tree", *signing, "-p", parent, tree, input=text)

    def move(self, old: str | None, new: str, below: str | None) -> None:
        """The user's repository has the commit `below` already."""
        if where := self._checked_out():
            raise RunError(f"the branch {self.name} has been checked out in {where}, so `land` did not move it")
        try:
            with self._storage.handing_over(new, filter(None, [below])):
                self.git._replace(objects=())("update-ref", "-m", "subagent land", self._ref, new, old or "")
        except GitError as error:
            raise RunError(f"the branch {self.name} could not be moved; run `subagent land` again. {error}") from None

    def _checked_out(self) -> str | None:
        for block in self.git("worktree", "list", "--porcelain", "-z").split("\0\0"):
            if f"branch {self._ref}" in (lines := block.split("\0")):
                return lines[0].removeprefix("worktree ")
        common = glob.escape(self._storage.git_folder)
        for path in glob.glob(f"{common}/rebase-*/head-name") + glob.glob(f"{common}/worktrees/*/rebase-*/head-name"):
            with suppress(OSError):
                if read_file(path).strip() == self._ref.encode():
                    return "a rebase that is under way"
        return None
