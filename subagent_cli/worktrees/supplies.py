"""What is in a worktree and is not the child's work: copies, what set-ups and checks make, and links that lead out.

The state has the changes that git can see. The other files are listed beside the worktree, since they may be many.
"""

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from ..core.changes import Change
from ..core.paths import is_within
from ..store.files import read_file, replace_file
from ..system.git import Git
from .scan import Files, Scan, files_under, in_new_caches
from .state import ByProduct, Running, WorktreeState
from .trees import ABSENT, LINK, changes, patched, removals_first

_OUTPUT = re.compile(r"""(?:(?<!>)>(?!>)|\btee (?!-))\s*(?:"([^"$`]+)"|'([^']+)'|([^\s;&|<>()$`'"]+))""")


class Supplies(NamedTuple):
    copied: Files = {}
    made: Files = {}
    before: Files = {}
    """All that git could not see when the last set-up or check began."""

    def childs(self, files: Files) -> dict[str, Sequence[int]]:
        """The files among these that the child has made or changed."""
        return {
            path: signature
            for path, signature in files.items()
            if not path.endswith("/") and signature not in (self.copied.get(path), self.made.get(path))
        }

    def with_made(self, now: Files, outputs: Collection[str]) -> "Supplies":
        """A file of the child's stays the child's, unless the command has written it as one of its `outputs`."""
        childs = self.childs(self.before).keys() - {path for path in outputs if now.get(path) != self.before.get(path)}
        return Supplies(self.copied, {path: each for path, each in now.items() if path not in childs})

    def watched(self, root: str, found: Scan) -> Files:
        """All that git cannot see, and what was supplied before git ceased to ignore it."""
        unseen = found.unseen
        return {**files_under(root, (self.made.keys() | self.copied.keys()) - unseen.keys()), **unseen}

    def has_folder_of(self, path: str) -> bool:
        folders = (path[: slash.end()] for slash in re.finditer("/", f"{path}/"))
        return any(folder in self.copied or folder in self.made for folder in folders)


def read_supplies(support: str) -> Supplies:
    with suppress(FileNotFoundError):
        return Supplies(**json.loads(read_file(f"{support}/supplies.json")))
    return Supplies()


def write_supplies(support: str, supplies: Supplies) -> None:
    replace_file(f"{support}/supplies.json", json.dumps(supplies._asdict()).encode())


def disown(support: str, paths: Iterable[str]) -> None:
    """These files of the child's are to count as ignored, even if git ceases to ignore them."""
    supplies = read_supplies(support)
    write_supplies(support, supplies._replace(copied={**dict.fromkeys(paths, ()), **supplies.copied}))


def outputs_of(command: str, cwd: str, root: str) -> list[str]:
    """The files that a command overwrites with its output. A child that runs the check itself makes them too."""
    paths = (os.path.normpath(os.path.join(cwd, "".join(forms))) for forms in _OUTPUT.findall(command))
    return [os.path.relpath(path, root) for path in paths if is_within(path, root)]


def by_products(git: Git, running: Running, base: str, now: Scan) -> Iterator[ByProduct]:
    """What a command has done to the files that git can see."""
    work = {each.path: each for each in changes(git, base, running.tree)}
    for change in changes(git, running.tree, now.tree):
        childs = work.get(change.path)
        if childs and childs.old_mode == ABSENT != change.new_mode and change.path in running.outputs:
            yield ByProduct(change._replace(old_mode=ABSENT, old_id=childs.old_id), running.kind, was_work=True)
        else:
            yield ByProduct(change, running.kind, was_work=bool(childs))


class Sifted(NamedTuple):
    tree: str
    supplied: set[str]
    """The paths at which that tree differs from the files."""


def sift(git: Git, state: WorktreeState, supplies: Supplies, base: str, tree: str, theirs: Sequence[str]) -> Sifted:
    """The tree without what is not the child's work. A link into one of the folders that are `theirs` is not."""
    made = {each.path: each for each in changes(git, base, tree)}
    new = [path for path, each in made.items() if each.old_mode == ABSENT]
    on_disk = files_under(git.folder, supplies.made.keys() & new)
    foreign = {path for path in new if path in supplies.copied or supplies.has_folder_of(path)}
    foreign |= {path for path, signature in on_disk.items() if supplies.made.get(path) == signature}
    foreign |= {path for path in new if f"{path}/.git/HEAD" in supplies.made}  # git takes a repository for one entry.
    foreign |= in_new_caches(git, new, base)
    for link in (path for path, each in made.items() if each.new_mode == LINK and leads_into(git.folder, path, theirs)):
        foreign.update(path for path in made if is_within(path, link))
    undoing = {each.path: each for each in _undoing(git.folder, state.by_products, made)}
    undoing |= {path: made[path].undone for path in foreign}
    return Sifted(patched(git, tree, removals_first(undoing.values())), set(undoing))


def leads_into(root: str, path: str, folders: Iterable[str]) -> bool:
    """Whether this is a link that leads into one of these. A relative one within the worktree works anywhere."""
    if not os.path.islink(link := f"{root}/{path}"):
        return False
    written = os.readlink(link)
    meant = os.path.normpath(os.path.join(os.path.dirname(link), written))
    if is_within(meant, root) and not os.path.isabs(written):
        return False
    return any(is_within(form, folder) for form in (meant, os.path.realpath(link)) for folder in folders)


def _undoing(root: str, known: Iterable[ByProduct], made: dict[str, Change]) -> Iterator[Change]:
    """For each file that is still as a set-up or a check left it."""
    for change, _, was_work in known:
        if now := made.get(change.path):
            is_as_left = (now.new_mode, now.new_id) == (change.new_mode, change.new_id)
        else:
            is_as_left = was_work and change.new_mode == ABSENT and not os.path.lexists(f"{root}/{change.path}")
        if is_as_left:
            yield change.undone if was_work or not now else now.undone
