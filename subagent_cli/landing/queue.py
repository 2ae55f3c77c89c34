"""A merge queue: each run's own changes become a commit, and the branch moves only to a result that has passed."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from ..core.calls import listed
from ..core.errors import SubagentError
from ..core.state import phase
from ..results.types import Landing
from ..store.journal import Journal
from ..store.paths import Home
from ..worktrees.runs import WorktreeRun
from ..worktrees.state import Landed, WorktreeState
from ..worktrees.taken import landed_in, note_landing
from . import fix
from .branch import Branch
from .fix import Children, Retry
from .merge import MergedRun, Obstacle, landing_of, merge_run, message_of
from .reviews import Reviews
from .start import first_commit
from .trial import Failure, Trial

_FIXES = 2
Chain = Sequence[WorktreeRun]


class Listeners(NamedTuple):
    """`say` gets a line for each step. `tell` gets each run's landing once, as soon as that is final."""

    say: Callable[[str], None]
    tell: Callable[[Landing], None]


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
    ) -> None:
        self._children, self._home, self._branch, self._trial = children, home, branch, trial
        self._chains, self._may_fix, self._size = chains, may_fix, size
        self._say, self._tell = listeners
        self._runs = list({own.tree.handle: own for chain in chains for own in chain}.values())
        self._first = branch.tip() or first_commit(branch, self._runs)
        self._reviews = Reviews(self._runs)
        self._landed: list[MergedRun] = []
        self._done: dict[str, Landing] = {}
        self._obstacles: dict[str, Obstacle] = {}

    def run(self) -> list[Landing]:
        """Once the branch has moved, an error only leaves the rest out, so that what has landed is still reported."""
        try:
            self._land_all()
        except SubagentError as error:
            if not any(landing.commit for landing in self._done.values()):
                raise
            for own in (each for each in self._runs if each.tree.handle not in self._done):
                self._leave_out(own, f"`land` could not go on: {error}")
        for landing in (each for each in self._done.values() if not each.ok):
            self._tell(landing)
        return list(self._done.values())

    def _land_all(self) -> None:
        """A group that fails is split, in order, until the one at fault stands alone."""
        first, again, seen, size = list[Chain](), list[Chain](), set[str](), self._size
        for chain in self._chains:  # One that is part of an earlier chain is tried only if that has not landed.
            (again if chain[-1].tree.handle in seen else first).append(chain)
            seen.update(own.tree.handle for own in chain)
        groups: list[Sequence[Chain]] = [
            chains[start : start + size] for chains in (first, again) for start in range(0, len(chains), size)
        ]
        groups.reverse()
        while groups:
            group = groups.pop()
            if len(group) > 1:
                groups += filter(None, reversed(self._land_group(group)))
            else:
                self._land_alone(group[0])
        if self._first and not self._branch.tip() and not self._obstacles:
            self._branch.move(None, self._first, self._first)

    def _land_group(self, group: Sequence[Chain]) -> list[Sequence[Chain]]:
        """Only the last commit is checked. Returns the groups to try instead, if it has not landed."""
        old, steps = self._branch.tip(), dict[str, MergedRun]()
        tip, halves = old or self._first or "", [group[: len(group) // 2], group[len(group) // 2 :]]
        for place, chain in enumerate(group):
            try:
                self._check_open(chain, due := [own for own in self._due(chain) if own.tree.handle not in steps])
                for own in due:
                    self._await(own)
                    step = steps[own.tree.handle] = self._merge(own, tip)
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
            if landing := self._already_landed(own):
                self._done[own.tree.handle] = landing
                self._tell(landing)
            else:
                own_obstacle = self._obstacles.get(own.tree.handle)
                self._leave_out(own, str(own_obstacle or f"it lands only together with {obstacle.own.label}"))

    def _already_landed(self, own: WorktreeRun) -> Landing | None:
        """What the branch holds is not left out, whatever has become of the runs that build on it."""
        with suppress(Obstacle, SubagentError):
            if (tip := self._branch.tip()) and landed_in(own.tree.git, own.tree.handle, own.tree.state(), tip):
                landing = merge_run(self._home, self._branch, own, tip).landing
                return None if landing.commit else landing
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
        fixes = dict.fromkeys((own.tree.handle for own in chain), _FIXES if self._may_fix else 0)
        passed: set[tuple[str, str]] = set()
        while True:
            for own in chain:
                self._await(own)
            old, steps = self._branch.tip(), list[MergedRun]()
            head = tip = old or self._first or ""
            try:
                try:
                    for own in chain:
                        steps.append(step := self._merge(own, tip))
                        tip = step.landing.commit or tip
                except Obstacle as conflict:
                    if conflict.retry:  # Its child is to go on from the commits so far.
                        self._try_all(steps, passed)
                    raise
                self._try_all(steps, passed)
                return self._finish(steps, old)
            except Obstacle as obstacle:
                if not (obstacle.retry and fixes[handle := obstacle.own.tree.handle]):
                    raise
                fixes[handle] -= 1
                self._send_back(obstacle, obstacle.retry, head)

    def _merge(self, own: WorktreeRun, tip: str) -> MergedRun:
        step = merge_run(self._home, self._branch, own, tip)
        if step.landing.commit and (stale := self._reviews.stale(own, step.repair.result)):
            who = listed([each.label for each in stale])
            raise Obstacle(own, f"its code has changed since {who} saw it; have it reviewed again")
        return step

    def _try_all(self, steps: Sequence[MergedRun], passed: set[tuple[str, str]]) -> None:
        """Raise for the first commit that fails. `passed` has the trees and messages that need no second trial."""
        new = [step for step in steps if step.landing.commit]
        spans = [(start, min(start + self._size, len(new))) for start in range(0, len(new), self._size)][::-1]
        while spans:
            start, end = spans.pop()
            if (key := (new[end - 1].repair.tree, new[end - 1].message)) in passed:
                continue
            if not (failure := self._failure(new[start:end], new[:start])):
                passed.add(key)
            elif end - start > 1:
                spans += [(middle := (start + end) // 2, end), (start, middle)]
            else:
                retry = new[start].repair._replace(advice=failure.advice, needs_message=failure.needs_message)
                raise Obstacle(new[start].own, failure.cause, retry, failure.way_out)

    def _failure(self, steps: Sequence[MergedRun], earlier: Sequence[MergedRun]) -> Failure | None:
        return self._trial.failure(steps, [*self._landed, *earlier], self._branch.tip() or self._first or "")

    def _finish(self, steps: Sequence[MergedRun], old: str | None) -> None:
        tip = old or self._first or ""
        for step in (each for each in steps if each.landing.commit):
            (onto, _, tree, *_), handle = step.repair, step.own.tree.handle
            message = self._trial.messages.get((handle, tree), step.message)
            if (onto, message) != (tip, step.message):  # A hook has added to this message, or to an earlier one.
                step.landing.commit = self._branch.commit(tree, tip, self._branch.with_trailer(message, handle))
            tip = step.landing.commit or tip
            note_landing(step.own.tree, Landed(tip, step.held, step.head))
        if any(step.landing.commit for step in steps):
            self._branch.move(old, tip, old or self._first)
        self._landed += [step for step in steps if step.landing.result != "no changes"]
        for step in steps:
            self._done[step.landing.handle] = step.landing
            self._tell(step.landing)
        for step in steps:
            with suppress(SubagentError):  # The branch's history says the same, and the run may have been removed.
                landed = Landed(tip, step.held, step.head)
                step.own.tree.storage.change(step.landing.handle, WorktreeState.end_landing, landed)

    def _await(self, own: WorktreeRun) -> None:
        """See a fix to its end, be it this command's or a killed one's. Then the run must have completed."""
        if not (run := own.run):
            if own.fell_short:
                raise Obstacle(own, "it had not completed when it was removed")
            return
        try:
            if (stored := own.tree.read()) and stored.move:
                fix.deliver(self._children, own, stored.move)
            if stored and stored.message and Journal(run).refresh().is_active:
                self._say(f"{own.label}: waiting for its fix")
                self._children.await_answer(run)
            state, has_worker = Journal(run).snapshot()
        except SubagentError as error:
            raise Obstacle(own, str(error)) from None
        if not state.has_completed:
            causes = "; ".join(each.text for each in state.setbacks)
            now = f"it is {phase(state, has_worker=has_worker)}" if state.unfinished else causes
            raise Obstacle(own, f"it has not completed: {now}", way_out=own.way_out(state))

    def _send_back(self, obstacle: Obstacle, retry: Retry, head: str) -> None:
        own, cause = obstacle.own, obstacle.cause
        reviews = listed([each.label for each in self._reviews.of(own)])
        if why := fix.hindrance(own) or (reviews and f"{reviews} would not have seen the fix"):
            raise Obstacle(own, f"{cause}\nIt was not sent back to be fixed, since {why}.", way_out=obstacle.way_out)
        self._say(f"{own.label}: sent back to be fixed, since {cause.splitlines()[0].rstrip(':')}")
        earlier = landed_in(own.tree.git, own.tree.handle, own.tree.state(), retry.onto)
        message = message_of(own, own.tree.work(), earlier)
        fix.send_back(own, retry, cause, self._branch.name, head, message)


def _has_bent_a_check(own: WorktreeRun) -> bool:
    with suppress(SubagentError):
        return bool((state := own.state()) and state.proof.dispute_offset is not None)
    return False


def _is_removed(own: WorktreeRun) -> bool:
    """Its worktree goes first."""
    return own.run is not None and not (os.path.isdir(own.run.path) and own.tree.is_kept)
