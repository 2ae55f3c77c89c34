"""What a worktree is made from: the user's files, or the work of the runs that it builds on."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..core.calls import listed
from ..core.errors import InputError, RunError
from ..core.values import dotted, version_of
from ..system.git import OLDEST_GIT, OUR_ADDRESS, Git, GitError
from .merging import marked, merge
from .state import Origin, SharedWork
from .trees import changes, commit, snapshot, with_files_of

USERS_REFS = ("--exclude=subagent/*", "--branches", "--tags", "--remotes")


class Merged(NamedTuple):
    """A commit that has one more run's work, but for the files that it has `kept` as they were."""

    commit: str
    kept: Sequence[str]


class Start(NamedTuple):
    """Where runs conflict, the origin has the first one's files, and the tree `marked` has all, with markers."""

    origin: Origin
    marked: str | None = None
    merges: Sequence[Merged] = ()

    @property
    def conflicts(self) -> Sequence[str]:
        return self.merges[-1].kept if self.merges else ()


def find_repository(here: Git, base: str | None, option: str) -> str:
    """The root of the folder's working tree, if a worktree can be made of it. `option` is what asked for one."""
    try:
        git = here.at(here("rev-parse", "--show-toplevel"))
    except GitError as error:
        cause = f"{here.folder} is not inside one" if "not a git repository" in str(error) else error
        raise InputError(f"{option} needs a git repository: {cause}") from None
    if version_of(version := git("version")) < OLDEST_GIT:
        raise InputError(f"{option} needs git {dotted(OLDEST_GIT)} or newer, and this is {version}")
    if git.commit_of("refs/heads/subagent"):
        raise InputError("git cannot make a branch subagent/<handle> beside the branch `subagent`; rename that one")
    _find_commit(git, base, option)
    if is_ignored(here.folder, git):
        raise InputError(f"git ignores {here.folder}, so a worktree could bring back nothing that is written there")
    return git.folder


def is_ignored(folder: str, checkout: Git) -> bool:
    return folder != checkout.folder and bool(checkout("check-ignore", f"{folder}/", ok=(0, 1)))


def users_origin(git: Git, base: str | None) -> Origin:
    """Without a `base`, it is what is on disk. In another run's worktree, our own commits count as uncommitted."""
    given = users = _find_commit(git, base)
    if not base and changes(git, users, tree := snapshot(git)):
        given = commit(git, tree, users, message="The user's uncommitted work")
    if ours := git("rev-list", "--first-parent", f"--committer=<{OUR_ADDRESS}>", users, "--not", *USERS_REFS).split():
        users = git.commit_of(f"{ours[-1]}^") or users
    return Origin(users, given, given, is_private=given != users)


def built_on(git: Git, earlier: Mapping[str, tuple[Origin, SharedWork]]) -> Start:
    """Merge the work of earlier runs, given newest first. The newest has the user's latest files, so it is the base."""
    (origin, newest), *others = earlier.values()
    start = files = newest.commit
    merges, conflicts = [Merged(start, ())], set[str]()
    for label, (other, result) in zip(list(earlier)[1:], others, strict=True):
        if not git.descends(result.work.base, other.start):
            base = result.work.base
        elif git.descends(start, other.snapshot):
            base = git("merge-base", start, result.commit)
        else:
            base = other.snapshot
        merged = merge(git, base, files, result.commit)
        unmarked = {*merged.conflicts}.difference(marked(git, merged.tree) if merged.conflicts else ())
        if paths := sorted({*unmarked, *merged.dropped, *merged.lost}):
            raise RunError(
                f"it builds on {' and '.join(earlier)}, whose changes git cannot merge in: {listed(paths)}\n"
                "Have one of them take its change back."
            )
        files, conflicts = merged.tree, conflicts.union(merged.conflicts)
        tree = with_files_of(git, files, start, conflicts) if conflicts else files
        start = commit(git, tree, start, result.commit, message=f"Merge the work of {label}")
        merges.append(Merged(start, sorted(conflicts)))
    origin = origin._replace(start=start, is_private=any(each.is_private for each, _ in earlier.values()))
    return Start(origin, files if conflicts else None, merges)


def _find_commit(git: Git, base: str | None, option: str = "--worktree") -> str:
    if found := git.commit_of(base or "HEAD"):
        return found
    if base:
        raise InputError(f"--base {base} is not a commit of {git.folder}")
    raise InputError(
        f"{option} needs a commit, and {git.folder} has none; make one, as with `git commit --allow-empty -m Start`"
    )
