"""Taking a run's worktree away, unless it holds something that is nowhere else."""

import os
from contextlib import suppress
from typing import NamedTuple

from ..core.calls import listed
from ..core.errors import RunError, SubagentError
from ..core.paths import is_within
from ..core.settings import Settings, Snapshot
from ..core.state import phase
from ..store.files import make_folder, remove_folder, storing
from ..store.journal import Journal
from ..store.paths import Home, RunFolder
from ..store.roster import roster_of
from ..system.caller import Caller
from . import branch, ignored_files, packing, sandboxed, turns
from .messages import message_of
from .opening import MissingRepositoryError, exclusive, kept_worktree, located, without_run, worktree_of
from .repository import remove_folders
from .runs import WorktreeRun
from .state import Delta, WorktreeState
from .taken import base_after, is_all_taken
from .trees import commit
from .worktree import Work, Worktree, branch_for, has_lost_its_work, support_of

UNAPPLIED = "which may hold changes that were never applied"


class Kept(NamedTuple):
    """What outlives the run, and why."""

    reason: str
    worktree: str | None
    branch: str | None


def to_keep(caller: Caller, run: RunFolder, settings: Settings, *, force: bool) -> Kept | None:
    """What `release` would keep."""
    try:
        tree = worktree_of(caller, run, located(caller, run, settings))
    except MissingRepositoryError:
        return _without_repository(run, settings, force=force)
    return _to_keep(run, tree, force=force)


def release(caller: Caller, run: RunFolder, settings: Settings, *, force: bool) -> tuple[Kept | None, Worktree | None]:
    """Remove what need not be kept. Pass the worktree to `forget` once the run is gone."""
    try:
        settings = located(caller, run, settings)
    except MissingRepositoryError:
        if not (kept := _without_repository(run, settings, force=force)):
            remove_folders(settings.root, support_of(settings.root))
        return kept, None
    own = WorktreeRun(tree := worktree_of(caller, run, settings), run, settings)
    if not force and not os.path.isdir(run.path):  # An `rm` was killed when it had done all this.
        return Kept(UNAPPLIED, tree.path, tree.branch) if tree.exists else None, tree
    with exclusive(run.session.home, tree.git), storing(tree.path):
        if (state := tree.read()) and state.packed and not force:
            packing.rescue(tree)
        with suppress(SubagentError):
            tree.swap_back()
        kept = _to_keep(run, tree, force=force)
        # Work that fell short goes with its worktree, if there is a completed result from before it.
        if state and _is_built_on(run.session.home, run.handle) and (kept or not (own.fell_short and state.result)):
            with suppress(SubagentError):  # Those that build on it will say what they lack.
                own.keep_result()
        if state and settings.sandbox:
            sandboxed.remember(tree.storage, run.handle, settings, tree.state())
        if not kept:
            _remove(tree)
        elif state and state.packed:
            kept = _keep_packed(own, kept)
        elif tree.exists:
            with suppress(SubagentError):
                _leave_for_person(tree)
    return kept, tree


def forget(caller: Caller, home: Home, tree: Worktree, settings: Settings | None = None) -> None:
    """Delete the state of a removed run, and of the removed ones that it built on, unless another still needs it."""
    folder, storage = os.path.dirname(tree.path), tree.storage
    lineage, snapshot = (settings.order.lineage, settings.in_worktree.snapshot) if settings else ((), None)
    for handle in (each for each in lineage if not home.find(each)):
        without_run(caller, storage, f"{folder}/{handle}")
    with exclusive(home, tree.git):
        for handle in (each for each in (*lineage, tree.handle) if storage.has(each)):
            if not (os.path.lexists(f"{folder}/{handle}") or home.find(handle) or _is_built_on(home, handle)):
                storage.forget(handle)
        if snapshot and not _is_shared(home, snapshot):
            storage.forget(snapshot.name)


def set_aside(own: WorktreeRun, attempt: str) -> list[str]:
    """Make way for a new worktree, and return where the old one's work now is. It can be repeated after a kill."""
    assert own.run and own.settings
    tree, run, home, places = own.tree, own.run, own.run.session.home, list[str]()
    with exclusive(home, tree.git), storing(tree.path):
        if tree.exists and (other := user_of(home, tree.path, run.handle)):
            raise RunError(f"{run.handle} cannot start afresh, since {other} works in its worktree")
        if (state := tree.read()) and not state.is_removed:
            name, is_whole = f"{tree.branch}-{attempt}", False
            with suppress(SubagentError):  # The folder is then kept as it is.
                packing.rescue(tree)
                tree.swap_back()
                is_whole = _put_on_branch(own, name)
            if own.settings.sandbox:
                sandboxed.remember(
                    tree.storage,
                    f"{run.handle}-{attempt}",
                    own.settings,
                    state._replace(
                        branch_tips=[*state.branch_tips, *filter(None, [tree.git.commit_of(f"refs/heads/{name}")])]
                    ),
                )
            aside = f"{home.aside}/{run.handle}-{attempt}"
            for source, target in (
                (run.ignored, "ignored"),
                (tree.repository.support, "support"),
                (tree.path, "worktree"),
            ):
                if not is_whole and os.path.isdir(source):
                    make_folder(aside)
                    os.rename(source, f"{aside}/{target}")
            places += [f"the branch {name}"] if tree.git.commit_of(f"refs/heads/{name}") else []
            places += [aside] if os.path.isdir(aside) else []
        _remove(tree)
        remove_folder(run.ignored)
        tree.storage.reserve(tree.handle)
        tree.storage.blank(tree.handle)
    return places


def _put_on_branch(own: WorktreeRun, name: str) -> bool:
    """Its changes, unless they have all been taken. Returns whether its folder holds nothing else."""
    tree, state = own.tree, own.tree.state()
    work, is_whole = tree.work_given(state), True
    if not is_all_taken(tree, state, work) or has_lost_its_work(tree, work):
        delta = Delta(work.delta.base, state.sent_back or "") if has_lost_its_work(tree, work) else work.delta
        new, is_whole = branch.as_one_commit(tree, delta, str(message_of(tree, own.run, work)))
        if state.packed and not is_whole:  # Only its folder could hold all of it.
            packing.take_up(tree, packing.unpack(tree, []))
        if not tree.git.commit_of(f"refs/heads/{name}"):
            branch.put(tree, name, new, None)
    return is_whole and not (_has_more_than_files(state, work) or ignored_files.unfetched(tree, state, work))


def delete_kept(caller: Caller, home: Home, path: str) -> None:
    try:
        tree = kept_worktree(caller, path)
    except MissingRepositoryError:
        remove_folders(path, support_of(path))
    else:
        _remove(tree)
        forget(caller, home, tree)


def user_of(home: Home, path: str, handle: str) -> str | None:
    """Another run that works in this worktree, or has made its own from it."""
    for run, settings in roster_of(home).naming(handle):
        if run.handle == handle:
            continue
        if is_within(settings.repository or "", path):
            return run.handle
        with suppress(SubagentError):
            if is_within(settings.cwd, path) and phase(Journal(run).refresh(), has_worker=False) != "stopped":
                return run.handle
    return None


def _to_keep(run: RunFolder, tree: Worktree, *, force: bool) -> Kept | None:
    whole = Kept(UNAPPLIED, tree.path, tree.branch)
    if tree.exists and (other := user_of(run.session.home, tree.path, run.handle)):
        return whole._replace(reason=f"in which the run {other} works")
    if force:
        return None
    try:
        if not (state := tree.read()):
            return whole if tree.exists else None
        if state.is_removed:
            return None
        if not (state.packed or tree.exists):
            return None if branch.tip(tree) in (None, state.origin.commit) else whole._replace(worktree=None)
        work = tree.work()
        has_more = _has_more_than_files(state, work) or has_lost_its_work(tree, work)
        has_changes = has_more or not is_all_taken(tree, state, work)
        ignored = ignored_files.named(ignored_files.unfetched(tree, state, work))
    except (SubagentError, OSError):
        return whole
    if not ignored:
        return whole._replace(worktree=None if state.packed else tree.path) if has_changes else None
    files = f"files that git ignores: {listed(ignored)}. To get those, run `subagent apply --ignored {tree.handle}`."
    reason = f"{UNAPPLIED}, and {files}" if has_changes else f"which holds {files}"
    return Kept(reason, tree.path, tree.branch if has_changes or not state.packed else None)


def _has_more_than_files(state: WorktreeState, work: Work) -> bool:
    """What was written since a check was cut off may be a person's."""
    is_cut_off = state.running and not state.packed
    return bool(work.aside or work.half_done or work.out_of_reach or work.withheld or is_cut_off)


def _without_repository(run: RunFolder, settings: Settings, *, force: bool) -> Kept | None:
    """The work of a packed worktree is in the repository alone, so only `force` removes its run."""
    exists = os.path.lexists(settings.root)
    if force or not (exists or settings.item is not None):
        return None
    if not exists:
        raise MissingRepositoryError(
            f"the repository of {run.handle} is no longer in {settings.repository}; "
            f"run this command from its new place, or run `subagent rm --force {run.handle}`"
        )
    return Kept(UNAPPLIED, settings.root, branch_for(run.handle))


def _remove(tree: Worktree) -> None:
    """Its state stays, until `forget`. A branch that a kill leaves behind must not pass for unapplied work."""
    if tree.read():
        tree.storage.change(tree.handle, WorktreeState.remove)
    if tree.storage.has(tree.handle) or os.path.lexists(tree.path):  # One that has only waited has nothing to clear.
        packing.clear(tree)


def _keep_packed(own: WorktreeRun, kept: Kept) -> Kept:
    """Its changes go on its branch, and its ignored files into its folder. If that cannot be, it is unpacked."""
    tree, work = own.tree, own.tree.work()
    packing.clear(tree)
    if kept.branch:
        new, is_whole = branch.as_one_commit(tree, work.delta, str(message_of(tree, own.run, work)))
        if not (is_whole and branch.move(tree, new)):
            packing.take_up(tree, packing.unpack(tree, []))
            _leave_for_person(tree)
            return kept._replace(worktree=tree.path)
    if kept.worktree:
        tree.repository.borrow()  # That is how its repository is found.
        ignored_files.set_aside(tree.ignored_folder, work.ignored, tree.path)
    return kept


def _leave_for_person(tree: Worktree) -> None:
    """Have git there show what was never applied, and what a sandboxed child has left out of its files."""
    state, work, repository = tree.state(), tree.work(), tree.repository
    turns.end_turn(tree, work, shows_commits=False)
    git, known = tree.git, state.users_commits
    refs = {"applied": commit(git, base_after(git, state.applied, work), work.delta.base)}
    if repository.is_sandboxed and work.aside:
        stashes = repository.childs("rev-list", "--walk-reflogs", "refs/stash", "--", ok=(0, 128)).split()
        repository.take(repository.childs, tips := sorted({*work.aside.values(), *stashes}), tree.others(state))
        refs["aside"] = commit(git, work.delta.tree, *tips)
    for name, id in refs.items():
        repository.give(repository.outside, id, known)
        repository.outside.set_refs({f"refs/subagent/{tree.handle}/{name}": id})


def _is_built_on(home: Home, handle: str) -> bool:
    return any(handle in settings.order.lineage for _, settings in roster_of(home).naming(handle))


def _is_shared(home: Home, snapshot: Snapshot) -> bool:
    """The name of a snapshot ends in a handle, in every format."""

    def has_it(settings: Settings) -> bool:
        theirs = settings.worktree and settings.worktree.snapshot
        return bool(theirs and theirs.name == snapshot.name)

    return roster_of(home).any_naming(snapshot.name.rpartition("-")[2], has_it)
