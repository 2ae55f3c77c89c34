"""What a child's files stand on. Its work is the difference, so this must hold all that is the user's, and no more.

As a rule that is the newest commit of others in its history. But `git reset` moves HEAD and may leave the files, and a
rebase copies the user's commits into the child's own. So each tree that the files may stand on is followed through the
reflog, and then the files themselves decide.
"""

import re
from collections.abc import Collection, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from ..core.changes import Change
from ..system.git import Git
from .git_folder import START
from .history import History, ReflogEntry
from .merging import joined, lines_after, merge
from .state import Origin, WorktreeState
from .trees import changed_paths, changes, commit, patched, tree_of

_TAKES_FILES = re.compile(r"checkout:|(?:merge|pull|commit|cherry-pick|revert|am|rebase)\b(?!.*'ours' strategy)")
_REBASES = re.compile(r"[^:]*\(start\):")


class Footing(NamedTuple):
    base: str
    """A commit."""
    unclear: Collection[str] = ()
    """The files in which the child's own changes cannot be told from the user's."""
    is_plain: bool = True
    """The history of HEAD alone says as much."""


class Nearest(NamedTuple):
    """For each file on which some trees differ, the version that a tree is nearest to."""

    tree: str
    doubtful: set[str]
    """Here that is not the version of the tree that is nearest as a whole, or no tree is."""
    exact: set[str]
    """Here the file is that very version."""


def find_footing(git: Git, history: History, state: WorktreeState, tree: str) -> Footing:
    origin = state.origin
    now, candidates, is_on_it = _follow(git, history, origin, state.base)
    has_start = now == origin.start or git.descends(now, origin.start)
    if not has_start:  # It may have brought the files along in its stash.
        candidates |= {joined(git, now, origin.start).tree, merge(git, origin.commit, now, origin.start).tree}
    if candidates:
        candidates.discard(tree_of(git, now))
    base, unclear = _choose(git, origin, now, candidates, tree) if candidates else (now, set[str]())
    for each in (origin, *state.former_origins):
        unclear |= _leaking(git, each, base, tree, wholly=True)
    if history.head and len(commits := history.footing(history.head)) > 1 and _is_shallow(git):
        # With the history cut off, there is no telling what these have brought along.
        for other in (each for each in commits if not git("merge-base", each, now, ok=(0, 1))):
            unclear |= changed_paths(git, base, other) & changed_paths(git, base, tree)
    is_plain = has_start and is_on_it and not unclear
    if base == now or not changes(git, now, base):
        return Footing(now, unclear, is_plain)
    return Footing(commit(git, base, now), unclear, is_plain=False)


def _follow(git: Git, history: History, origin: Origin, last_base: str | None) -> tuple[str, set[str], bool]:
    """The last footing of HEAD, the other trees that the files may stand on, and whether HEAD is on that footing."""
    joined_up = cache(lambda commits: _joined_up(git, commits, origin.commit))
    steps = [*history.steps]
    if not (steps and steps[0].action == START):
        steps = [
            ReflogEntry(origin.start, START),
            ReflogEntry(last_base or origin.start, ""),
            *(ReflogEntry(each[0], "") for each in steps),
        ]
    if history.head and history.head != steps[-1].commit:
        steps.append(ReflogEntry(history.head, ""))
    # An amended commit holds all that the one before did.
    amended = {new.commit: old.commit for old, new in pairwise(steps) if new.action.startswith("commit (amend)")}
    now, candidates = origin.start, set[str]()
    for step in steps:
        if not (commits := history.footing(step.commit, amended)):  # A history of its own still has the files.
            continue
        if (new := joined_up(commits)) != now:
            candidates = set() if step.action == START else _carried(git, candidates, now, new, step.action)
            now = new
    return now, candidates, bool(history.head) and history.footing(steps[-1].commit) == commits


def _choose(git: Git, origin: Origin, now: str, candidates: Collection[str], tree: str) -> tuple[str, set[str]]:
    """The tree that the files stand on, and those files for which that is unclear."""
    choice = nearest(git, tree, [now, *sorted(candidates)])
    # A file that is just as the child was given it cannot undo anything, unless others have changed it since.
    given = changed_paths(git, git("merge-base", now, origin.start, ok=(0, 1)) or now, origin.start)
    untouched = choice.exact - changed_paths(git, now, tree)
    harmless = (choice.exact & given) | untouched
    unclear = (choice.doubtful - harmless) | _leaking(git, origin, choice.tree, tree, wholly=False)
    return patched(git, choice.tree, (each for each in changes(git, choice.tree, now) if each.path in unclear)), unclear


def nearest(git: Git, tree: str, candidates: Sequence[str]) -> Nearest:
    """For each file, the candidate's version that is nearest to the tree's. A tie goes to the earlier candidate."""
    first = candidates[0]
    versions = [{each.path: each for each in changes(git, first, other)} for other in candidates]
    disputed = {path for each in versions for path in each}
    distances = [_distances(git, each, tree, disputed) for each in candidates]
    totals = [(len(each), sum(each.values())) for each in distances]
    places = range(len(candidates))
    best = [place for place in places if totals[place] == min(totals)]
    chosen, doubtful, exact = [], set(), set()
    for path in disputed:
        _, _, place = min((distances[place].get(path, 0), totals[place], place) for place in places)
        if version := versions[place].get(path):
            chosen.append(version)
        if any(versions[other].get(path) != version for other in best):
            doubtful.add(path)
        if path not in distances[place]:
            exact.add(path)
    return Nearest(patched(git, first, chosen), doubtful, exact)


def _carried(git: Git, candidates: Collection[str], old: str, new: str, action: str) -> set[str]:
    """HEAD has gone from one footing to another. Returns the trees, beside the new one, that the files may stand on."""
    if _REBASES.match(action):
        fork = git("merge-base", old, new, ok=(0, 1)) or old
        return {merge(git, fork, new, each).tree for each in (old, *candidates)}
    moved_along = {merge(git, old, new, each).tree for each in candidates}
    return moved_along if _TAKES_FILES.match(action) else {tree_of(git, old), *candidates, *moved_along}


def _joined_up(git: Git, commits: Collection[str], users: str) -> str:
    """One commit with all that these have. Where they conflict, it has the markers.

    Another project's history, such as a template's or a subtree's, is left out: to bring that in is work.
    """
    found = sorted(git("merge-base", "--independent", *commits).split() if len(commits) > 1 else commits)
    if len(found) > 1 and not _is_shallow(git):
        root = git("rev-list", "--first-parent", "--max-parents=0", users)
        found = [each for each in found if git.descends(each, root)] or found
    elif len(found) > 1:
        found = [each for each in found if git("merge-base", each, users, ok=(0, 1))] or found
    first, *rest = found
    for other in rest:
        first = commit(git, joined(git, first, other).tree, first, other, message="Merge")
    return first


def _is_shallow(git: Git) -> bool:
    return git("rev-parse", "--is-shallow-repository") == "true"


def _distances(git: Git, old: str, new: str, paths: Collection[str]) -> dict[str, int]:
    """How far apart they are in each of these files that differs, in lines. A binary file counts as one."""
    counted = (entry.split("\t", 2) for entry in git.paths("diff-tree", "-r", "--no-renames", "--numstat", old, new))
    return {path: 1 if added == "-" else 1 + int(added) + int(gone) for added, gone, path in counted if path in paths}


def _leaking(git: Git, origin: Origin, base: str, tree: str, *, wholly: bool) -> set[str]:
    """The files in which a line of the user's uncommitted work, or `wholly` every line, would pass for the child's."""
    if origin.commit == origin.snapshot or base == origin.snapshot:
        return set()
    made, found = {each.path: each for each in changes(git, base, tree)}, set()
    for change in changes(git, origin.commit, origin.snapshot):
        if change.path in made:
            users, childs = (_added_lines(git, each) for each in (change, made[change.path]))
            if users & childs and (users <= childs or not wholly):
                found.add(change.path)
    return found


def _added_lines(git: Git, change: Change) -> set[bytes]:
    return {line for line in lines_after(git, change) - lines_after(git, change.undone) if line.strip()}
