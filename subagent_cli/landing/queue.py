"""A merge queue: each run's own changes become a commit, and the branch moves only to a result that has passed."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

from ..core.calls import listed
from ..core.errors import InputError, SubagentError
from ..core.state import phase
from ..pi.tools import can_write
from ..results.types import Landing
from ..store.journal import Journal
from ..store.paths import Home
from ..worktrees.runs import WorktreeRun
from ..worktrees.state import Landed, WorktreeState
from ..worktrees.taken import landed_in, note_landing
from ..worktrees.trees import changes
from . import fix
from .branch import Branch
from .fix import Children, Retry
from .merge import MergedRun, Obstacle, landing_of, merge_run, message_of
from .trials import Candidate, Trials

_FIXES = 2
Chain = Sequence[WorktreeRun]


class Queue:
    """A chain is a run after all that it builds on. It lands whole, or not at all."""

    def __init__(
        self,
        children: Children,
        home: Home,
        branch: Branch,
        trials: Trials,
        chains: Sequence[Chain],
        check: str | None,
        may_fix: bool,
        say: Callable[[str], None],
    ) -> None:
        self.children, self.home, self.branch, self.trials = children, home, branch, trials
        self.chains, self.check, self.may_fix, self.say = chains, check, may_fix, say
        self._runs = list({own.tree.handle: own for chain in chains for own in chain}.values())
        self._first = branch.tip() or self._first_commit()
        self._vetoes = _vetoes(self._runs)
        self._done: dict[str, Landing] = {}
        self._obstacles: dict[str, Obstacle] = {}

    def run(self, size: int) -> list[Landing]:
        """`size` chains share a check. A group that fails is split, in order, until the one at fault stands alone."""
        groups = [self.chains[start : start + size] for start in range(0, len(self.chains), size)][::-1]
        while groups:
            group = groups.pop()
            if len(group) > 1:
                groups += filter(None, reversed(self._land_group(group)))
            else:
                self._land_alone(group[0])
        if self._first and not self.branch.tip() and not self._obstacles:
            self.branch.move(None, self._first, self._first)
        return list(self._done.values())

    def _land_group(self, group: Sequence[Chain]) -> list[Sequence[Chain]]:
        """Only the last commit is checked. Returns the groups to try instead, if it has not landed."""
        old, steps = self.branch.tip(), dict[str, MergedRun]()
        tip = old or self._first or ""
        for place, chain in enumerate(group):
            try:
                self._check_open(chain, due := [own for own in self._due(chain) if own.tree.handle not in steps])
                for own in due:
                    self._await(own)
                    step = steps[own.tree.handle] = merge_run(self.home, self.branch, own, tip)
                    tip = step.landing.commit or tip
            except Obstacle:
                return [group[:place], [chain], group[place + 1 :]]
        if (new := [step for step in steps.values() if step.landing.commit]) and self._failure(new):
            return [group[: len(group) // 2], group[len(group) // 2 :]]
        self._finish(list(steps.values()), old, tip)
        return []

    def _land_alone(self, chain: Chain) -> None:
        due = self._due(chain)
        try:
            self._check_open(chain, due)
            self._land_chain(due)
        except Obstacle as obstacle:
            self._obstacles[obstacle.own.tree.handle] = obstacle
            for own in due:
                met = self._obstacles.get(own.tree.handle)
                error = met.cause if met else f"it lands only together with {obstacle.own.label}"
                self._done[own.tree.handle] = landing_of(self.branch, own, "left out", error=error)

    def _due(self, chain: Chain) -> list[WorktreeRun]:
        return [own for own in chain if not ((landing := self._done.get(own.tree.handle)) and landing.ok)]

    def _check_open(self, chain: Chain, due: Chain) -> None:
        """Raise if a run of the chain has met an obstacle already, or a review outside the chain holds it back."""
        if met := [self._obstacles[own.tree.handle] for own in due if own.tree.handle in self._obstacles]:
            raise met[0]
        for own in due:
            if (review := self._vetoes.get(own.tree.handle)) and review not in chain:
                raise Obstacle(own, f"it lands only together with {review.label}")

    def _land_chain(self, chain: Chain) -> None:
        """Every commit is checked, and then the branch moves once."""
        fixes = dict.fromkeys((own.tree.handle for own in chain), _FIXES if self.may_fix else 0)
        passed: set[str] = set()
        warnings = {own.tree.handle: list[str]() for own in chain}
        while True:
            for own in chain:
                self._await(own)
            old = self.branch.tip()
            head = tip = old or self._first or ""
            steps: list[MergedRun] = []
            try:
                for own in chain:
                    steps.append(step := merge_run(self.home, self.branch, own, tip))
                    if step.landing.commit and step.repair.tree not in passed:
                        if failure := self._failure([step]):
                            raise Obstacle(own, failure, step.repair)
                        passed.add(step.repair.tree)
                    if step.landing.commit:
                        step.landing.warnings += warnings[own.tree.handle]
                        tip = step.landing.commit
                return self._finish(steps, old, tip)
            except Obstacle as obstacle:
                if not (obstacle.retry and fixes[handle := obstacle.own.tree.handle]):
                    raise
                fixes[handle] -= 1
                self._send_back(obstacle.own, obstacle.cause, obstacle.retry, head)
                warnings[handle] += filter(None, [obstacle.retry.warning])

    def _failure(self, steps: Sequence[MergedRun]) -> str | None:
        """Why the last of these commits does not pass, if it does not."""
        if not self.check:
            return None
        last, who = steps[-1], listed([step.own.label for step in steps], 1)
        all_runs = [own.settings for own in self._runs if own.settings]
        checked = [step.own.settings for step in steps if step.own.settings]
        assert last.landing.commit
        candidate = Candidate(last.own.tree.storage, last.landing.commit, self.branch.tip() or self._first or "")
        return self.trials.try_out(candidate, self.check, all_runs, checked, lambda text: self.say(f"{who}: {text}"))

    def _finish(self, steps: Sequence[MergedRun], old: str | None, tip: str) -> None:
        for step in steps:
            if step.landing.commit:
                note_landing(step.own.tree, Landed(step.landing.commit, step.held, step.head))
                step.landing.warnings += self._changed_since(step.own, step.held.tree)
        if any(step.landing.commit for step in steps):
            self.branch.move(old, tip, old or self._first)
        for own, landing, held, head, _ in steps:
            own.tree.storage.change(own.tree.handle, WorktreeState.end_landing, Landed(tip, held, head))
            self._done[landing.handle] = landing

    def _first_commit(self) -> str | None:
        """The newest of those that the runs started from, or have rebased on."""
        heads, users = set(), cache(lambda folder: self.branch.git.at(folder).commit_of("HEAD"))
        for tree in (own.tree for own in self._runs):
            if state := tree.read():
                heads.add(state.origin.commit)
                if (childs := tree.head()) and (theirs := users(tree.git.folder)):
                    heads.update(tree.git("merge-base", childs, theirs, ok=(0, 1, 128)).split())
        newest = self.branch.git("merge-base", "--independent", *heads).split() if heads else [None]
        if len(newest) > 1:
            raise InputError(
                f"these runs started from commits that have diverged, {listed([str(each)[:10] for each in newest])}; "
                f"first run `git branch {self.branch.name} COMMIT` with the commit to start from"
            )
        return newest[0]

    def _changed_since(self, own: WorktreeRun, result: str) -> list[str]:
        """A warning, if a review saw other work than this."""
        git, stale = self.branch.git, dict[str, None]()
        for other in self._runs:
            if other.settings and own.tree.handle in other.settings.order.lineage:
                with suppress(SubagentError):  # It has no worktree.
                    given, start = own.tree.state().result, other.tree.state().origin.start
                    seen = given and git("merge-base", given.commit, start, ok=(0, 1))
                    if (not seen or changes(git, seen, result)) and not changes(git, *other.tree.work().delta):
                        stale[other.label] = None
        return [f"its code has changed since {listed(list(stale))} saw it"] if stale else []

    def _await(self, own: WorktreeRun) -> None:
        """See a fix to its end, be it this command's or a killed one's. Then the run must have completed."""
        if not (run := own.run):
            if own.fell_short:
                raise Obstacle(own, "it had not completed when it was removed")
            return
        try:
            if (stored := own.tree.read()) and stored.move:
                fix.deliver(self.children, own, stored.move)
            if stored and stored.message and Journal(run).refresh().is_active:
                self.say(f"{own.label}: waiting for its fix")
                self.children.await_answer(run)
        except SubagentError as error:
            raise Obstacle(own, str(error)) from None
        state, has_worker = Journal(run).snapshot()
        if not state.has_completed:
            causes = "; ".join(each.text for each in state.setbacks)
            now = f"it is {phase(state, has_worker=has_worker)}" if state.unfinished else causes
            raise Obstacle(own, f"it has not completed: {now}")

    def _send_back(self, own: WorktreeRun, cause: str, retry: Retry, head: str) -> None:
        if why := fix.hindrance(own):
            raise Obstacle(own, f"{cause}\nIt was not sent back to be fixed, since {why}.")
        self.say(f"{own.label}: sent back to be fixed, since {cause.splitlines()[0].rstrip(':')}")
        earlier = landed_in(own.tree.git, own.tree.handle, own.tree.state(), retry.onto)
        message = message_of(own, own.tree.work(), earlier)
        fix.send_back(own, retry, cause, self.branch.name, head, message)


def _vetoes(runs: Sequence[WorktreeRun]) -> dict[str, WorktreeRun]:
    """A review that has not passed holds back what it builds on, whichever other run would bring that in."""
    reviews = (own for own in runs if own.settings and own.fell_short and _is_review(own))
    return {handle: own for own in reviews if own.settings for handle in own.settings.order.lineage}


def _is_review(own: WorktreeRun) -> bool:
    """It cannot write, or has changed nothing and its verdict is no."""
    if not (own.settings and (state := own.state())) or not can_write(own.settings.access.tools):
        return True
    with suppress(SubagentError):
        return state.last.outcome == "check_failed" and not changes(own.tree.git, *own.tree.work().delta)
    return False
