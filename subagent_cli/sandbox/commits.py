"""Keeping a worktree's private git folder and the real repository in step. Only a confined git reads the first."""

import os
import re
from collections.abc import Callable, Mapping

from ..core.errors import RunError
from ..store.files import entries, read_file, replace_file, storing
from ..workspace.snapshot import SUBMODULE, changes, commit
from ..workspace.worktree import Worktree
from .repository import make_private

Confined = Callable[[str, bytes], bytes]
"""Runs a script of ours in the sandbox, with this input."""

_TIPS = "git rev-parse HEAD && git for-each-ref --format='%(objectname)' refs/heads refs/stash"
_RESET = 'read -r branch start && git update-ref "$branch" "$start" && git symbolic-ref HEAD "$branch" && git reset -q'


class Commits:
    def __init__(self, worktree: Worktree, private: str, confined: Confined) -> None:
        self._tree, self._private, self._confined = worktree, private, confined

    def prepare(self) -> None:
        """Make the private folder, or bring it up to where `land --fix` has moved the worktree."""
        start, place = self._tree.origin().start, _place(self._tree.refs())
        with storing(self._private):
            if not os.path.exists(f"{self._private}-start"):
                self._note("refs", make_private(self._tree.git, self._private))
            elif self._noted("start") != place:
                own = self._confined(_TIPS, b"").decode(errors="replace").split()[:1]
                self._note("refs", "\n".join([self._noted("refs"), *own]))
                self._confined(_RESET, f"refs/heads/{self._tree.branch} {start}\n".encode())
            self._note("start", place)

    def bring_out(self) -> None:
        """Its HEAD becomes the run's branch. Its other branches and its stash are kept under the ref `aside`."""
        if set(entries(f"{self._private}/objects")) <= {"info"}:
            return
        tree, git, refs = self._tree, self._tree.repository, self._tree.refs()
        if self._noted("start") != _place(refs):
            return
        head, *others = self._confined(_TIPS, b"").decode(errors="replace").split() or [""]
        others = sorted({*others} - {head, *self._noted("refs").split()})
        if not all(re.fullmatch(r"[0-9a-f]{40,64}", each) for each in (head, *others)):
            raise RunError("its git folder is damaged")
        wanted = "".join(f"{each}\n" for each in (head, *others, f"^{refs['start']}")).encode()
        pack = self._confined("git pack-objects --revs --local --stdout -q", wanted)
        git("unpack-objects", "--strict", "-q", input=pack)
        is_aside = others and git("rev-list", "-1", *others, f"^{head}")
        tree.set_refs({"aside": commit(git, head, *others) if is_aside else None})
        # In the real index, a repository of the child's would be entered by the user's `git status`.
        if any(each.new_mode == SUBMODULE for each in changes(git, refs["start"], head)):
            raise RunError("they add or move a submodule")
        if git.commit_of(f"refs/heads/{tree.branch}") != head:
            git.set_refs({f"refs/heads/{tree.branch}": head})
            tree.git("read-tree", "--reset", head)

    def _note(self, name: str, text: str) -> None:
        replace_file(f"{self._private}-{name}", os.fsencode(text))

    def _noted(self, name: str) -> str:
        return os.fsdecode(read_file(f"{self._private}-{name}"))


def _place(refs: Mapping[str, str]) -> str:
    return refs.get("moved", refs["start"])
