"""A folder of files with a git folder of its own: a child's worktree, or the one in which `land` checks.

We never make its git hash or write a file. We do that with the user's git folder, and so with the user's filters.
"""

import os
import re
import shlex
import shutil
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from ..sandbox.box import WorktreeMounts
from ..sandbox.policies import confined_git
from ..store.files import make_folder, read_file, remove, remove_folder, replace_file
from ..system.caller import Caller
from ..system.git import Git, config_matching, nul_separated, one_a_line, submodules
from . import lfs, mirror, python
from .git_folder import START, Template
from .storage import Storage, range_of
from .trees import ABSENT, changes, commit, scratch_index, stage


class PrivateRepository:
    """`support` is a folder for all that goes with it, and is not among its files.

    In a sandbox, the child's git folder is in there, and is mounted over `.git`. Only a confined git reads it. Outside,
    `.git` is a second one that the child never sees, so that a person can run git there.
    """

    def __init__(
        self, caller: Caller, storage: Storage, path: str, support: str, engine: str | None, *, is_whole: bool = False
    ) -> None:
        self._is_whole = is_whole
        """It has all the files of a commit, even if the user's checkout is sparse."""
        self.path, self.support, self._engine, self.is_sandboxed = path, support, engine, bool(engine)
        self.childs_folder = f"{support}/git" if engine else f"{path}/.git"
        self.index = f"{support}/index"
        """Our own index. It spares hashing the files that have not changed since we wrote them."""
        self._caller, self._storage = caller, storage
        self._borrowed = [f"{support}/user/objects", f"{support}/user/lfs/objects"]

    @cached_property
    def files(self) -> Git:
        """The user's git, with this folder as its working tree. It needs an index to be given."""
        checkout = self._storage.git
        git = checkout._replace(folder=self.path, git_folder=f"{checkout.folder}/.git")
        if self._is_whole:
            git = git.configured("core.sparseCheckout=false")
        return self._guarded(git).configured("core.untrackedCache=false", "core.ignoreStat=false")

    @cached_property
    def outside(self) -> Git:
        """What a person gets who runs git there."""
        return self._guarded(Git(self.path, self._storage.git.env, f"{self.path}/.git"))

    @cached_property
    def childs(self) -> Git:
        if not self._engine:
            return self.outside
        return confined_git(self._caller, self._engine, self.path, self.childs_folder, self._borrowed)

    def mounts(self) -> WorktreeMounts:
        """For a sandbox in which the child, a set-up or a check runs."""
        readable = [python.hook_folder(self.support), *mirror.aliases(self.support)]
        writable = [python.layer_folder(self.support)]
        return WorktreeMounts(self.childs_folder, self._borrowed, readable, writable, submodules(self.outside))

    def make_git(
        self, head: str, branch: str | None, refs: Mapping[str, str], known: Collection[str], *, may_push: bool
    ) -> None:
        self.borrow()
        template = Template(self._storage.git, self._storage.git_folder, self._borrowed[0])
        ours = [head, *(tip for name, tip in refs.items() if name.startswith("refs/subagent/"))]
        pack = self._pack(ours, known)
        for folder in self._git_folders:
            remove_folder(folder)
            template.write(folder, head, branch, refs, may_push=may_push, confined=folder != f"{self.path}/.git")
            receive(git := Git(self.path, self._storage.git.env, folder), pack)
            if self._is_whole and os.path.exists(f"{folder}/info/sparse-checkout"):
                git("config", "core.sparseCheckout", "false")

    def borrow(self) -> None:
        """Its way to the user's objects is a link of ours, so that they can move. Git LFS looks beside them."""
        targets = [f"{self._storage.git_folder}/objects", lfs.folder_of(self._storage.git)]
        for link, target in zip(self._borrowed, targets, strict=True):
            if target:
                make_folder(os.path.dirname(link))
                remove(draft := f"{link}.new")
                os.symlink(target, draft)
                os.replace(draft, link)

    def lay_out(self, head: str, now: str | None, tree: str, *, staged: bool = True) -> None:
        """Turn the files of `now` into those of `tree`. Unless `staged`, only new files are added to the index."""
        with scratch_index(self.files) as git:
            if now:
                with suppress(FileNotFoundError):
                    shutil.copy2(self.index, str(git.index_file))
                git("read-tree", "--reset", "--no-sparse-checkout", now)
            git("read-tree", "--reset", "-u", tree)
            own = changes(git, head, tree)
            if own:  # The index is about to name these files.
                self._give_all(commit(git, tree, head), head)
            absent = self._complete(git, [each.path for each in own if each.new_mode != ABSENT])
            if not staged:
                stage(git, (each.undone for each in own if each.old_mode != ABSENT))
            for folder in self._git_folders:
                remove(f"{folder}/index.lock")  # Nobody is at work, so a kill has left it.
                _install(str(git.index_file), f"{folder}/index", f"{self.support}/index.new")
            if absent:
                git("update-index", "--no-skip-worktree", "-z", "--stdin", input=nul_separated(absent))
            self._keep_index(git)
        replace_file(f"{self.support}/absent", nul_separated(absent), durable=False)

    def left_out(self) -> list[str]:
        """The files that the user's sparse checkout kept us from writing."""
        with suppress(FileNotFoundError):
            return os.fsdecode(read_file(f"{self.support}/absent")).split("\0")[:-1]
        return []

    def start_anew(self, head: str, branch: str, known: Collection[str]) -> None:
        """Put the child on its branch at this commit. Its other branches and its stash stay."""
        pack = self._pack([head], known)
        for folder, git in zip(self._git_folders, (self.outside, self.childs), strict=False):
            remove(f"{folder}/HEAD.lock")
            receive(git, pack)
            git.set_refs({f"refs/heads/{branch}": head})
            git("symbolic-ref", "-m", START, "HEAD", f"refs/heads/{branch}")

    def give(self, git: Git, commit: str, known: Collection[str]) -> None:
        """Copy a commit of ours into one of its git folders."""
        receive(git, self._pack([commit], known))

    def take(self, git: Git, commits: Sequence[str], known: Collection[str]) -> None:
        """Copy commits out of one of its git folders. Each object is hashed anew, so none can pass for another."""
        pack = git.run("pack-objects", "-q", "--revs", "--stdout", input=_ranges(git, commits, known)).stdout
        self._storage.git("unpack-objects", "-q", *(["--strict"] if self.is_sandboxed else []), input=pack)
        if any(os.path.lexists(f"{folder}/shallow") for folder in (self.childs_folder, self._storage.git_folder)):
            lines = git("rev-list", "--parents", "--stdin", input=_ranges(git, commits, known)).splitlines()
            parents = {commit: set(above) for commit, *above in map(str.split, lines)}
            self._storage.cut_off([each for each, above in parents.items() if not (above and above <= parents.keys())])

    def make_whole(self, git: Git, known: Collection[str]) -> None:
        """Give a git folder its own copy of each object that it needs, and that the `known` commits do not have."""
        options = ("--revs", "--all", "--reflog", "--indexed-objects", "--honor-pack-keep", "--non-empty", "--stdout")
        receive(git, git.run("pack-objects", "-q", *options, input=_ranges(git, [], known)).stdout)

    def make_index(self, tree: str) -> None:
        """Make our own index, for files that are there already."""
        with scratch_index(self.files, tree=tree) as git:
            git("update-index", "-q", "--ignore-submodules", "--refresh", ok=(0, 1))
            self._keep_index(git)

    def remove(self) -> None:
        remove_folders(self.path, self.support)

    @property
    def _git_folders(self) -> list[str]:
        return list(dict.fromkeys([f"{self.path}/.git", self.childs_folder]))

    def _keep_index(self, git: Git) -> None:
        python.note_tracked(self.support, git)
        _install(str(git.index_file), self.index, f"{self.support}/index.new")

    def _give_all(self, commit: str, known: str) -> None:
        pack = self._pack([commit], [known])
        for git in (self.outside, self.childs) if self.is_sandboxed else [self.outside]:
            receive(git, pack)

    def _pack(self, commits: Collection[str], known: Collection[str]) -> bytes:
        if set(commits).issubset(known):
            return b""
        options = ("-q", "--revs", "--non-empty", "--stdout")
        return self._storage.git.run("pack-objects", *options, input=range_of(commits, known)).stdout

    def _complete(self, git: Git, own: Collection[str]) -> list[str]:
        """Write what the user's settings have left out: LFS contents, and `own` files outside a sparse checkout.

        Returns the files that stay out.
        """
        is_sparse = git("config", "--type=bool", "core.sparseCheckout", ok=(0, 1)) == "true"
        absent = {entry[2:] for entry in git.paths("ls-files", "-t") if entry[0] == "S"} if is_sparse else set()
        if wanted := nul_separated(absent.intersection(own)):
            git("update-index", "--no-skip-worktree", "-z", "--stdin", input=wanted)
            git("checkout-index", "--force", "-u", "-z", "--stdin", input=wanted)
        if os.path.islink(self._borrowed[1]) and (filled := lfs.fill(git, self.path, git.paths("ls-files"))):
            git("update-index", "-z", "--stdin", input=nul_separated(filled))
        return sorted(absent.difference(own))

    def _guarded(self, git: Git) -> Git:
        """Among a sandboxed child's files, a filter or a relative PATH could find a script of the child's.

        Git LFS runs no script, and must see the file that it is given.
        """
        if not self.is_sandboxed:
            return git
        checkout, settings = self._storage.git, []
        for key, command in config_matching(checkout, r"filter\..*\.(clean|smudge|process)"):
            here = shlex.quote(checkout.folder).replace("%", "%" if key.endswith(".process") else "%%")
            if command and not re.match(r"git[- ]lfs ", command):
                settings.append(f"{key}=cd {here} || exit; {command}")
        path = os.pathsep.join(os.path.join(checkout.folder, entry) for entry in os.get_exec_path(git.env))
        return git._replace(env={**git.env, "PATH": path}).configured(*settings)


def remove_folders(path: str, support: str) -> None:
    """The files are moved away first, so that half of them are never taken for a child's work."""
    doomed = f"{os.path.dirname(path)}/.old-{os.path.basename(path)}"
    if os.path.lexists(path):
        remove_folder(doomed)
        os.rename(path, doomed)
    for alias in mirror.aliases(support):
        remove(alias)
    for folder in (doomed, support):
        remove_folder(folder)


def receive(git: Git, pack: bytes) -> None:
    if pack:
        git("index-pack", "--stdin", "--keep", input=pack)


def _ranges(git: Git, commits: Sequence[str], known: Collection[str]) -> bytes:
    """The child may have deleted its way to the known commits, and `pack-objects` stops at one that it lacks."""
    found = git("cat-file", "--batch-check=%(objectname)", input=one_a_line(known)).splitlines()
    present = [line for line in found if " " not in line]
    return range_of(commits, present)


def _install(index: str, target: str, draft: str) -> None:
    """git trusts an index by its time of writing. A rename follows no link that a child has left at the target."""
    shutil.copy2(index, draft)
    os.replace(draft, target)
