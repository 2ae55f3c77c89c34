"""A merge queue: each run's own changes become a commit, and the branch moves only to a result that has passed."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

from ..core import commits
from ..core import state as run_state
from ..core.calls import listed
from ..core.errors import SubagentError
from ..results.records import Landing
from ..store.paths import Home
from ..worktrees.merging import merge
from ..worktrees.runs import WorktreeRun
from ..worktrees.state import Landed, WorktreeState
from ..worktrees.taken import landed_in, note_landings
from .branch import Branch
from .children import await_completion, send_back
from .fix import RESOLVE, Children
from .merge import MergedRun, Obstacle, landing_of, look_ahead, merge_run, signed, stands_on
from .reviews import Reviews
from .start import first_commit
from .trial import Failure, Trial

FIXES = 2
Chain = Sequence[WorktreeRun]


class Listeners(NamedTuple):
    """`say` gets a line for each step. `tell` gets each run's landing once, as soon as that is final.

    `record` gets what has become of the work of so many of a run's turns.
    """

    say: Callable[[str], None]
    tell: Callable[[Landing], None]
    record: Callable[[WorktreeRun, int, run_state.Landing], None] = lambda *_: None


class Queue:
    """A chain is a run after all that it builds on. It lands whole, or not at all. `size` commits share a trial."""

    def __init__(
        self,
        children: Children,
        home: Home,
        branch: Branch,
        trial: Trial,
        chains: Sequence[Chain],
        listeners: Listeners,
        *,
        may_fix: bool,
        size: int,
        first: str | None = None,
    ) -> None:
        self._children, self._home, self._branch, self._trial = children, home, branch, trial
        self._chains, self._may_fix, self._size = chains, may_fix, size
        self._say, self._tell, self._record = listeners
        self._runs = list({own.tree.handle: own for chain in chains for own in chain}.values())
        self._first = branch.tip() or first or first_commit(branch, self._runs)
        self._reviews = Reviews(self._runs)
        self._landed: list[MergedRun] = []
        self._done: dict[str, Landing] = {}
        self._obstacles: dict[str, Obstacle] = {}
        self._turns = {own.tree.handle: state.turns for own in self._runs if (state := _state_of(own))}
        self._by_broken_hook: set[str] = set()
        self._staged: list[MergedRun] | None = None
        """The items that have passed, and are to become one commit."""

    def run(self) -> list[Landing]:
        """Once the branch has moved, an error only leaves the rest out, so that what has landed is still reported."""
        try:
            self._land_all()
        except SubagentError as error:
            if not any(landing.commit for landing in self._done.values()):
                raise
            for own in (each for each in self._runs if each.tree.handle not in self._done):
                words = f"`land` could not go on: {error}"
                self._done[own.tree.handle] = landing_of(self._branch, own, "left out", error=words)
        for landing in (each for each in self._done.values() if not each.ok):
            self._tell(landing)
        return list(self._done.values())

    def _land_all(self) -> None:
        by_handle, squashed = {own.tree.handle: own for own in self._runs}, defaultdict[object, list[WorktreeRun]](list)
        for own in self._runs:
            if own.settings and own.settings.squash:
                squashed[own.settings.plan, own.settings.squash].append(own)
        for items in squashed.values():
            lineage = (handle for own in items if own.settings for handle in own.settings.order.lineage)
            below = [by_handle[handle] for handle in dict.fromkeys(lineage) if handle in by_handle]
            self._land_in_groups([below] if below else [])
            self._land_squashed([[*below, own] for own in items])
        self._land_in_groups(self._chains)
        if self._first and not self._branch.tip() and not self._obstacles:
            self._branch.move(None, self._first, self._first)
        for own in self._runs:
            if (landing := self._done.get(own.tree.handle)) and landing.error:
                left_out = run_state.Landing(
                    self._branch.name, False, landing.error, landing.handle in self._by_broken_hook
                )
                self._record(own, self._turns.get(own.tree.handle, 0), left_out)

    def _land_in_groups(self, chains: Sequence[Chain]) -> None:
        """A group that fails is split, in order, until the one at fault stands alone."""
        first, again, seen, size = list[Chain](), list[Chain](), set[str](), self._size
        for chain in chains:  # One that is part of an earlier chain is tried only if that has not landed.
            (again if chain[-1].tree.handle in seen else first).append(chain)
            seen.update(own.tree.handle for own in chain)
        groups: list[Sequence[Chain]] = [
            some[start : start + size] for some in (first, again) for start in range(0, len(some), size)
        ]
        groups.reverse()
        put_off = Counter[str]()
        while groups:
            group = groups.pop()
            if len(group) > 1:
                groups += filter(None, reversed(self._land_group(group)))
            elif put_off[last := group[0][-1].tree.handle] < len(chains) and self._needs_one_of(group[0], groups):
                put_off[last] += 1
                groups.insert(0, group)
            else:
                self._land_alone(group[0])

    def _needs_one_of(self, chain: Chain, groups: Sequence[Sequence[Chain]]) -> bool:
        """Whether it was fixed on top of a run that is still to come, and would conflict without that."""
        git = self._branch.git
        for own in self._due(chain) if groups else ():
            with suppress(SubagentError):
                stored = own.tree.state()
                if not (stored.first_commit or (own.settings and own.settings.order.from_branch)):
                    continue
                tip = self._top(self._branch.tip())
                below = stands_on(git, stored, tip).keys() - {each.tree.handle for each in chain}
                if below and any(
                    other.tree.handle in below for group in groups for each in group for other in self._due(each)
                ):
                    base, tree = own.tree.work().delta
                    if merge(git, base, tip, tree).conflicts:
                        return True
        return False

    def _land_squashed(self, chains: Sequence[Chain]) -> None:
        """The items pass one by one, as if they landed. Only then does the branch move, to one commit for them all."""
        old, self._staged = self._branch.tip(), []
        self._land_in_groups(chains)
        steps, self._staged = self._staged, None
        tip = old or self._first or ""
        if new := [step for step in steps if step.landing.commit]:
            tip = self._as_one_commit(new, tip)
        for step in new:
            step.landing.commit = tip
        self._publish(steps, old, tip)

    def _as_one_commit(self, steps: Sequence[MergedRun], parent: str) -> str:
        """If a hook refuses the task's subject, the commit has that of the first item, which it has accepted."""
        last, runs, parts = steps[-1], [step.own for step in steps], [commits.parse(step.message) for step in steps]
        assert last.own.settings and last.own.settings.squash
        message = commits.squashed(last.own.settings.squash, parts)
        whole = last._replace(repair=last.repair._replace(onto=parent), message=signed(message, runs))
        accepted = self._trial.accepted_message(whole, parent)
        message = commits.parse(accepted) if accepted else message._replace(subject=parts[0].subject)
        return self._branch.commit(last.repair.tree, parent, signed(message, runs))

    def _top(self, tip: str | None) -> str:
        """The commit on which the next one goes, if the branch is at `tip`."""
        staged = (step.landing.commit for step in reversed(self._staged or ()))
        return next(filter(None, staged), tip or self._first or "")

    def _land_group(self, group: Sequence[Chain]) -> list[Sequence[Chain]]:
        """Only the last commit is checked. Returns the groups to try instead, if it has not landed."""
        old, steps = self._branch.tip(), dict[str, MergedRun]()
        tip, halves = self._top(old), [group[: len(group) // 2], group[len(group) // 2 :]]
        look_ahead(self._branch, [chain[-1] for chain in group])
        for place, chain in enumerate(group):
            try:
                self._check_open(chain, due := [own for own in self._due(chain) if own.tree.handle not in steps])
                for own in due:
                    self._await(own)
                    if self._needs_one_of([own], [group[place + 1 :]] if group[place + 1 :] else []):
                        raise Obstacle(own, "it is to land later")
                    step = steps[own.tree.handle] = self._merge(own, tip, chain)
                    tip = step.landing.commit or tip
            except Obstacle:
                return [group[:place], [chain], group[place + 1 :]]
        try:
            if (new := [step for step in steps.values() if step.landing.commit]) and self._failure(new, []):
                return halves
            self._finish(list(steps.values()), old)
        except SubagentError:
            if not any(_is_removed(step.own) for step in steps.values()):
                raise
            return halves
        return []

    def _land_alone(self, chain: Chain) -> None:
        due = self._due(chain)
        try:
            self._check_open(chain, due)
            self._land_chain(due)
            return
        except Obstacle as met:
            obstacle = met
        except SubagentError:
            if not (removed := [*filter(_is_removed, due)]):
                raise
            obstacle = Obstacle(removed[0], "it was removed while `land` was running")
        self._obstacles[obstacle.own.tree.handle] = obstacle
        for own in filter(_has_bent_a_check, due):  # Alone, it would not meet that check.
            self._obstacles.setdefault(own.tree.handle, Obstacle(own, obstacle.cause, way_out=obstacle.way_out))
        for own in due:
            if step := self._already_landed(own):
                self._settle(step)
            else:
                own_obstacle = self._obstacles.get(own.tree.handle)
                self._leave_out(own, str(own_obstacle or f"it lands only together with {obstacle.own.label}"))

    def _already_landed(self, own: WorktreeRun) -> MergedRun | None:
        """What the branch holds is not left out, whatever has become of the runs that build on it."""
        with suppress(Obstacle, SubagentError):
            if (tip := self._branch.tip()) and landed_in(own.tree.git, own.tree.handle, own.tree.state(), tip):
                step = merge_run(self._home, self._branch, own, tip, [own])
                return None if step.landing.commit else step
        return None

    def _leave_out(self, own: WorktreeRun, error: str) -> None:
        self._done[own.tree.handle] = landing_of(self._branch, own, "left out", error=error)

    def _due(self, chain: Chain) -> list[WorktreeRun]:
        return [own for own in chain if not ((landing := self._done.get(own.tree.handle)) and landing.ok)]

    def _check_open(self, chain: Chain, due: Chain) -> None:
        """Raise if a run of the chain has met an obstacle already, or a review outside the chain holds it back."""
        if met := [self._obstacles[own.tree.handle] for own in due if own.tree.handle in self._obstacles]:
            raise met[0]
        for own in due:
            review = self._reviews.vetoes.get(own.tree.handle)
            if review and review not in chain and not self._already_landed(own):
                raise Obstacle(own, f"it lands only together with {review.label}")

    def _land_chain(self, chain: Chain) -> None:
        """The commits are checked, and then the branch moves once."""
        fixes = {own.tree.handle: self._fixes_left(own) for own in chain}
        passed: set[tuple[str, str]] = set()
        while True:
            for own in chain:
                self._await(own)
            old, steps = self._branch.tip(), list[MergedRun]()
            head, tip = old or self._first or "", self._top(old)
            try:
                try:
                    for own in chain:
                        steps.append(step := self._merge(own, tip, chain))
                        tip = step.landing.commit or tip
                except Obstacle as conflict:
                    if conflict.retry:  # Its child is to go on from the commits so far.
                        self._try_all(steps, passed)
                    raise
                self._try_all(steps, passed)
                return self._finish(steps, old)
            except Obstacle as obstacle:
                handle = obstacle.own.tree.handle
                if not (obstacle.retry and (fixes[handle] > 0 or self._was_overtaken(obstacle, head))):
                    raise
                fixes[handle] -= 1
                reviews = listed([each.label for each in self._reviews.of(obstacle.own)])
                send_back(self._children, obstacle, obstacle.retry, reviews, self._branch.name, head)
                why = obstacle.cause.splitlines()[0].rstrip(":")
                self._say(f"{obstacle.own.label}: sent back to be fixed, since {why}")

    def _fixes_left(self, own: WorktreeRun) -> int:
        """With nobody there, a kill must not buy more of them."""
        state = _state_of(own) if self._children.is_unattended else None
        return max(0, FIXES - (state.fixes if state else 0)) if self._may_fix else 0

    def _was_overtaken(self, obstacle: Obstacle, tip: str) -> bool:
        """Whether it conflicts with what has landed since it was last sent back. Its child is not to blame."""
        is_conflict = obstacle.retry is not None and obstacle.retry.advice == RESOLVE
        return self._children.is_unattended and is_conflict and obstacle.own.tree.state().origin.commit != tip

    def _merge(self, own: WorktreeRun, tip: str, chain: Chain) -> MergedRun:
        step = merge_run(self._home, self._branch, own, tip, chain)
        if step.landing.commit and (stale := self._reviews.stale(own, step.held.tree)):
            who = listed([each.label for each in stale])
            raise Obstacle(own, f"its code has changed since {who} saw it; have it reviewed again")
        return step

    def _try_all(self, steps: Sequence[MergedRun], passed: set[tuple[str, str]]) -> None:
        """Raise for the first commit that fails. `passed` has the trees and messages that need no second trial."""
        new = [step for step in steps if step.landing.commit]
        # From the first that leaves changes to a later run, only the last commit has all the work.
        whole = sum(bool(step.landing.commit) for step in takewhile(lambda step: step.is_whole, steps))
        spans = [(start, min(start + self._size, whole)) for start in range(0, whole, self._size)][::-1]
        if whole < len(new):
            spans.insert(0, (whole, len(new)))
        while spans:
            start, end = spans.pop()
            if (key := (new[end - 1].repair.tree, new[end - 1].message)) in passed:
                continue
            if not (failure := self._failure(new[start:end], new[:start])):
                passed.add(key)
            elif end - start > 1 and end <= whole:
                spans += [(middle := (start + end) // 2, end), (start, middle)]
            else:
                if not failure.advice:
                    self._by_broken_hook.add(new[end - 1].landing.handle)
                    raise Obstacle(new[end - 1].own, failure.cause, None, failure.way_out)
                retry = new[end - 1].repair._replace(advice=failure.advice, needs_message=failure.needs_message)
                raise Obstacle(new[end - 1].own, failure.cause, retry, failure.way_out)

    def _failure(self, steps: Sequence[MergedRun], earlier: Sequence[MergedRun]) -> Failure | None:
        return self._trial.failure(steps, [*self._landed, *earlier], self._branch.tip() or self._first or "")

    def _finish(self, steps: Sequence[MergedRun], old: str | None) -> None:
        if self._staged is None:
            self._publish(steps, old, self._with_hooks_messages(steps, old or self._first or ""))
        else:
            self._staged += steps
        self._landed += [step for step in steps if step.landing.result != "no changes"]

    def _with_hooks_messages(self, steps: Sequence[MergedRun], tip: str) -> str:
        """Make anew the commits from the first to whose message a hook has added. Returns the last."""
        for step in (each for each in steps if each.landing.commit):
            onto, _, tree, *_ = step.repair
            message = self._trial.messages.get((step.landing.handle, tree), step.message)
            if (onto, message) != (tip, step.message):
                step.landing.commit = self._branch.commit(tree, tip, signed(commits.parse(message), [step.own]))
            tip = step.landing.commit or tip
        return tip

    def _publish(self, steps: Sequence[MergedRun], old: str | None, tip: str) -> None:
        new = [
            (step.own.tree, Landed(step.landing.commit, step.held, step.head, step.turns))
            for step in steps
            if step.landing.commit
        ]
        if new:
            note_landings(self._branch.git, new)
            self._branch.move(old, tip, old or self._first)
        for step in steps:
            self._settle(step)
        for step in steps:
            with suppress(SubagentError):  # The branch's history says the same, and the run may have been removed.
                landed = Landed(tip, step.held, step.head, step.turns)
                step.own.tree.storage.change(step.landing.handle, WorktreeState.end_landing, landed, step.message)

    def _settle(self, step: MergedRun) -> None:
        self._done[step.landing.handle] = step.landing
        self._record(step.own, step.turns, run_state.Landing(self._branch.name, step.has_commit))
        self._tell(step.landing)

    def _await(self, own: WorktreeRun) -> None:
        self._turns[own.tree.handle] = await_completion(self._children, own, self._say)


def _state_of(own: WorktreeRun) -> run_state.State | None:
    with suppress(SubagentError):
        return own.state()
    return None


def _has_bent_a_check(own: WorktreeRun) -> bool:
    return bool((state := _state_of(own)) and state.has_dispute)


def _is_removed(own: WorktreeRun) -> bool:
    """Its worktree goes first."""
    return own.run is not None and not (os.path.isdir(own.run.path) and own.tree.is_kept)
