"""`land --onto`: making a branch's commits again on another commit. The branch moves once, when all have passed."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from ..core import commits
from ..core.calls import counted, listed
from ..core.errors import RunError, SubagentError
from ..core.state import Landing as Recorded
from ..results.records import Landing
from ..store.paths import Home
from ..worktrees.merging import marked, merge
from ..worktrees.messages import message_of
from ..worktrees.opening import exclusive
from ..worktrees.runs import WorktreeRun
from ..worktrees.state import Delta, Landed, Replacing, WorktreeState
from ..worktrees.taken import base_after, landed_in, note_landings
from ..worktrees.trees import changed_paths, changes
from ..worktrees.worktree import Work
from . import fix
from .branch import Branch
from .children import await_completion, send_back
from .fix import Children, Retry
from .merge import MergedRun, Obstacle, landing_of, signed
from .patches import Patch, folded, patches_of, without_dropped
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
        self._unfit: dict[str, str] = {}
        """Why the present work of each other run may not land."""
        self._made: list[_Made] = []

    def run(self, old: str) -> list[Landing]:
        """Raises, with the branch as it was, if a commit cannot be made to pass."""
        git, branch, onto = self._git, self._branch.name, self._onto
        earlier, dropped = without_dropped(git, patches_of(git, old, onto.commit), old, onto.name)
        later = [patch for own in self._runs.values() if (patch := self._take_stock(own, old))]
        patches = folded(git, [*earlier, *later])
        if (
            git.descends(old, onto.commit)
            and not dropped
            and patches == earlier
            and not any(map(self._redoer, patches))
        ):
            self._say(f"{branch} has all of {onto.name} already, so it is not made again.")
            return []
        for patch in dropped:
            self._say(f"{patch.commits[0][:10]} ({patch.subject}) is left out, since {onto.name} has dropped it.")
        self._trial.judge_once(self._branch.storage, onto.commit, onto.commit)
        try:
            for start in range(0, len(patches), self._size):
                self._replay(patches[start : start + self._size], patches[start + self._size :])
        except Obstacle as obstacle:
            cause = f"{obstacle.own.label} cannot go onto {onto.name}: {obstacle}"
            raise RunError(f"{branch} is as it was, since {cause}") from None
        if (failure := self._trial.known_failure(self._top)) and not self._trial.known_failure(old):
            culprit = onto.name if self._trial.known_failure(onto.commit) else "a commit that is no run's"
            raise RunError(f"{branch} is as it was, since {culprit} would break its check: {failure}")
        return self._publish(old)

    def _take_stock(self, own: WorktreeRun, old: str) -> Patch | None:
        """Note its work, and return what it has done since it landed. The queue reports work that may not land."""
        tree, git, handle = own.tree, self._git, own.tree.handle
        try:
            work, turns = self._work_of(own)
            stored = tree.state()
            replacing = stored.replacing
            if replacing and replacing.commits and not git.descends(old, replacing.commits[0]):
                replacing = None
            earlier = None if replacing else landed_in(git, handle, stored, old)
            if not (replacing or earlier):
                return None
            base = base_after(git, earlier and earlier.work, work)
            made = changes(git, base, work.delta.tree)
            objection = own.objection(work, made)
            if made and not objection:
                objection = own.unreviewed(work) if replacing else self._unreviewed(own, work)
        except (Obstacle, SubagentError) as error:
            self._unfit[handle] = str(error)
            return None
        if objection:
            self._unfit[handle] = objection
            return None
        self._works[handle] = work, turns
        if replacing and not replacing.commits:  # It was sent back for later work that had no commit yet.
            return Patch(work.delta, stored.message or "", [handle])
        if earlier and made:
            return Patch(Delta(base, work.delta.tree), str(message_of(tree, own.run, work, earlier)), [handle])
        return None

    def _unreviewed(self, own: WorktreeRun, work: Work) -> str | None:
        if stale := Reviews(list(self._runs.values())).stale(own, work.delta.tree):
            return f"its work has changed since {listed([each.label for each in stale])} reviewed it"
        return own.unreviewed(work)

    def _work_of(self, own: WorktreeRun) -> tuple[Work, int]:
        turns = await_completion(self._children, own, self._say)
        with exclusive(self._home, own.tree.git):
            return own.tree.work(), turns

    def _replay(self, group: Sequence[Patch], to_come: Sequence[Patch]) -> None:
        """These commits share a check. Where that fails, each half is made again."""
        if len(group) == 1:
            self._add_alone(group[0], to_come)
            return
        before, half = len(self._made), len(group) // 2
        if all(self._owners(patch) and not self._is_split(patch) for patch in group):
            with suppress(Obstacle):
                self._add(group)
                return
            del self._made[before:]
        self._replay(group[:half], [*group[half:], *to_come])
        self._replay(group[half:], to_come)

    def _add_alone(self, patch: Patch, to_come: Sequence[Patch]) -> None:
        before, fixes = len(self._made), FIXES
        while not self._is_split(patch):
            try:
                self._add([patch])
                return
            except Obstacle as obstacle:
                del self._made[before:]
                if not (obstacle.retry and fixes):
                    raise
                if len(patch.handles) > 1:
                    break
                fixes -= 1
                self._send_back(patch, obstacle, obstacle.retry, to_come)
        self._add_in_shares(patch, to_come)

    def _is_split(self, patch: Patch) -> bool:
        """It has the work of several runs, and one of those has been sent back for its share."""
        return len(patch.handles) > 1 and bool(self._redoer(patch))

    def _add_in_shares(self, patch: Patch, to_come: Sequence[Patch]) -> None:
        """Each run of a squashed commit answers for its own changes alone. They are then one commit again."""
        git, before = self._git, len(self._made)
        known = [handle for handle in patch.handles if handle in self._works]
        shares = [patch._replace(change=self._works[handle][0].delta, handles=[handle]) for handle in known]
        covered = {path for share in shares for path in changed_paths(git, *share.change)}
        if len(known) < len(patch.handles) or not (self._redoer(patch) or covered >= changed_paths(git, *patch.change)):
            reasons = [f"{handle}: {self._unfit[handle]}" for handle in patch.handles if handle in self._unfit]
            raise RunError(
                f"{self._branch.name} is as it was, since {patch.subject!r} cannot go onto {self._onto.name}, "
                f"and cannot be shared out among its runs.\n{reasons[0] if reasons else 'Use `git rebase`.'}"
            )
        self._replay(shares, to_come)
        steps = [each.step for each in self._made[before:] if each.step]
        self._made[before:] = [_Made(patch, self._top, steps[-1] if steps else None)]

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
        redone = self._redoer(patch)
        base, tree = self._works[redone.tree.handle][0].delta if redone else patch.change
        merged = merge(git, base, top, tree)
        paths = sorted({*merged.conflicts, *merged.dropped, *merged.lost})
        if paths and not owners:
            raise RunError(
                f"{self._branch.name} is as it was, since its commit {patch.change.tree[:10]} ({patch.subject}) "
                f"conflicts with {self._onto.name} in: {listed(paths)}\nIt is no run's to resolve, so use `git rebase`."
            )
        own = owners[0] if owners else None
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
        step = MergedRun(
            own,
            landing,
            held=patch.change,
            head=None,
            repair=retry,
            message=message,
            unaccepted=unaccepted,
            is_verified=False,
            turns=turns,
            has_commit=True,
            is_whole=True,
        )
        return _Made(patch, commit, step)

    def _redoer(self, patch: Patch) -> WorktreeRun | None:
        """The run whose present work takes the place of this patch, since it has been sent back for it."""
        for own in (each for each in self._owners(patch) if each.tree.handle in self._works):
            if (replacing := own.tree.state().replacing) and [*replacing.commits[:1]] == [*patch.commits[:1]]:
                return own
        return None

    def _send_back(self, patch: Patch, obstacle: Obstacle, retry: Retry, to_come: Sequence[Patch]) -> None:
        """Its worktree gets this patch in place of all that it has, so the branch must hold all the rest of that."""
        own, handle = obstacle.own, obstacle.own.tree.handle
        if handle in self._unfit:
            way_out = f'Put that right with `subagent send {handle} "MESSAGE"`, and run this again.'
            raise Obstacle(own, f"{obstacle.cause}\nIt was not sent back: {self._unfit[handle]}", way_out=way_out)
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
        new = [(self._runs[handle].tree, landed) for handle, landed in held.items() if landed and newest[handle]]
        note_landings(self._branch.git, new)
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

    def _signed(self, message: str, patch: Patch) -> str:
        """A run that has been removed is still named."""
        removed = (f"{commits.RUN_TRAILER}: {handle}" for handle in patch.handles if handle not in self._runs)
        return signed(commits.parse(message).with_trailers(removed), self._owners(patch))
