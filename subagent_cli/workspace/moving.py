"""Bringing a worktree up to a branch, for `land --fix`."""

import os
from collections.abc import Mapping

from ..store.files import remove
from .merging import merge
from .snapshot import changed_paths, changes, commit, patched, rewound
from .worktree import Origin, Worktree


def begin_move(worktree: Worktree, origin: Origin, result: str, tree: str, words: str) -> None:
    """Record that it is to start from `origin` and hold `tree` in place of `result`, and what its child is to be told.

    No two moves have the same commit.
    """
    git = worktree.repository
    before = commit(git, result, origin.head, message=os.urandom(8).hex())
    worktree.set_refs({"moving": commit(git, tree, origin.start, before, message=words)})


def move(worktree: Worktree) -> None:
    """Carry that out. It may be run again after a kill, and keeps whatever has been written since."""
    repository, refs, branch = worktree.repository, worktree.refs(), f"refs/heads/{worktree.branch}"
    target = refs["moving"]
    start, before, head = repository("rev-parse", f"{target}^1", f"{target}^2", f"{target}^2^").split()
    now = worktree.result_given(refs)
    tree = merge(repository, before, target, rewound(repository, now, before, target)).tree
    if "packed" in refs:
        worktree.set_refs({"packed": commit(repository, tree, start)})
    else:
        _move_files(worktree, now, _with_setup(worktree, refs, tree))
        repository.set_refs({branch: start})
        worktree.git("symbolic-ref", "HEAD", branch)
        worktree.git("read-tree", "--reset", start)
    stale = dict.fromkeys(name for name in refs if name.startswith(("land", "result", "applying")))
    origin = {"head": head, "foot": head, "start": start, "applied": start}
    worktree.set_refs({**stale, **origin, "first-head": refs.get("first-head", refs["head"])})


def _move_files(worktree: Worktree, now: str, tree: str) -> None:
    git = worktree.git
    if any(os.path.basename(path) == ".gitignore" for path in changed_paths(git, now, tree)):
        worktree.disown(git("ls-files", "-z", "--others", "--ignored", "--exclude-standard").split("\0")[:-1])
    for name in ("index.lock", "HEAD.lock"):  # Its child is at rest, so a move that was killed left these.
        remove(git.own_file(name))
    git("read-tree", "--reset", now)
    git("read-tree", "--reset", "-u", tree)


def lacking(worktree: Worktree, tree: str) -> list[str]:
    """The files in which this tree lacks what the worktree was brought up to. Its own changes stand on that."""
    git, refs = worktree.repository, worktree.refs()
    if "first-head" not in refs:
        return []
    fork = git("merge-base", refs["first-head"], refs["head"], ok=(0, 1)) or refs["first-head"]
    merged = merge(git, fork, tree, refs["head"])
    return sorted(changed_paths(git, tree, merged.tree) - {*merged.conflicts})


def _with_setup(worktree: Worktree, refs: Mapping[str, str], tree: str) -> str:
    """What the set-up changed stays, unless the branch or the child has another version."""
    if not (setup := refs.get("setup")):
        return tree
    newer = changed_paths(git := worktree.git, f"{setup}^", tree)
    return patched(git, tree, (each for each in changes(git, f"{setup}^", setup) if each.path not in newer))
