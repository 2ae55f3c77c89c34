"""A child's worktree: making it, and telling what in it is the child's work."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from ..core.calls import listed
from ..core.changes import Change
from ..core.errors import RunError
from ..pi.handshake import COMMIT_REF, SENT_BACK_REF, SNAPSHOT_REF
from ..store.files import entries, make_folder
from ..system.caller import Caller
from ..system.git import Git
from . import copies, sharing
from .footing import find_footing
from .history import History, note_fetched, read_history
from .merging import lines_after
from .repository import PrivateRepository
from .rewriting import rewrite
from .scan import Files, Scan, files_under, scan
from .state import Command, Delta, Running, WorktreeState
from .storage import Storage
from .supplies import Supplies, by_products, leads_into, outputs_of, read_supplies, sift, write_supplies
from .trees import ABSENT, changes


class Work(NamedTuple):
    """What a child has made. Only `delta` can be applied or landed."""

    delta: Delta
    head: str | None = None
    ignored: Files = {}
    out_of_reach: Collection[str] = ()
    """Its files in a submodule or a nested repository, and those that cannot be read."""
    unclear: Collection[str] = ()
    """The files in which its own changes cannot be told from the user's."""
    half_done: str | None = None
    """What it has begun with git, and not finished."""
    history: History | None = None
    """None if the worktree is packed or gone."""
    is_plain: bool = True
    """Its last commit and its files are enough to make the worktree again."""
    supplied: Collection[str] = ()
    """The files that git sees, and that are not its work."""
    withheld: Collection[str] = ()
    """The supplied files that the child has committed, and that a check overwrites."""

    @property
    def aside(self) -> Mapping[str, str]:
        return self.history.aside if self.history else {}


class Worktree:
    """`ignored_folder` has the child's ignored files while the worktree is packed. `engine` is that of its sandbox."""

    def __init__(
        self, caller: Caller, handle: str, storage: Storage, path: str, ignored_folder: str, engine: str | None
    ) -> None:
        self.handle, self.storage, self.path, self.ignored_folder = handle, storage, path, ignored_folder
        self.git = storage.git
        """The user's checkout."""
        self.branch = branch_for(handle)
        self._home = os.path.dirname(os.path.dirname(path))
        self.repository = PrivateRepository(caller, storage, path, support_of(path), engine)

    @property
    def exists(self) -> bool:
        return os.path.isdir(self.path)

    @property
    def is_kept(self) -> bool:
        """False once `rm` has let go of it."""
        return bool((state := self.read()) and not state.is_removed)

    def read(self) -> WorktreeState | None:
        """None until it is made."""
        return self.storage.read(self.handle)

    def state(self) -> WorktreeState:
        if not (state := self.read()):
            raise RunError(
                f"{self.handle} has no worktree yet; it gets one when it starts, after all that it builds on"
            )
        return state

    def make(self, state: WorktreeState, head: str, tree: str, copied: Sequence[str]) -> None:
        """Make the folder, with the files of `tree` staged on `head`. What an earlier try left goes first."""
        origin, repository = state.origin, self.repository
        repository.remove()
        refs = self.offer_refs(state)
        make_folder(os.path.dirname(self.path))
        os.mkdir(self.path)
        repository.make_git(head, self.branch, refs, state.users_commits, may_push=not origin.is_private)
        repository.lay_out(head, None, tree)
        sharing.note_head(repository, head)
        if found := copies.copy(self.git, copied, self.path):
            write_supplies(repository.support, Supplies(files_under(self.path, found)))

    def offer_refs(self, state: WorktreeState) -> dict[str, str]:
        """The refs that its git folder starts with."""
        refs, links = sharing.users_refs(self.git, self.branch)
        self.storage.offer(self.handle, refs, {*sharing.tips_of(refs), *state.users_commits})
        ours = {COMMIT_REF: state.origin.commit, SNAPSHOT_REF: state.origin.snapshot, SENT_BACK_REF: state.sent_back}
        return {**refs, **links, **{name: tip for name, tip in ours.items() if tip}}

    def work(self) -> Work:
        if (state := self.state()).move:
            raise RunError(
                f"a `land --fix` of {self.handle} was cut off; run the same `subagent land --fix` again first"
            )
        try:
            work = self.work_given(state)
        except (RunError, OSError):
            if not (now := self.state()).packed:
                raise
            return self.work_given(now)
        # Without the lock, a reader may have seen a worktree that was being packed.
        return work if state.packed or self.exists else self.work_given(self.state())

    def work_given(self, state: WorktreeState) -> Work:
        if state.packed:
            return Work(
                state.packed.work, state.packed.head, files_under(self.ignored_folder, entries(self.ignored_folder))
            )
        if state.is_removed or not self.exists:
            if not state.result:
                raise RunError(f"the worktree of {self.handle} is gone from {self.path}")
            return Work(state.result.work)
        history, found = self.look(state)
        supplies = read_supplies(self.repository.support)
        tree, watched = found.tree, supplies.watched(self.path, found)
        if state.running:
            tree, watched = state.running.tree, supplies.before
        base, unclear, is_plain = find_footing(self.git, history, state, tree)
        theirs = [*state.checkouts, os.path.dirname(self.storage.git_folder), self._home]
        tree, supplied = sift(self.repository.files, state, supplies, base, tree, theirs)
        childs = supplies.childs(watched)
        childs = {path: each for path, each in childs.items() if not leads_into(self.path, path, theirs)}
        return Work(
            Delta(base, tree),
            history.head,
            ignored={path: each for path, each in childs.items() if path in found.ignored or path in supplied},
            out_of_reach=childs.keys() & found.out_of_reach.keys(),
            unclear=unclear,
            half_done=self._half_done(state, history, found, Delta(base, tree)),
            history=history,
            is_plain=is_plain,
            supplied=supplied,
            withheld=self._withheld(state, history, supplied),
        )

    def look(self, state: WorktreeState) -> tuple[History, Scan]:
        git, history = self.history(state)
        start = state.origin.start
        known = dict.fromkeys([start, *filter(None, [state.base, state.applied and state.applied.tree])])
        head = history.head or state.base or start
        return history, scan(self.repository, git, head, list(known), has_index=bool(history.head))

    def history(self, state: WorktreeState) -> tuple[Git, History]:
        """The git that has the child's history, and that history. We take a copy of each commit that it stands on."""
        self.storage.cut_off()  # The user may have fetched what was missing.
        git, folder = sharing.leading(self.repository)
        others = self.others(state)
        fetched = note_fetched(folder, self.repository.support)
        history = read_history(git, folder, {*others, *fetched}, state.own_commits, state.former_heads)
        wanted = {each for step in history.steps for each in history.footing(step.commit)}
        if wanted := {*wanted, *filter(None, [history.head])} - others:
            self.repository.take(git, sorted(wanted), others)
        return git, history

    def others(self, state: WorktreeState) -> set[str]:
        """The tips of all that is not the child's."""
        refs, _ = sharing.users_refs(self.git, self.branch)
        offered = self.storage.offered(self.handle)
        tips = {*refs.values(), *offered.refs.values(), *offered.tips, *filter(None, [self.git.commit_of("HEAD")])}
        return {*tips, *state.users_commits, *(origin.start for origin in (state.origin, *state.former_origins))}

    def head(self) -> str | None:
        """The child's last commit."""
        state = self.state()
        if self.exists and not (state.packed or state.is_removed):
            with suppress(RunError, OSError):  # It may be packed at any moment.
                return self.history(state)[1].head
        return (packed := self.state().packed) and packed.head

    def begin_command(self, kind: Command, command: str, cwd: str, swap: Sequence[Change] = ()) -> None:
        """From now to `end_command`, whatever changes is not the child's doing, and the files have the `swap`."""
        self.end_command(was_killed=True)
        _, found = self.look(self.state())
        supplies = read_supplies(support := self.repository.support)
        write_supplies(support, supplies._replace(before=supplies.watched(self.path, found)))
        running = Running(kind, found.tree, outputs_of(command, cwd, self.path) if kind == "check" else (), swap)
        self.storage.change(self.handle, WorktreeState.begin_command, running)
        rewrite(self.repository.files, swap)

    def swap_back(self, *, was_killed: bool = True) -> None:
        """Give the child its own versions again. After a kill, a file that a person has written meanwhile stays."""
        if not ((state := self.read()) and state.running and (swapped := state.running.swapped) and self.exists):
            return
        if was_killed:
            since = {each.path: each for each in changes(self.git, state.running.tree, self.look(state)[1].tree)}
            swapped = [
                each
                for each in swapped
                if (now := since.get(each.path, each)).new_id == each.new_id or now.new_mode == ABSENT
            ]
        rewrite(self.repository.files, [each.undone for each in swapped])
        self.storage.change(self.handle, WorktreeState.swap_back)

    def end_command(self, *, was_killed: bool = False, guards: Callable[[str], bool] = lambda _: False) -> list[str]:
        """Returns the files of the child's that it has changed. They are put back, unless a check writes them whole.

        So are the other files that `guards` names, which a check must not change for the next. After a kill
        they stay as they are, since a person may have written in them meanwhile.
        """
        if not ((state := self.read()) and (running := state.running)):
            return []
        self.swap_back(was_killed=was_killed)
        _, found = self.look(state)
        base = state.packed.work.base if state.packed else state.base or state.origin.start
        made = list(by_products(self.git, running, base, found))
        touched = [each.change.path for each in made if each.was_work]
        outputs = {each.change.path for each in (*state.by_products, *made) if each.is_output}
        overwritten = [each for each in made if each.was_work and each.change.path not in outputs]
        if running.kind == "check":
            others = (each for each in made if not each.was_work and each.change.old_mode != ABSENT)
            overwritten += [each for each in others if guards(each.change.path)]
        if overwritten and (state.packed or not was_killed):
            rewrite(self.repository.files, [each.change.undone for each in overwritten])
            made = [each for each in made if each not in overwritten]
        supplies = read_supplies(support := self.repository.support)
        now = supplies.with_made(supplies.watched(self.path, found), running.outputs)
        write_supplies(support, now._replace(before=supplies.before))
        self.storage.change(self.handle, WorktreeState.end_command, made)
        shared = self._shared_outputs(self.state()).intersection(touched)
        return [path for path in touched if path not in outputs] + sorted(shared)

    def _shared_outputs(self, state: WorktreeState) -> set[str]:
        """The files that a check writes whole, and that the child has written too."""
        return {each.change.path for each in state.by_products if each.is_output and each.was_work}

    def _withheld(self, state: WorktreeState, history: History, supplied: Collection[str]) -> list[str]:
        if not (history.head and (shared := self._shared_outputs(state).intersection(supplied))):
            return []
        return sorted(shared.intersection(self.git.paths("ls-tree", "-r", "--name-only", history.head)))

    def _half_done(self, state: WorktreeState, history: History, found: Scan, work: Delta) -> str | None:
        if history.half_done:
            return f"an unfinished {history.half_done}"
        if found.unmerged:
            return f"unresolved conflicts in: {listed(found.unmerged)}"
        if (history.has_merged or state.message or state.resolves) and (paths := _with_new_markers(self.git, work)):
            return f"conflict markers in: {listed(paths)}"
        return None


def has_lost_its_work(tree: Worktree, work: Work) -> bool:
    """A child that is sent back has its work uncommitted, and one `git reset --hard` drops it."""
    return bool(tree.state().sent_back) and not changes(tree.git, *work.delta)


def _with_new_markers(git: Git, work: Delta) -> list[str]:
    suspects = set(git.paths("diff-tree", "-r", "--name-only", "--no-textconv", "-G^(<{7}|>{7}) ", *work))
    if not suspects:
        return []
    found = []
    for change in changes(git, *work):
        if change.path in suspects:
            added = lines_after(git, change) - lines_after(git, change.undone)
            if any(line.startswith((b"<<<<<<< ", b">>>>>>> ")) for line in added):
                found.append(change.path)
    return found


def branch_for(handle: str) -> str:
    return f"subagent/{handle}"


def support_of(path: str) -> str:
    """It is beside the worktree and not in the run's folder, since both may outlive the run."""
    folder, handle = os.path.split(path)
    return f"{os.path.dirname(folder)}/support/{handle}"
