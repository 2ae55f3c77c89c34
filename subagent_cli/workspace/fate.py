"""How much of a worktree's work has been applied or landed. Work counts as landed only while a branch has it."""

import os
import zlib
from collections import Counter, defaultdict
from collections.abc import Mapping

from ..core.errors import SubagentError
from .git import Git
from .snapshot import changed_paths, changes, commit, snapshot
from .worktree import USERS_REFS, Worktree

TRAILER = "Subagent-Run"
_FORM = ("log", "--no-show-signature", f"--format=%H%x00%at %s%x00%(trailers:key={TRAILER},separator=%x20)")


def note_landing(worktree: Worktree, landing: str, held: str) -> None:
    """This commit brings in as much as `held` has. A rebase keeps its date and subject, so they are a name too."""
    _, lasting, _ = _names(worktree.repository(*_FORM, "-1", landing))
    worktree.set_refs({f"landing/{landing}": held, lasting: worktree.refs().get(lasting, held)})


def note_landed(worktree: Worktree, tip: str, held: str) -> None:
    worktree.set_refs({"landed": commit(worktree.repository, held, tip), "message": None})


def landed_in(worktree: Worktree, *revisions: str) -> str | None:
    """The newest of its results that their history has."""
    wanted, refs = f"{TRAILER}: {worktree.handle}", worktree.refs()
    if not any(name.startswith("landing/") for name in refs):
        return None
    lines = worktree.repository(*_FORM, "-F", f"--grep={wanted}", *revisions, f"^{refs['start']}", "--").split("\n")
    for exact, lasting, trailers in map(_names, filter(None, lines)):
        if wanted in trailers and (held := refs.get(exact) or refs.get(lasting)):
            return held
    return None


def fate(worktree: Worktree) -> tuple[int, str | None]:
    """How many files the child has changed, and whether all of that is `landed` or `applied`, or `no`."""
    git, tree, refs = worktree.repository, worktree.result(), worktree.refs()
    made = changed_paths(git, refs["start"], tree)
    marks = {"landed": _landed(worktree, refs), "applied": refs["applied"]}
    reached = (name for name, mark in marks.items() if mark and not changes(git, mark, tree))
    return len(made), next(reached, "no") if made else None


def fates_at_once(git: Git) -> dict[str, tuple[int, str | None] | None]:
    """By handle, for every worktree that has been made: the `fate` of a packed one, in three calls to git for all.

    It is None where that takes a closer look.
    """
    refs = defaultdict[str, dict[str, list[str]]](dict)
    for line in git("for-each-ref", "--format=%(refname:strip=2) %(tree) %(parent)", "refs/subagent/").splitlines():
        handle, _, name = (words := line.split())[0].partition("/")
        refs[handle][name.partition("/")[0]] = words[1:]
    packed = {handle: own for handle, own in refs.items() if "packed" in own and "moving" not in own}
    tips = "".join(f"{own['landed'][1]}\n" for own in packed.values() if "landed" in own)
    dropped = set(git("rev-list", "--stdin", "--not", *USERS_REFS, input=tips.encode()).split()) if tips else set()
    pairs = {handle: f"{own['start'][0]} {own['packed'][0]}" for handle, own in packed.items()}
    counts, asked, pair = Counter[str](), "".join(f"{each}\n" for each in set(pairs.values())), ""
    for line in git("diff-tree", "-r", "--no-renames", "--stdin", input=asked.encode()).split("\n") if asked else ():
        pair = pair if line.startswith(":") else line
        counts[pair] += line.startswith(":")
    found: dict[str, tuple[int, str | None] | None] = {handle: None for handle in refs if "start" in refs[handle]}
    for handle, own in packed.items():
        if "landing" not in own or ("landed" in own and own["landed"][1] not in dropped):
            marks = ["landed"] * ("landed" in own and own["landed"][1] not in dropped) + ["applied"]
            reached = next((name for name in marks if own[name][0] == own["packed"][0]), "no")
            found[handle] = counts[pairs[handle]], reached if counts[pairs[handle]] else None
    return found


def is_spent(worktree: Worktree) -> bool:
    """Whether all in it and on its branch is known to be applied or landed, or in the checkout anyway."""
    try:
        git, refs = worktree.repository, worktree.refs()
        if "start" not in refs:
            return not os.path.lexists(worktree.path)
        if any(name.startswith("aside") for name in refs):
            return False
        tip = git.commit_of(f"refs/heads/{worktree.branch}")
        if "packed" in refs:
            tree = refs["packed"]
        elif os.path.lexists(worktree.path):
            tree = worktree.result()
            if (tip and not worktree.git.descends("HEAD", tip)) or worktree.changed_submodules(tree):
                return False
        elif not (tree := tip or "") or tip == refs.get("spent"):
            return True
        left = changed_paths(git, refs["applied"], tree)
        if landed := _landed(worktree, refs):
            later = changed_paths(git, landed, tree)
            if refs["applied"] == refs["start"] and later - left:
                return False  # It has taken back some of what landed.
            left &= later
        return not (left and left & changed_paths(git, snapshot(git), tree))
    except (SubagentError, OSError):
        return False


def _landed(worktree: Worktree, refs: Mapping[str, str]) -> str | None:
    if (last := refs.get("landed")) and not worktree.repository("rev-list", "-1", f"{last}^", "--not", *USERS_REFS):
        return last
    return landed_in(worktree, *USERS_REFS)


def _names(line: str) -> tuple[str, str, str]:
    exact, lasting, trailers = line.split("\0")
    return f"landing/{exact}", f"landing/{zlib.crc32(os.fsencode(lasting)):08x}", trailers
