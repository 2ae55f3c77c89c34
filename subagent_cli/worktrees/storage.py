"""`.git/subagent`: what is known of a repository's worktrees, with the git objects that it names.

Our objects are kept apart from the user's. So no push can send them, and no `git gc` can delete one. The only refs that
the user's repository gets are pins, which keep the user's own commits for as long as a worktree needs them.
"""

import glob
import json
import os
import re
import shutil
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Concatenate, NamedTuple, ParamSpec

from ..core.errors import StorageError
from ..store.codec import FORMAT, decoded, encoded
from ..store.files import entries, make_folder, read_file, remove, remove_folder, replace_file, storing, sync, sync_all
from ..store.locks import locked_folder
from ..system.git import Git, one_a_line
from .state import WorktreeState

_Facts = ParamSpec("_Facts")
_PINS, _KEEP = "refs/subagent/pins/", b"subagent\n"
_IN_USE = 24 * 3600  # A newer object may belong to a command that is still running.


class Offered(NamedTuple):
    """The user's `refs` as a child's repository has them, and all the `tips` of branches that it has been shown."""

    refs: Mapping[str, str] = {}
    tips: Sequence[str] = ()


class Storage:
    """`git` is the user's checkout, with our objects beside its own."""

    def __init__(self, checkout: Git, git_folder: str) -> None:
        self.git_folder, self._path, self._users = git_folder, f"{git_folder}/subagent", checkout
        self._objects, self.sandboxed = f"{self._path}/objects", f"{self._path}/sandboxed"
        self._roots = f"{self._path}/roots"
        objects = (self._objects, f"{git_folder}/objects")
        self.git = checkout._replace(objects=objects, roots=self._roots, compared={}, trees={})

    # States

    @property
    def is_in_use(self) -> bool:
        """Until it is, `git` has no folder for our objects, and cannot be called."""
        return os.path.isdir(self._objects)

    def has(self, name: str) -> bool:
        return os.path.exists(self._file("states", name))

    def reserve(self, name: str) -> None:
        """Make the folder, and have it stay until this name is forgotten."""
        self.cut_off()
        with self._locked():
            for folder in ("objects/pack", "states", "offered"):
                make_folder(f"{self._path}/{folder}")
            if not self.has(name):
                replace_file(self._file("states", name), b"null", durable=False)

    def read(self, name: str) -> WorktreeState | None:
        try:
            stored = json.loads(read_file(path := self._file("states", name)) or b"null")
            if stored and stored["format"] > FORMAT:
                raise StorageError(f"{path} is stored in format version {stored['format']}; upgrade subagent to use it")
            return decoded(WorktreeState, stored["state"]) if stored else None
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise StorageError(f"{path} cannot be read: {error}") from error

    def write(self, name: str, state: WorktreeState) -> None:
        with self._locked():
            self._replace(name, None, state)

    def blank(self, name: str) -> None:
        """Leave the name as `reserve` does."""
        with self._locked():
            remove(self._file("offered", name))
            replace_file(self._file("states", name), b"null")

    def change(
        self,
        name: str,
        transition: Callable[Concatenate[WorktreeState, _Facts], WorktreeState],
        *facts: _Facts.args,
        **more: _Facts.kwargs,
    ) -> None:
        """Run a transition on the newest state, and store the result, as one step."""
        with self._locked():
            if not (old := self.read(name)):
                raise StorageError(f"the worktree of {name} was removed")
            if (new := transition(old, *facts, **more)) != old:
                self._replace(name, old, new)

    def forget(self, name: str) -> None:
        """Delete a state. With the last state, all the pins and objects go too."""
        with self._locked():
            for kind in ("offered", "states"):
                remove(self._file(kind, name))
            if not self._names("states"):
                self._users.set_refs(dict.fromkeys(self._pins()))
                remove(self._roots)
                for name in (each for each in entries(self._path) if f"{self._path}/{each}" != self.sandboxed):
                    remove_folder(f"{self._path}/{name}")
                with suppress(OSError):
                    os.rmdir(self._path)

    def _replace(self, name: str, old: WorktreeState | None, new: WorktreeState) -> None:
        self._pin(new.users_commits - {*(old.users_commits if old else self.offered(name).tips)})
        self._copy_in(new.objects - (old.objects if old else set()) - new.users_commits, new.users_commits)
        if new.packed and new.packed != (old and old.packed):  # These are about to be the only copy.
            sync_all([*map(self._loose, self._needed_by([*new.packed.work, new.packed.head], new.users_commits))])
        replace_file(path := self._file("states", name), json.dumps({"format": FORMAT, "state": encoded(new)}).encode())
        sync(os.path.dirname(path))

    # The user's commits

    def offered(self, name: str) -> Offered:
        with suppress(FileNotFoundError, ValueError):
            return Offered(**json.loads(read_file(self._file("offered", name))))
        return Offered()

    def offer(self, name: str, refs: Mapping[str, str], tips: Iterable[str] = ()) -> None:
        """The tips are added to the earlier ones, and pinned."""
        with self._locked():
            earlier, tips = set(self.offered(name).tips), set(tips)
            self._pin(tips - earlier)
            offered = Offered(refs, sorted(earlier | tips))
            replace_file(self._file("offered", name), json.dumps(encoded(offered)).encode(), durable=False)

    def withdraw(self, name: str) -> None:
        remove(self._file("offered", name))

    def users_among(self, commits: Collection[str]) -> set[str]:
        """The commits that the user's repository has, with all their history."""
        refs = ("--branches", "--tags", "--remotes", f"--glob={_PINS}*")
        lacking = self.git("rev-list", *commits, "--not", *refs).split() if commits else []
        return set(commits).difference(lacking)

    def _pin(self, commits: Iterable[str]) -> None:
        self._users.set_refs({_PINS + commit: commit for commit in commits})

    def _pins(self) -> list[str]:
        return self._users("for-each-ref", "--format=%(refname)", _PINS).split()

    # Objects

    @contextmanager
    def handing_over(self, commit: str, known: Iterable[str]) -> Iterator[None]:
        """Give the user's repository this commit, for the block to put on a branch. It has those that are `known`.

        Until then, only a pack with a `.keep` file is safe from `git gc --prune=now`.
        """
        target, draft = f"{self.git_folder}/objects/pack", f"{self._path}/outgoing-{os.urandom(4).hex()}"
        with storing(target):
            make_folder(draft)
            wanted = range_of([commit], known)
            name = self.git("pack-objects", "-q", "--revs", "--non-empty", f"{draft}/pack", input=wanted)
            keep = f"{target}/pack-{name}.keep"
            if name:
                os.makedirs(target, exist_ok=True)
                replace_file(keep, _KEEP, durable=False, draft=f"{draft}/keep")
                for ending in ("pack", "idx"):
                    shutil.move(f"{draft}/pack-{name}.{ending}", f"{target}/pack-{name}.{ending}")
            remove_folder(draft)
        try:
            yield
        finally:
            remove(keep)

    def cut_off(self, commits: Collection[str] = ()) -> None:
        """Have git take a commit for a first one while we lack its parents, as after a shallow fetch."""
        if commits or self._cut():
            with self._locked():
                roots = [id for id in {*commits, *self._cut()} if not all(map(self._has_object, self._parents(id)))]
                replace_file(self._roots, one_a_line(sorted(roots)))

    def is_whole(self, commit: str, known: Iterable[str]) -> bool:
        """Whether the user's repository could be given its history."""
        cut = self._cut()
        return not cut or cut.isdisjoint(self.git("rev-list", "--stdin", input=range_of([commit], known)).split())

    def _cut(self) -> set[str]:
        return set(read_file(self._roots).decode().split()) if os.path.exists(self._roots) else set()

    def _parents(self, commit: str) -> list[str]:
        header = self.git("cat-file", "commit", commit, ok=(0, 128)).partition("\n\n")[0]
        return re.findall(r"(?m)^parent (\w+)$", header)

    def _has_object(self, id: str) -> bool:
        return not self.git.run("cat-file", "-e", id, ok=(0, 1, 128)).returncode

    def collect(self) -> None:
        """Delete the pins and the objects that no worktree needs any more."""
        with self._locked():
            states = list(filter(None, map(self.read, self._names("states"))))
            pinned = {commit for state in states for commit in state.users_commits}
            pinned.update(tip for name in self._names("offered") for tip in self.offered(name).tips)
            needed = {id for state in states for id in self._needed_by(state.objects, state.users_commits)}
            self._users.set_refs({pin: None for pin in self._pins() if pin.removeprefix(_PINS) not in pinned})
            for keep in glob.glob(f"{glob.escape(self.git_folder)}/objects/pack/*.keep"):
                with suppress(FileNotFoundError):  # A kill has left it.
                    if read_file(keep) == _KEEP and os.stat(keep).st_mtime + _IN_USE < time.time():
                        remove(keep)
            for folder in (each for each in entries(self._objects) if len(each) == 2):
                for id in (folder + rest for rest in entries(f"{self._objects}/{folder}")):
                    with suppress(FileNotFoundError):
                        if id not in needed and os.stat(self._loose(id)).st_mtime + _IN_USE < time.time():
                            remove(self._loose(id))

    def _copy_in(self, ids: Collection[str], borrowed: Iterable[str]) -> None:
        """git writes no object that the user's repository has, even one that is about to be collected there."""
        if missing := [id for id in self._needed_by(ids, borrowed) if not os.path.exists(self._loose(id))]:
            pack = self.git.run("pack-objects", "-q", "--stdout", input=one_a_line(missing)).stdout
            self.git._replace(objects=[self._objects])("unpack-objects", "-q", input=pack)

    def _needed_by(self, ids: Collection[str], borrowed: Iterable[str]) -> list[str]:
        if not ids:
            return []
        known = [f"^{commit}{part}" for commit in borrowed for part in ("", "^{tree}")]
        options = ("--objects", "--no-object-names", "--missing=allow-any", "--stdin")  # A clone may be partial.
        return self.git("rev-list", *options, input=one_a_line([*ids, *known])).split()

    def _loose(self, id: str) -> str:
        return f"{self._objects}/{id[:2]}/{id[2:]}"

    def _file(self, kind: str, name: str) -> str:
        return f"{self._path}/{kind}/{name}.json"

    def _names(self, kind: str) -> list[str]:
        return [name.removesuffix(".json") for name in entries(f"{self._path}/{kind}") if name.endswith(".json")]

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with storing(self._path), locked_folder(self.git_folder):
            yield


def range_of(commits: Iterable[str], known: Iterable[str]) -> bytes:
    """For `--stdin`: the commits and their history, down to those that are known."""
    return one_a_line([*commits, *(f"^{each}" for each in known)])
