"""Keeping a worktree's private git folder and the real repository in step. Only a confined git reads the first."""

import os
import re

from ..core.errors import RunError
from ..store.files import entries, read_file, remove, remove_folder, replace_file, storing
from ..workspace.snapshot import SUBMODULE, changes, commit
from ..workspace.worktree import Worktree
from .box import Box
from .repository import make_private

_TIPS = "git rev-parse HEAD --branches && { git rev-list --walk-reflogs refs/stash -- 2>/dev/null || true; }"
_RESET = 'read -r branch tip && git update-ref "$branch" "$tip" && git symbolic-ref HEAD "$branch" && git reset -q'


class Commits:
    """Beside that folder it notes the refs that it began with, and where the real branch was when they last agreed."""

    def __init__(self, worktree: Worktree, box: Box) -> None:
        self._tree, self._box, self._private = worktree, box, box.private_git

    def prepare(self) -> None:
        """Make the private folder, or bring it to where the user or `land --fix` has moved the branch."""
        tip = self._tip()
        with storing(self._private):
            if not os.path.exists(f"{self._private}-tip"):
                self._note("refs", make_private(self._tree.git, self._private))
            elif self._noted("tip") == tip:
                return
            else:
                self.bring_out()
                self._box.run(_RESET, f"refs/heads/{self._tree.branch} {tip}\n".encode())
            self._note("tip", tip)

    def bring_out(self) -> str | None:
        """Its HEAD becomes the run's branch, and other commits are kept aside. Returns a warning, if HEAD is too."""
        if set(entries(f"{self._private}/objects")) <= {"info"} or not os.path.exists(f"{self._private}-tip"):
            return None
        tree, git, start, last = self._tree, self._tree.repository, self._tree.origin().start, self._noted("tip")
        head, *others = self._box.run(_TIPS).decode(errors="replace").split() or [""]
        others = sorted({*others} - {head, *self._noted("refs").split()})
        if not all(re.fullmatch(r"[0-9a-f]{40,64}", each) for each in (head, *others)):
            raise RunError("the git folder in the sandbox is damaged")
        wanted = "".join(f"{each}\n" for each in (head, *others, f"^{start}")).encode()
        git("unpack-objects", "--strict", "-q", input=self._box.run("git pack-objects --revs --local --stdout", wanted))
        is_aside = others and git("rev-list", "-1", *others, f"^{head}")
        tree.set_refs({"aside": commit(git, head, *others) if is_aside else None})
        if head == last:
            return None
        # In the real index, a repository of the child's would be entered by the user's `git status`.
        has_submodule = any(each.new_mode == SUBMODULE for each in changes(git, start, head))
        if has_submodule or self._tip() not in (last, head):
            tree.set_refs({(name := f"aside-{head[:10]}"): head})
            cause = "they add or move a submodule" if has_submodule else "the branch was moved while the child worked"
            return f"the child's commits are in refs/subagent/{tree.handle}/{name} and not on its branch, since {cause}"
        git.set_refs({f"refs/heads/{tree.branch}": head})
        tree.git("read-tree", "--reset", head)
        self._note("tip", head)
        return None

    def discard(self) -> None:
        """The next `prepare` makes it anew."""
        remove(f"{self._private}-tip")
        remove_folder(self._private)

    def _tip(self) -> str:
        return self._tree.repository.commit_of(f"refs/heads/{self._tree.branch}") or self._tree.origin().start

    def _note(self, name: str, text: str) -> None:
        replace_file(f"{self._private}-{name}", os.fsencode(text))

    def _noted(self, name: str) -> str:
        return os.fsdecode(read_file(f"{self._private}-{name}"))
