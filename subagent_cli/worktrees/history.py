"""What a child has done with git: where its HEAD has been, which commits are its own, and what is half done."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from ..store.files import MIB, read_file, replace_file
from ..system.git import Git, one_a_line
from .git_folder import START

_HALF_DONE = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase or `git am`",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick or revert",
    "BISECT_START": "bisection",
}
_MAKES_COMMIT = re.compile(
    r"(?:commit|am|revert|cherry-pick(?!: fast-forward$))\b"
    r"|[^:]*\((?:pick|continue|reword|edit|squash|fixup|merge)\):|.*: Merge made by "
)
_LEAVES_DETACHED = re.compile(r"checkout: moving from [0-9a-f]{40,} to ")


class ReflogEntry(NamedTuple):
    """HEAD came to this commit, and the reflog gives this reason."""

    commit: str
    action: str


class History(NamedTuple):
    head: str | None
    """None before a first commit, or where the child has wrecked its git folder."""
    steps: Sequence[ReflogEntry]
    """Since we last put its files in place, oldest first. The child may have erased some."""
    parents: Mapping[str, Sequence[str]]
    """The parents of each commit that is the child's own."""
    aside: Mapping[str, str]
    """Its stash, and its branches and detached heads that have commits which HEAD lacks."""
    half_done: str | None
    left_paths: Collection[str] = ()
    """The files that it has changed in what is aside, and not since."""
    has_resolved: bool = False
    """Its index has had a conflict."""

    def own_commits(self) -> set[str]:
        """The child's own commits that HEAD has."""
        return _reached(self.parents, filter(None, [self.head])) & self.parents.keys()

    def footing(self, commit: str, also: Mapping[str, str] | None = None) -> frozenset[str]:
        """The commits of others on which this one stands. `also` gives some commits one more parent."""
        parents = {**self.parents} | {each: [*self.parents.get(each, ()), more] for each, more in (also or {}).items()}
        return frozenset(_reached(parents, [commit]) - parents.keys())

    @property
    def has_merged(self) -> bool:
        """Whether it has done anything that could have written conflict markers. A stash shows as a reset."""
        plain = rf"{START}|commit( \(amend\))?:|checkout:"
        return self.has_resolved or not all(re.match(plain, step.action) for step in self.steps)


def read_history(
    git: Git, folder: str, others: Collection[str], own: Collection[str], carried: Sequence[str]
) -> History:
    """`others` are tips that are not the child's, and `own` are commits that are. `carried` tips are not aside.

    A commit is its own if no tip of others has it. It stays so once it is pushed, which only the reflog shows.
    """
    head = git.commit_of("HEAD")
    log = git("log", "--walk-reflogs", "--format=%H %gs", "HEAD", "--", ok=(0, 128)) if head else ""
    steps = [ReflogEntry(commit, action) for commit, _, action in (line.partition(" ") for line in _lines(log))][::-1]
    output = git("for-each-ref", "--format=%(refname) %(objectname)", ok=(0, 128))
    refs = dict(line.split(" ") for line in _lines(output))
    tips = {name: tip for name, tip in refs.items() if name.startswith(("refs/heads/", "refs/stash"))}
    for before, step in pairwise(steps):
        if _LEAVES_DETACHED.match(step.action):
            tips[f"the commit {before.commit[:10]}"] = before.commit
    parents = {}
    if unknown := {*filter(None, [head]), *tips.values(), *(step.commit for step in steps)}.difference(others):
        fetched = [tip for name, tip in refs.items() if name.startswith(("refs/remotes/", "refs/tags/"))]
        fetched += git("log", "-g", "--branches", "--grep-reflog=^fetch", "--format=%H", ok=(0, 128)).split()
        known = [f"^{each}" for each in (*others, *fetched)]
        parents = _parents(git, [*unknown, *carried, *known])
    if made := {*own, *(step.commit for step in steps if _MAKES_COMMIT.match(step.action))} - parents.keys():
        parents |= _parents(git, made, "--no-walk")
    kept = _reached(parents, [*filter(None, [head]), *carried])
    aside = {name: tip for name, tip in tips.items() if tip in parents and tip not in kept}
    last_start = max((place for place, step in enumerate(steps) if step.action == START), default=0)
    history = History(head, steps[last_start:], parents, aside, half_done(folder))
    if aside:
        stashes = git("rev-list", "--walk-reflogs", "refs/stash", "--", ok=(0, 128)).split()
        left = _touched(git, [*aside.values(), *stashes, *(f"^{each}" for each in (*others, *kept))])
        since = history.own_commits() - _reached(parents, aside.values())
        history = history._replace(left_paths=left - _touched(git, since, "--no-walk"))
    return history._replace(has_resolved=bool(git("ls-files", "--resolve-undo", ok=(0, 128))))


def note_fetched(folder: str, support: str) -> set[str]:
    """All the commits that `FETCH_HEAD` has named when it was looked at. The next fetch overwrites that."""
    path = f"{support}/fetched"
    known = set(read_file(path).decode().split()) if os.path.exists(path) else set()
    with suppress(OSError), open(os.open(f"{folder}/FETCH_HEAD", os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        if new := {id.decode() for id in re.findall(rb"(?m)^([0-9a-f]{40,64})\t", file.read(MIB) or b"")} - known:
            known |= new
            replace_file(path, one_a_line(known), durable=False, draft=f"{path}.{os.getpid()}")
    return known


def half_done(folder: str) -> str | None:
    return next((what for name, what in _HALF_DONE.items() if os.path.lexists(f"{folder}/{name}")), None)


def _parents(git: Git, revisions: Iterable[str], *options: str) -> dict[str, Sequence[str]]:
    output = git("rev-list", "--parents", "--ignore-missing", *options, "--stdin", input=one_a_line(revisions))
    return {commit: parents for commit, *parents in map(str.split, _lines(output))}


def _touched(git: Git, revisions: Collection[str], *options: str) -> set[str]:
    if not revisions:
        return set()
    options = (*options, "--ignore-missing", "--format=", "--name-only", "--no-renames", "--diff-merges=first-parent")
    return {path.strip("\n") for path in git.paths("log", *options, "--root", "--stdin", input=one_a_line(revisions))}


def _reached(parents: Mapping[str, Sequence[str]], tips: Iterable[str]) -> set[str]:
    found, due = set[str](), list(tips)
    while due:
        if (commit := due.pop()) not in found:
            found.add(commit)
            due += parents.get(commit, ())
    return found


def _lines(text: str) -> list[str]:
    """A commit's subject may hold anything else that Python takes for the end of a line."""
    return text.split("\n") if text else []
