"""A branch as a list of changes to make again, with each run's later turns folded into its commit."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from ..core.commits import RUN_TRAILER, parse
from ..system.git import Git, one_a_line
from ..worktrees.merging import joined, merge
from ..worktrees.state import Delta
from ..worktrees.trees import changed_paths, with_files_of

_FORM = f"--format=%H%n%P%n%an%n%ae%n%ad%n%(trailers:key={RUN_TRAILER},valueonly,separator=%x20)%n%B"
_AUTHOR = ("GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE")


class Patch(NamedTuple):
    """One commit to make. It stands for these old `commits`, and has the work of these runs, or of none."""

    change: Delta
    message: str
    handles: Sequence[str] = ()
    commits: Sequence[str] = ()
    author: Mapping[str, str] = {}
    """As git's variables."""

    @property
    def subject(self) -> str:
        return parse(self.message).subject


def patches_of(git: Git, tip: str, onto: str) -> list[Patch]:
    """The commits that `onto` lacks, oldest first. Of a merge, only what was changed by hand is left."""
    found = []
    for entry in git.paths("log", "--reverse", "--topo-order", "--date=raw", _FORM, tip, f"^{onto}", "--"):
        id, parents, *author, handles, message = entry.split("\n", 6)
        base = _without_own_changes(git, id, parents.split()) if " " in parents else parents or git("mktree")
        if base:
            signature = dict(zip(_AUTHOR, author, strict=True))
            found.append(Patch(Delta(base, id), message.strip(), handles.split(), [id], signature))
    return found


def _without_own_changes(git: Git, commit: str, parents: Sequence[str]) -> str | None:
    """A merge's files, less its changes to those that did not conflict. None if it has no such changes."""
    if len(parents) > 2:
        return None
    plain = joined(git, *parents)
    own = changed_paths(git, plain.tree, commit).difference(plain.conflicts)
    return with_files_of(git, commit, plain.tree, own) if own else None


def without_dropped(git: Git, patches: Sequence[Patch], tip: str, onto: str) -> tuple[list[Patch], list[Patch]]:
    """The patches to keep, and those that the branch has only from `onto`, which has since amended or dropped them."""
    ref = git("rev-parse", "--symbolic-full-name", "--verify", "--end-of-options", onto, ok=(0, 128))
    former_tips = git("rev-list", "--walk-reflogs", ref, "--").split() if ref.startswith("refs/") else []
    own = set(git("rev-list", "--stdin", tip, input=one_a_line(f"^{each}" for each in former_tips)).split())
    dropped = list(takewhile(lambda each: not each.handles and each.commits[0] not in own, patches))
    return list(patches[len(dropped) :]), dropped


def folded(git: Git, patches: Sequence[Patch]) -> list[Patch]:
    """A later change stays a commit of its own if it rests on what others have changed since the first."""
    result, places = list[Patch](), dict[str, int]()
    for patch in patches:
        place = places.get(patch.handles[0]) if patch.handles else None
        if place is not None and {*patch.handles} <= {*(first := result[place]).handles}:
            both = merge(git, patch.change.base, first.change.tree, patch.change.tree)
            if not (both.conflicts or both.dropped or both.lost):
                change, commits = Delta(first.change.base, both.tree), [*first.commits, *patch.commits]
                result[place] = first._replace(
                    change=change, commits=commits, message=_joined(first.message, patch.message)
                )
                continue
        places |= dict.fromkeys(patch.handles, len(result))
        result.append(patch)
    return result


def _joined(first: str, later: str) -> str:
    """The first message stands. It gains the trailers of the later one, such as a sign-off."""
    message, more = parse(first), [each for each in parse(later).trailers if not each.startswith("Change-Id:")]
    return str(message.with_trailers(more))
