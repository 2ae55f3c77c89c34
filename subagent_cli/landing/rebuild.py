"""`land --onto`: making a branch's commits again on another commit. The branch moves once, when all have passed."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from ..core import commits
from ..core.calls import counted, listed
from ..core.errors import RunError, SubagentError
from ..core.state import Landing as Recorded
from ..results.types import Landing
from ..store.paths import Home
from ..worktrees.merging import marked, merge
from ..worktrees.messages import message_of
from ..worktrees.opening import exclusive
from ..worktrees.runs import WorktreeRun
from ..worktrees.state import Delta, Landed, Replacing, WorktreeState
from ..worktrees.taken import base_after, landed_in, note_landing
from ..worktrees.trees import changed_paths, changes
from ..worktrees.worktree import Work
from . import fix
from .branch import Branch
from .children import await_completion, send_back
from .fix import Children, Retry
from .merge import MergedRun, Obstacle, landing_of, signed
from .patches import Patch, folded, patches_of
from .queue import FIXES, Listeners
from .reviews import Reviews
from .trial import Trial


class Onto(NamedTuple):
    name: str
    commit: str


class _Made(NamedTuple):
    """A patch on the new branch. Its `commit` is that below it, if it had nothing left to add."""

    patch: Patch
    commit: str
    step: MergedRun | None = None


class Rebuild:
    """`runs` has the runs that the branch's commits name, as far as they still exist."""

    def __init__(
        self,
        children: Children,
        home: Home,
        branch: Branch,
        trial: Trial,
        runs: Mapping[str, WorktreeRun],
        onto: Onto,
        listeners: Listeners,
        size: int,
    ) -> None:
        self._children, self._home, self._branch, self._git, self._trial = children, home, branch, branch.git, trial
        self._runs, self._onto, self._size, self._listeners = runs, onto, size, listeners
        self._say: Callable[[str], None] = listeners.say
        self._works: dict[str, tuple[Work, int]] = {}
        """The work of each run that the new branch is to hold in full, with its number of turns."""
        self._made: list[_Made] = []

    def run(self, old: str) -> list[Landing]:
        """Raises, with the branch as it was, if a commit cannot be made to pass."""
        earlier = patches_of(self._git, old, self._onto.commit)
        later = filter(None, (self._later_work(own, old) for own in self._runs.values()))
        patches = folded(self._git, [*earlier, *later])
        if self._git.descends(old, self._onto.commit) and patches == earlier and not any(map(self._is_redone, patches)):
            return []
        self._trial.judge_once(self._branch.storage, self._onto.commit, self._onto.commit)
        try:
            self._replay(patches)
        except Obstacle as obstacle:
            cause = f"{obstacle.own.label} cannot go onto {self._onto.name}: {obstacle}"
            raise RunError(f"{self._branch.name} is as it was, since {cause}") from None
        return self._publish(old)

    def _later_work(self, own: WorktreeRun, old: str) -> Patch | None:
        """What it has done since it landed. Work that may not land is left for the queue, which says why."""
        tree, git = own.tree, self._git
        with suppress(Obstacle, SubagentError):
            work, turns = self._work_of(own)
            replacing = tree.state().replacing
            if replacing and not replacing.commits:  # It was sent back for later work that had no commit yet.
                self._works[tree.handle] = work, turns
                return Patch(work.delta, tree.state().message or "", [tree.handle])
            if replacing and git.descends(old, replacing.commits[0]):
                self._works[tree.handle] = work, turns
            elif earlier := landed_in(git, tree.handle, tree.state(), old):
                made = changes(git, base := base_after(git, earlier.work, work), work.delta.tree)
                is_stale = made and (
                    own.unreviewed(work) or Reviews(list(self._runs.values())).stale(own, work.delta.tree)
                )
                if not (is_stale or own.objection(work, made)):
                    self._works[tree.handle] = work, turns
                    message = str(message_of(tree, own.run, work, earlier))
                    return Patch(Delta(base, work.delta.tree), message, [tree.handle]) if made else None
        return None

    def _work_of(self, own: WorktreeRun) -> tuple[Work, int]:
        turns = await_completion(self._children, own, self._say)
        with exclusive(self._home, own.tree.git):
            return own.tree.work(), turns

    def _replay(self, patches: Sequence[Patch]) -> None:
        """Up to `size` commits share a check. Where that fails, they are made again one by one."""
        for start in range(0, len(patches), self._size):
            group, before = patches[start : start + self._size], len(self._made)
            if len(group) > 1 and all(map(self._owners, group)):
                with suppress(Obstacle):
                    self._add(group)
                    continue
                del self._made[before:]
            for place, patch in enumerate(group, start):
                self._add_alone(patch, patches[place + 1 :])

    def _add_alone(self, patch: Patch, to_come: Sequence[Patch]) -> None:
        before, fixes = len(self._made), FIXES
        while True:
            try:
                return self._add([patch])
            except Obstacle as obstacle:
                del self._made[before:]
                if not (obstacle.retry and fixes):
                    raise
                fixes -= 1
                self._send_back(patch, obstacle, obstacle.retry, to_come)

    def _add(self, group: Sequence[Patch]) -> None:
        """A commit that is nobody's to fix is kept as it is. If it breaks a plan's check, the next are not blamed."""
        earlier = [each.step for each in self._made if each.step]
        for patch in group:
            self._made.append(self._make(patch))
        if not (steps := [each.step for each in self._made[-len(group) :] if each.step and each.step.landing.commit]):
            self._trial.judge_once(self._branch.storage, self._top, self._onto.commit)
        elif failure := self._trial.failure(steps, earlier, self._onto.commit):
            advice = None if failure.needs_message else failure.advice
            retry = steps[-1].repair._replace(advice=advice) if advice else None
            raise Obstacle(steps[-1].own, failure.cause, retry, failure.way_out)

    def _make(self, patch: Patch) -> _Made:
        git, top, owners = self._git, self._top, self._owners(patch)
        redone = self._is_redone(patch)
        base, tree = self._works[redone.tree.handle][0].delta if redone else patch.change
        merged = merge(git, base, top, tree)
        paths = sorted({*merged.conflicts, *merged.dropped, *merged.lost})
        if paths and not owners:
            raise RunError(
                f"{self._branch.name} is as it was, since its commit {patch.change.tree[:10]} ({patch.subject}) "
                f"conflicts with {self._onto.name} in: {listed(paths)}\nIt is no run's to resolve, so use `git rebase`."
            )
        own = redone or next((each for each in owners if self._has_changed(each, paths)), owners[0] if owners else None)
        if own and paths:
            is_marked = {*paths} <= {*marked(git, merged.tree)}
            retry = Retry(top, merged.tree, merged.tree, fix.RESOLVE) if is_marked else None
            way_out = "" if is_marked else "git cannot merge that, so a person must choose a version."
            raise Obstacle(own, f"its changes conflict in: {listed(paths)}", retry, way_out)
        if not changes(git, top, merged.tree) and (patch.handles or changes(git, *patch.change)):
            return _Made(patch, top)
        message = self._signed(patch.message, patch) if owners else patch.message
        commit = self._branch.commit(merged.tree, top, message, patch.author)
        if not own:
            return _Made(patch, commit)
        work, turns = self._works.get(own.tree.handle, (None, 0))
        made = changes(git, top, merged.tree)
        unaccepted = own.unaccepted(work) if work else made
        landing, retry = landing_of(self._branch, own, "landed", commit), Retry(top, top, merged.tree, fix.REPAIR)
        return _Made(
            patch,
            commit,
            MergedRun(own, landing, patch.change, None, retry, message, unaccepted, False, turns, True, True),
        )

    def _is_redone(self, patch: Patch) -> WorktreeRun | None:
        """The run whose present work takes the place of this patch, since it has been sent back for it."""
        for own in (each for each in self._owners(patch) if each.tree.handle in self._works):
            if (replacing := own.tree.state().replacing) and [*replacing.commits[:1]] == [*patch.commits[:1]]:
                return own
        return None

    def _send_back(self, patch: Patch, obstacle: Obstacle, retry: Retry, to_come: Sequence[Patch]) -> None:
        """Its worktree gets this patch in place of all that it has, so the branch must hold all the rest of that."""
        own, handle = obstacle.own, obstacle.own.tree.handle
        if handle not in self._works or any(not each.commits and handle in each.handles for each in to_come):
            raise Obstacle(
                own,
                f"{obstacle.cause}\nIt was not sent back, since it has other work that has not landed.",
                way_out="Land that first, without --onto.",
            )
        retry = retry._replace(result=self._works[handle][0].delta.tree)
        replacing = Replacing(self._branch.name, self._onto.name, patch.commits)
        send_back(self._children, obstacle, retry, "", self._branch.name, self._onto.commit, replacing)
        self._say(f"{own.label}: sent back to be fixed, since {obstacle.cause.splitlines()[0].rstrip(':')}")
        work, _ = self._works[handle] = self._work_of(own)
        if objection := own.objection(work, changes(self._git, *work.delta)) or own.unreviewed(work):
            raise Obstacle(own, objection)

    def _publish(self, old: str) -> list[Landing]:
        """Each commit is made once more, with what the hooks have added to its message."""
        tip, below, newest = self._onto.commit, self._onto.commit, dict[str, str | None]()
        for patch, commit, step in self._made:
            if commit != below:
                hooked = step and self._trial.messages.get((step.landing.handle, step.repair.tree))
                message = self._signed(hooked or patch.message, patch) if step else patch.message
                tip = self._branch.commit(f"{commit}^{{tree}}", tip, message, patch.author)
            newest |= {handle: tip if commit != below else newest.get(handle) for handle in patch.handles}
            below = commit
        held = {
            handle: self._held(handle, commit or tip, old) for handle, commit in newest.items() if handle in self._runs
        }
        for handle, landed in held.items():
            if landed and newest[handle]:
                note_landing(self._runs[handle].tree, landed)
        self._branch.move(old, tip, self._onto.commit)
        count = counted(len({each.commit for each in self._made} - {self._onto.commit}), "commit")
        self._say(f"{self._branch.name} now has {count} on {self._onto.name}. Its old tip was {old}.")
        return [
            self._settle(self._runs[handle], landed, newest[handle])
            for handle, landed in held.items()
            if landed and handle in self._works
        ]

    def _held(self, handle: str, commit: str, old: str) -> Landed | None:
        if handle in self._works:
            work, turns = self._works[handle]
            return Landed(commit, work.delta, work.head, turns)
        with suppress(SubagentError):
            earlier = landed_in(self._git, handle, self._runs[handle].tree.state(), old)
            return earlier and earlier._replace(commit=commit)
        return None

    def _settle(self, own: WorktreeRun, landed: Landed, commit: str | None) -> Landing:
        with suppress(SubagentError):
            own.tree.storage.change(own.tree.handle, WorktreeState.end_landing, landed, "")
        self._listeners.record(own, landed.turns, Recorded(self._branch.name, bool(commit)))
        self._listeners.tell(landing := landing_of(self._branch, own, "landed" if commit else "no changes", commit))
        return landing

    @property
    def _top(self) -> str:
        return self._made[-1].commit if self._made else self._onto.commit

    def _owners(self, patch: Patch) -> list[WorktreeRun]:
        return [self._runs[handle] for handle in patch.handles if handle in self._runs]

    def _has_changed(self, own: WorktreeRun, paths: Sequence[str]) -> bool:
        work = self._works.get(own.tree.handle)
        return bool(work and changed_paths(self._git, *work[0].delta).intersection(paths))

    def _signed(self, message: str, patch: Patch) -> str:
        """A run that has been removed is still named."""
        removed = (f"{commits.RUN_TRAILER}: {handle}" for handle in patch.handles if handle not in self._runs)
        return signed(commits.parse(message).with_trailers(removed), self._owners(patch))
