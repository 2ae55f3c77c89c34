"""A branch as a list of changes to make again, with each run's later turns folded into its commit."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..core.commits import RUN_TRAILER, parse
from ..system.git import Git
from ..worktrees.merging import merge
from ..worktrees.state import Delta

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
    """The commits that `onto` lacks, oldest first. As in a rebase, merges are left out."""
    found = []
    for entry in git.paths(
        "log", "--reverse", "--topo-order", "--no-merges", "--date=raw", _FORM, tip, f"^{onto}", "--"
    ):
        id, parent, *author, handles, message = entry.split("\n", 6)
        change = Delta(parent or git("mktree"), id)
        found.append(Patch(change, message.strip(), handles.split(), [id], dict(zip(_AUTHOR, author, strict=True))))
    return found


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
