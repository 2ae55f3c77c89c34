"""Carrying one change onto another tree. This touches no checkout."""

import hashlib
import os
import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from ..core.changes import Change
from ..store.files import replace_file, storing
from ..system.git import OUR_ADDRESS, Git
from .trees import ABSENT, changes, trees_of


class Merge(NamedTuple):
    """A merge driver, such as `merge=ours`, reports no conflict where it has `dropped` their change or `lost` ours."""

    tree: str
    conflicts: Sequence[str] = ()
    dropped: Sequence[str] = ()
    lost: Sequence[str] = ()


def merge(git: Git, base: str, ours: str, theirs: str) -> Merge:
    """`ours` with the change from `base` to `theirs`. Each is a tree or a commit.

    `git` must have `objects` of ours, so that nothing is written among the user's.
    """
    base_tree, our_tree, their_tree = trees_of(git, base, ours, theirs)
    if base_tree == our_tree:
        return Merge(their_tree)
    if their_tree in (base_tree, our_tree):
        return Merge(our_tree)
    root = _stand_in(git, base_tree)
    sides = [_stand_in(git, side, root) for side in (our_tree, their_tree)]
    result = git.run("merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", *sides, ok=(0, 1))
    tree, *conflicts = os.fsdecode(result.stdout).split("\0")[:-1]
    if result.returncode:
        return Merge(tree, conflicts or ["(a folder that both renamed)"])
    is_plain = changes(git, ours, tree) == changes(git, base, theirs)  # No file was changed on both sides.
    if is_plain or not git("config", "--get-regexp", r"^merge\..*\.driver$", ok=(0, 1)):
        return Merge(tree)
    mine, merged = ({each.path: each for each in changes(git, base, side)} for side in (ours, tree))
    dropped, lost = [], []
    for change in changes(git, base, theirs):
        if (own := mine.get(change.path)) and ABSENT not in (own.new_mode, change.new_mode):
            versions = (change.undone, own, change, merged.get(change.path, change.undone))
            old, our, their, both = (lines_after(git, each) for each in versions)
            if not _holds(both, old, our, their):
                lost.append(change.path)
            if not _holds(both, old, their, our):
                dropped.append(change.path)
    return Merge(tree, (), dropped, lost)


def joined(git: Git, ours: str, theirs: str) -> Merge:
    """Two commits, merged from where their histories part. With no history in common, it is `ours`."""
    return merge(git, git("merge-base", ours, theirs, ok=(0, 1)) or theirs, ours, theirs)


def marked(git: Git, tree: str) -> list[str]:
    """The files that have the markers of a conflict in one of these merges."""
    found = git("grep", "-lzE", "^(<{7}|>{7}) [0-9a-f]{40,}", tree, ok=(0, 1)).split("\0")[:-1]
    return [each.partition(":")[2] for each in found]


def lines_after(git: Git, change: Change) -> set[bytes]:
    if change.new_mode == ABSENT:
        return set()
    return set(git.run("cat-file", "blob", change.new_id, ok=(0, 128)).stdout.split(b"\n"))


def _stand_in(git: Git, tree: str, parent: str | None = None) -> str:
    """A commit for a tree, since before git 2.45 `merge-tree` takes only commits. Nothing needs it afterwards.

    It is written as a loose object, because three calls of `commit-tree` take longer than the merge itself.
    """
    header = [f"tree {tree}", f"parent {parent}"] if parent else [f"tree {tree}"]
    header += [f"{role} subagent <{OUR_ADDRESS}> 0 +0000" for role in ("author", "committer")]
    body = "\n".join(header) + "\n\n"
    data = f"commit {len(body)}\0{body}".encode()
    id = hashlib.new("sha1" if len(tree) == 40 else "sha256", data, usedforsecurity=False).hexdigest()
    with storing(objects := git.objects[0]):
        with suppress(FileExistsError):  # Not `make_folder`: it would bring back storage that `rm` has deleted.
            os.mkdir(folder := f"{objects}/{id[:2]}", 0o700)
        draft = f"{folder}/tmp_obj_{os.urandom(4).hex()}"
        replace_file(f"{folder}/{id[2:]}", zlib.compress(data), durable=False, draft=draft)
    return id


def _holds(merged: set[bytes], old: set[bytes], side: set[bytes], other: set[bytes]) -> bool:
    """Whether the merged lines have all that one side added, and the other's are not left with what it removed."""
    return side - old <= merged and not (merged == other and (old - side) & merged)
