"""A run's worktree: giving it one, finding the work that it builds on, and taking it away."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from typing import NamedTuple

from ..core.calls import listed, one_line
from ..core.entries import Reply
from ..core.errors import InputError, RunError, SubagentError
from ..core.events import TurnEnded
from ..core.state import State
from ..core.values import digest_of
from ..pi.tools import WRITING_TOOLS, path_of
from ..pi.transcript import Transcript
from ..store import locks
from ..store.files import make_folder, storing
from ..store.journal import Journal
from ..store.paths import Home, RunFolder
from ..store.settings import Settings, load_settings, naming, readable
from ..system.caller import Caller
from ..workspace import copies, packing
from ..workspace.claims import Claim
from ..workspace.fate import is_spent
from ..workspace.git import Git, GitError
from ..workspace.ignored import ignored
from ..workspace.merging import merge
from ..workspace.mirror import Mirror
from ..workspace.moving import lacking
from ..workspace.paths import is_within, moved
from ..workspace.snapshot import SUBMODULE, Change, commit
from ..workspace.worktree import Origin, Worktree, branch_for, users_origin
from .family import is_over

_SUBJECT, _BODY = 72, 4000


class Part(NamedTuple):
    """One run's share of a piece of work. A run that was removed leaves its result for those that build on it."""

    tree: Worktree
    run: RunFolder | None = None
    settings: Settings | None = None

    def state(self) -> State | None:
        return self.run and Journal(self.run).refresh()

    @property
    def label(self) -> str:
        return " ".join(filter(None, [self.tree.handle, (state := self.state()) and state.name]))

    def description(self) -> str:
        """A commit message, from its name and its last answer."""
        if not self.run:
            result = self.tree.refs().get("result")
            return self.tree.repository("log", "-1", "--format=%B", result) if result else f"The work of {self.label}"
        state = (journal := Journal(self.run)).refresh()
        ended = None if state.answer_offset is None else journal.event_at(state.answer_offset)
        answer = ended.text.replace("\0", "").strip() if isinstance(ended, TurnEnded) else ""
        line, _, rest = answer.partition("\n")
        first = line.strip("#* ")
        subject = one_line(": ".join(filter(None, [state.name, first])) or f"The work of {self.label}", _SUBJECT)
        body = rest.strip("\n") if subject.endswith(first) else answer
        return f"{subject}\n\n{body[:_BODY]}".strip()

    @property
    def fell_short(self) -> bool:
        return not state.has_completed if (state := self.state()) else "fell-short" in self.tree.refs()

    def warnings(self, caller: Caller) -> list[str]:
        """Of the files that it wrote by name and git ignores. Unlike what a build leaves, they were likely meant."""
        names = listed(self.ignored_work(caller))
        return [f"{self.label} wrote files that git ignores, and they stay in its worktree: {names}"] if names else []

    def ignored_work(self, caller: Caller) -> list[str]:
        if not (self.run and self.settings and self.tree.exists):
            return []
        child, root, paths = caller._replace(given_cwd=self.settings.cwd), self.tree.path, set[str]()
        with suppress(OSError):
            replies = (entry for _, entry in Transcript(self.run.transcript).read() if isinstance(entry, Reply))
            paths = {path_of(call, child) for reply in replies for call in reply.calls if call.tool in WRITING_TOOLS}
        written = [path for path in paths if is_within(path, root) and os.path.isfile(path)]
        try:
            return sorted(os.path.relpath(path, root) for path in ignored(written, self.tree.git))
        except GitError:
            if self.tree.exists:
                raise
            return []  # It has just been packed, and so had none.

    def objection(self, result: str, made: Sequence[Change], onto: str) -> str | None:
        """Why these changes of its own cannot be taken there."""
        tree = self.tree
        for claim in (Claim(*each) for each in self.settings.claims) if self.settings else ():
            if outside := [change.path for change in made if not claim.covers(f"{tree.path}/{change.path}")]:
                return f"{tree.handle} may write only {', '.join(claim.patterns)}, but changed: {listed(outside)}"
        moved_on = {each.path for each in made if SUBMODULE in (each.old_mode, each.new_mode)}
        if inner := sorted(moved_on.union(tree.changed_submodules(result))):
            return f"changes to submodules or nested repositories cannot be carried over: {listed(inner)}"
        if undone := tree.undone_work(made):
            return (
                f"{tree.handle} reset or left its branch, and may undo your uncommitted work in: {listed(undone)}\n"
                f"Read `subagent diff {tree.handle}`, and take what you want of it with `git apply`."
            )
        if paths := lacking(tree, onto):
            return (
                f"`land --fix` put {tree.handle} on top of the commit {tree.origin().head[:10]}, "
                f"and the run needs that commit's changes to: {listed(paths)}\nMerge that commit first."
            )
        return None


def worktree_of(caller: Caller, run: RunFolder, settings: Settings) -> Worktree:
    if not (settings.worktree and settings.repository):
        raise InputError(f"{run.handle} has no worktree; it works in {settings.cwd} itself")
    return Worktree(run.handle, Git(settings.repository, caller.env), settings.worktree, settings.sandbox)


def mirror_of(run: RunFolder, settings: Settings) -> Mirror | None:
    if not (settings.worktree and settings.repository):
        return None
    return Mirror(settings.repository, settings.worktree, settings.cwd, run.path)


def parts_of(caller: Caller, run: RunFolder, settings: Settings) -> list[Part]:
    """All that it builds on, each after what that builds on, and then its own."""
    own, parts = worktree_of(caller, run, settings), []
    for handle in settings.lineage:
        tree = own._replace(handle=handle, path=f"{os.path.dirname(own.path)}/{handle}")
        theirs = (other := run.session.home.find(handle)) and load_settings(other)
        tree = tree._replace(is_sandboxed=theirs.sandbox if theirs else "sandboxed" in tree.refs())
        parts.append(Part(tree, other, theirs))
    return [*parts, Part(own, run, settings)]


def in_worktree(run: RunFolder, settings: Settings) -> Settings:
    """The settings with the run moved to the matching folder of a worktree, which is still to be made."""
    root, path = settings.repository, os.path.realpath(run.worktree)
    assert root
    return settings._replace(
        worktree=path,
        cwd=moved(settings.cwd, root, path),
        trusted_as=settings.trusted_as or settings.cwd,
        repository_branch=settings.branch,
        branch=branch_for(run.handle),
        parent_claims=[(moved(folder, root, path), patterns) for folder, patterns in settings.parent_claims],
    )


def create(caller: Caller, run: RunFolder, settings: Settings, base: str | None = None) -> None:
    """From the user's files or `base`, from its plan's snapshot, or from the results that it builds on."""
    *earlier, own = parts_of(caller, run, settings)
    tree, home = own.tree, run.session.home
    with exclusive(home, tree.repository), storing(tree.path):
        make_folder(os.path.dirname(tree.path))
        if settings.snapshot:
            origin = Origin(settings.snapshot[1], settings.snapshot[2], settings.snapshot[2])
        else:
            direct = [part for part in earlier if part.tree.handle in settings.build_on]
            origin = _merged(direct) if direct else users_origin(tree.repository, base)
        tree.create(origin, to_copy(home, tree, settings))
        os.makedirs(settings.cwd, exist_ok=True)  # git keeps no empty or ignored folder.


def to_copy(home: Home, tree: Worktree, settings: Settings) -> Sequence[str]:
    return copies.wanted(tree.repository, settings.copy, os.path.realpath(home.path), included=not settings.sandbox)


def take_snapshot(caller: Caller, first: RunFolder, repository: str, base: str | None) -> Sequence[str]:
    """The setting `snapshot`, for this run and the later ones of its plan."""
    with exclusive(first.session.home, git := Git(repository, caller.env)):
        origin = users_origin(git, base)
    return [f"refs/subagent/snapshots/{first.handle}", origin.head, origin.foot]


def pin_snapshot(caller: Caller, settings: Settings) -> Sequence[str]:
    """Keep git from collecting it, until `forget` finds no run that has it."""
    Git(settings.repository or "", caller.env).set_refs({settings.snapshot[0]: settings.snapshot[2]})
    return settings.snapshot


def _merged(parts: Sequence[Part]) -> Origin:
    """The newest has the user's latest files, so the others' work is carried onto it."""
    for part in parts:
        if part.fell_short:
            raise RunError(f"it builds on {part.label}, which was given more work and has not completed that work")
    newest, *others = sorted(parts, key=lambda part: part.settings.created_at if part.settings else 0, reverse=True)
    git, origin, start = newest.tree.repository, newest.tree.origin(), newest.tree.record(newest.description())
    for part in others:
        foot, result = part.tree.origin().foot, part.tree.record(part.description())
        merged = merge(git, git("merge-base", start, result) if git.descends(start, foot) else foot, start, result)
        if paths := [*merged.conflicts, *merged.dropped, *merged.lost]:
            names = " and ".join(each.label for each in parts)
            raise RunError(f"it builds on {names}, whose changes conflict in: {listed(sorted(set(paths)))}")
        start = commit(git, merged.tree, start, result, message=f"Merge the work of {part.label}")
    return origin._replace(start=start)


def user_of(home: Home, path: str, handle: str) -> str | None:
    """Another run that works in this worktree, or has made its own from it."""
    for run, settings in naming((each for each in home.runs() if each.handle != handle), handle):
        if is_within(settings.repository or "", path) or (is_within(settings.cwd, path) and not is_over(run)):
            return run.handle
    return None


def reason_to_keep(caller: Caller, run: RunFolder, settings: Settings, *, force: bool) -> str | None:
    tree = worktree_of(caller, run, settings)
    if os.path.lexists(tree.path) and (other := user_of(run.session.home, tree.path, run.handle)):
        return f"in which the run {other} works"
    return None if force or is_spent(tree) else "which may hold changes that were never applied"


def release(caller: Caller, run: RunFolder, settings: Settings, *, force: bool) -> str | None:
    """Remove the worktree and its branch, or return why they are kept."""
    tree = worktree_of(caller, run, settings)
    with exclusive(run.session.home, tree.repository):
        if settings.item is not None and not force and _packed(tree):
            packing.rescue(tree)
        reason = reason_to_keep(caller, run, settings, force=force)
        if _is_built_on(run.session.home, run.handle):
            with suppress(SubagentError):  # Those that build on it will say what they lack.
                _leave_result(Part(tree, run), is_kept=bool(reason))
        if not reason:
            tree.remove()
        elif settings.item is not None and (packed := _packed(tree)):
            packing.leave_on_branch(tree, packed, Part(tree, run).description)
    return reason


def _packed(tree: Worktree) -> str | None:
    """With its repository gone, the work of one that is packed cannot be kept, and so only `--force` removes it."""
    try:
        return tree.refs().get("packed")
    except SubagentError:
        if not tree.exists:
            raise
        return None


def _leave_result(part: Part, *, is_kept: bool) -> None:
    """Work that fell short goes with its worktree, if there is a completed result from before it."""
    if is_kept or not (part.fell_short and "result" in part.tree.refs()):
        result = part.tree.record(part.description())
        part.tree.set_refs({"fell-short": result if part.fell_short else None})


def forget(home: Home, tree: Worktree, lineage: Sequence[str] = (), snapshot: Sequence[str] = ()) -> None:
    """Delete the refs of a removed run, and of the removed ones that it built on, unless another still needs them."""
    with exclusive(home, tree.repository):
        for handle in (*lineage, tree.handle):
            has_worktree = os.path.lexists(f"{os.path.dirname(tree.path)}/{handle}")
            if not (has_worktree or home.find(handle) or _is_built_on(home, handle)):
                tree._replace(handle=handle).forget()
        if snapshot and not any(snapshot[0] in settings.snapshot for _, settings in readable(home.runs())):
            with suppress(SubagentError):
                tree.repository.set_refs({snapshot[0]: None})


def _is_built_on(home: Home, handle: str) -> bool:
    return any(handle in settings.lineage for _, settings in naming(home.runs(), handle))


def exclusive(home: Home, repository: Git) -> AbstractContextManager[object]:
    """One at a time for each working tree, so that no snapshot is taken in the middle of an apply."""
    return locks.exclusive(home.lock(f"tree-{digest_of(repository.folder)}"))
