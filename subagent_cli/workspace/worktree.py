"""A child's own worktree and branch, from their making to their removal."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from ..core.errors import InputError, RunError, SubagentError
from ..core.versions import dotted, version_of
from ..store.files import read_file, remove_folder, replace_file
from . import copies
from .git import OUR_ADDRESS, Git, GitError, nul_separated
from .merging import marked
from .snapshot import ABSENT, SUBMODULE, Change, changed_paths, changes, commit, patched, scratch_index, snapshot

_OLDEST_GIT = (2, 38)  # For `merge-tree --write-tree`.
USERS_REFS = ("--exclude=subagent/*", "--branches", "--tags", "--remotes")


def find_repository(here: Git, base: str | None) -> str:
    """The root of the folder's working tree, if a worktree can be made of it."""
    try:
        git = here.at(here("rev-parse", "--show-toplevel"))
    except GitError as error:
        cause = f"{here.folder} is not inside one" if "not a git repository" in str(error) else error
        raise InputError(f"--worktree needs a git repository: {cause}") from None
    if version_of(version := git("version")) < _OLDEST_GIT:
        raise InputError(f"--worktree needs git {dotted(_OLDEST_GIT)} or newer, and this is {version}")
    if git.commit_of("refs/heads/subagent"):
        raise InputError("git cannot make a branch subagent/<handle> beside the branch `subagent`; rename that one")
    _find_commit(git, base)
    if here != git and git("check-ignore", f"{here.folder}/", ok=(0, 1)):
        raise InputError(f"git ignores {here.folder}, so a worktree could bring back nothing that is written there")
    return git.folder


def _find_commit(git: Git, base: str | None) -> str:
    if found := git.commit_of(base or "HEAD"):
        return found
    if base:
        raise InputError(f"--base {base} is not a commit of {git.folder}")
    raise InputError(f"--worktree needs a commit, and {git.folder} has none")


def branch_for(handle: str) -> str:
    return f"subagent/{handle}"


def add_worktree(repository: Git, path: str, start: str, branch: str | None, *, guarded: bool) -> None:
    naming = ["-B", branch] if branch else ["--detach"]
    repository("worktree", "add", "--quiet", "--force", "--force", "--no-checkout", *naming, path, start)
    # git-crypt looks for its keys in each worktree's own part of `.git`.
    if os.path.isdir(keys := repository.own_file("git-crypt")):
        os.symlink(keys, repository.at(path).own_file("git-crypt"))
    git = repository.guarded_at(path) if guarded else repository.at(path)
    git("reset", "--quiet", "--hard", "--no-recurse-submodules")


def remove_worktree(repository: Git, path: str) -> None:
    """It is moved away first, so that half of one is never taken for a child's work."""
    doomed = f"{os.path.dirname(path)}/.old-{os.path.basename(path)}"
    if os.path.lexists(path):
        remove_folder(doomed)
        os.rename(path, doomed)
    with suppress(SubagentError):  # Its making may not have got this far, or the repository may be gone.
        repository("worktree", "remove", "--force", "--force", path)
    remove_folder(doomed)


class Origin(NamedTuple):
    """The commit on which a worktree was made; that with the user's uncommitted work; that with what it builds on."""

    head: str
    foot: str
    start: str


def users_origin(git: Git, base: str | None) -> Origin:
    """Without a `base`, it is what is on disk. On another run's branch, the head is below the commits made for that."""
    foot = head = _find_commit(git, base)
    if not base and changes(git, head, tree := snapshot(git)):
        foot = commit(git, tree, head, message="The user's uncommitted work")
    if ours := git("rev-list", "--first-parent", f"--committer=<{OUR_ADDRESS}>", head, "--not", *USERS_REFS).split():
        head = git.commit_of(f"{ours[-1]}^") or head
    return Origin(head, foot, foot)


class Worktree(NamedTuple):
    """docs/architecture.md lists its refs."""

    handle: str
    repository: Git
    path: str
    is_sandboxed: bool = False

    @property
    def git(self) -> Git:
        return self.repository.guarded_at(self.path) if self.is_sandboxed else self.repository.at(self.path)

    @property
    def branch(self) -> str:
        return branch_for(self.handle)

    @property
    def exists(self) -> bool:
        """Without its `.git`, git would go on to look in the folders above."""
        return os.path.lexists(f"{self.path}/.git")

    def head(self) -> str | None:
        """The child's own last commit. The worktree may be packed at any moment, so that is asked last too."""
        packed = partial(self.repository.commit_of, f"refs/subagent/{self.handle}/packed^")
        return packed() or (self.repository.at(self.path).commit_of("HEAD") if self.exists else None) or packed()

    def refs(self) -> dict[str, str]:
        prefix = f"refs/subagent/{self.handle}/"
        lines = self.repository("for-each-ref", "--format=%(refname) %(objectname)", prefix).splitlines()
        return dict(line.removeprefix(prefix).split() for line in lines)

    def set_refs(self, values: Mapping[str, str | None]) -> None:
        self.repository.set_refs({f"refs/subagent/{self.handle}/{name}": value for name, value in values.items()})

    def origin(self) -> Origin:
        refs = self._made()
        return Origin(refs["head"], refs.get("foot", refs["start"]), refs["start"])

    def create(self, origin: Origin, copied: Sequence[str]) -> None:
        """It counts as made only at the end, and what an earlier try left goes first."""
        if os.path.lexists(self.path):
            remove_worktree(self.repository, self.path)
        add_worktree(self.repository, self.path, origin.start, self.branch, guarded=self.is_sandboxed)
        self.disown(copies.copy(self.repository, copied, self.path))
        mark = origin.start if self.is_sandboxed else None
        self.set_refs({"applied": origin.start, "sandboxed": mark, **origin._asdict()})

    def disown(self, files: Sequence[str]) -> None:
        """These are not the child's work, even if git ceases to ignore them."""
        if files:
            replace_file(self.git.own_file("subagent-copied"), nul_separated(self._disowned().union(files)))

    def begin_setup(self) -> None:
        """One that was killed has not ended, and so goes on from the same snapshot."""
        if "before-setup" not in self.refs():
            self.set_refs({"before-setup": commit(self.git, snapshot(self.git))})

    def end_setup(self) -> None:
        """What has changed since it began is the set-up's doing, and not the child's."""
        refs = self.refs()
        made = changes(self.git, refs["before-setup"], now := snapshot(self.git))
        own = changed_paths(self.git, refs["start"], refs["packed"]) if "packed" in refs else set()
        if overwritten := [each.undone for each in made if each.path in own]:  # It has run again, on the child's work.
            with scratch_index(self.git, tree=now) as git:
                git("read-tree", "--reset", "-u", patched(self.git, now, overwritten))
        if made := [each for each in made if each.path not in own]:
            tree = patched(self.git, refs.get("setup", refs["start"]), made)
            self.set_refs({"setup": commit(self.git, tree, refs["start"])})
        self.set_refs({"before-setup": None})

    def result(self) -> str:
        """The tree that the child has made: what is on disk, less what was copied or set up for it."""
        if "moving" in (refs := self._made()):
            raise RunError(
                f"a `land --fix` of {self.handle} was cut off; run the same `subagent land --fix` again first"
            )
        try:
            tree = self.result_given(refs)
        except (RunError, OSError):
            if not (packed := self.refs().get("packed")):
                raise
            return packed
        # Without the lock, a reader may have seen a worktree that was being packed.
        return tree if "packed" in refs or self.exists else self.refs().get("packed", tree)

    def record(self, message: str) -> str:
        """The result as a commit that outlasts the worktree. A later one descends from it, for the sake of merges."""
        tree, refs = self.result(), self.refs()
        last = refs.get("result", refs["start"])
        if changes(self.repository, last, tree):
            last = commit(self.repository, tree, last, message=message)
        self.set_refs({"result": last})
        return last

    def diff(self, *, stat: bool, paths: Sequence[str] = ()) -> bytes:
        form = ["--stat", "--summary"] if stat else ["--patch", "--binary"]
        result = self.result()
        return self.repository.run(
            "diff-tree", "-r", "--find-renames", *form, self.origin().start, result, "--", *paths
        ).stdout

    def undone_work(self, made: Sequence[Change]) -> list[str]:
        """The files that it was given and has changed, once it has left the commit that held them."""
        head, _, start = self.origin()
        if not (own := self.head()) or self.repository.descends(own, start):
            return []
        return sorted(changed_paths(self.repository, head, start) & {change.path for change in made})

    def unresolved(self, tree: str) -> list[str]:
        """The files that still have the markers of a conflict that it was sent back with."""
        return marked(self.repository, tree) if "message" in self.refs() else []

    def changed_submodules(self, tree: str) -> list[str]:
        """No snapshot sees into these."""

        def has_work(git: Git) -> bool:
            if self.is_sandboxed or not os.path.exists(f"{git.folder}/.git"):
                return os.path.isdir(git.folder) and bool(os.listdir(git.folder))
            return bool(git("status", "--porcelain") or git("rev-list", "-1", "--all", "--not", "--remotes", "--tags"))

        entries = self.repository("ls-tree", "-rdz", tree).split("\0")
        paths = [entry.partition("\t")[2] for entry in entries if entry.startswith(SUBMODULE)]
        return [path for path in paths if has_work(self.git.at(f"{self.path}/{path}"))]

    def remove(self) -> None:
        """Its refs stay, until `forget`. A branch that a kill leaves behind must not pass for unapplied work."""
        with suppress(SubagentError):
            self.set_refs({"spent": self.repository.commit_of(f"refs/heads/{self.branch}")})
        remove_worktree(self.repository, self.path)
        with suppress(SubagentError):
            self.repository.set_refs({f"refs/heads/{self.branch}": None})

    def forget(self) -> None:
        with suppress(SubagentError):
            self.set_refs(dict.fromkeys(self.refs()))

    def result_given(self, refs: Mapping[str, str]) -> str:
        if "packed" in refs:
            return refs["packed"]
        if not self.exists:
            if "result" in refs and not os.path.lexists(self.path):
                return refs["result"]
            raise RunError(f"the worktree of {self.handle} is gone from {self.path}")
        tree = snapshot(self.git, refs["applied"])
        made = changes(self.git, refs["start"], tree)
        disowned = self._disowned()
        foreign = {each.path for each in made if each.old_mode == ABSENT and each.path in disowned}
        if "setup" in refs:
            foreign |= changed_paths(self.git, f"{refs['setup']}^", refs["setup"]) - changed_paths(
                self.git, refs["setup"], tree
            )
        return patched(self.git, tree, (each.undone for each in made if each.path in foreign))

    def _disowned(self) -> set[str]:
        with suppress(FileNotFoundError):
            return set(os.fsdecode(read_file(self.git.own_file("subagent-copied"))).split("\0")[:-1])
        return set()

    def _made(self) -> dict[str, str]:
        if "start" not in (refs := self.refs()):
            raise RunError(
                f"{self.handle} has no worktree yet; it gets one when it starts, after all that it builds on"
            )
        return refs
