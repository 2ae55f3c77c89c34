"""A merge queue: each run's own changes become a commit, and the branch moves only to a result that has passed."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

from ..core.calls import listed
from ..core.errors import InputError, SubagentError
from ..core.state import phase
from ..pi.tools import can_write
from ..store.journal import Journal
from ..store.paths import Home
from ..supervision.results import Landing
from ..supervision.steps import blocking, only
from ..supervision.trials import Trials
from ..supervision.worktrees import Part
from ..system.caller import Caller
from ..workspace.fate import landed_in, note_landed, note_landing
from ..workspace.landing import Branch
from ..workspace.snapshot import changes
from . import land_fix
from .land_fix import Retry
from .land_merge import Setback, Step, landing_of, merge_part, message_of
from .wait import Wait, until_answered

_FIXES = 2
Chain = Sequence[Part]


class Queue:
    """A chain is a run after all that it builds on. It lands whole, or not at all."""

    def __init__(
        self,
        caller: Caller,
        home: Home,
        branch: Branch,
        trials: Trials,
        chains: Sequence[Chain],
        check: str | None,
        fix: bool,
        say: Callable[[str], None],
    ) -> None:
        self.caller, self.home, self.branch, self.trials = caller, home, branch, trials
        self.chains, self.check, self.fix, self.say = chains, check, fix, say
        self._parts = list({part.tree.handle: part for chain in chains for part in chain}.values())
        self._first = branch.tip() or self._first_commit()
        self._vetoes = _vetoes(self._parts)
        self._done: dict[str, Landing] = {}
        self._setbacks: dict[str, Setback] = {}

    def run(self, size: int) -> list[Landing]:
        """`size` chains share a check. A group that fails is split, in order, until the one at fault stands alone."""
        groups = [self.chains[start : start + size] for start in range(0, len(self.chains), size)][::-1]
        while groups:
            group = groups.pop()
            if len(group) > 1:
                groups += filter(None, reversed(self._land_group(group)))
            else:
                self._land_alone(group[0])
        if self._first and not self.branch.tip() and not self._setbacks:
            self.branch.move(None, self._first)
        return list(self._done.values())

    def _land_group(self, group: Sequence[Chain]) -> list[Sequence[Chain]]:
        """Only the last commit is checked. Returns the groups to try instead, if it has not landed."""
        old, steps = self.branch.tip(), dict[str, Step]()
        tip = old or self._first or ""
        for place, chain in enumerate(group):
            try:
                self._check_open(chain, due := [part for part in self._due(chain) if part.tree.handle not in steps])
                for part in due:
                    self._await(part)
                    step = steps[part.tree.handle] = merge_part(self.home, self.branch, part, tip)
                    tip = step.landing.commit or tip
            except Setback:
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
        except Setback as setback:
            self._setbacks[setback.part.tree.handle] = setback
            for part in due:
                own = self._setbacks.get(part.tree.handle)
                error = own.cause if own else f"it lands only together with {setback.part.label}"
                self._done[part.tree.handle] = landing_of(self.branch, part, "left out", error=error)

    def _due(self, chain: Chain) -> list[Part]:
        return [part for part in chain if not ((landing := self._done.get(part.tree.handle)) and landing.ok)]

    def _check_open(self, chain: Chain, due: Chain) -> None:
        for earlier in filter(None, (self._setbacks.get(part.tree.handle) for part in due)):
            raise earlier
        for part in (each for each in due if self._vetoes.get(each.tree.handle) not in (None, *chain)):
            raise Setback(part, f"it lands only together with {self._vetoes[part.tree.handle].label}")

    def _land_chain(self, chain: Chain) -> None:
        """Every commit is checked, and then the branch moves once."""
        fixes = dict.fromkeys((part.tree.handle for part in chain), _FIXES if self.fix else 0)
        passed: set[str] = set()
        warnings = {part.tree.handle: list[str]() for part in chain}
        while True:
            for part in chain:
                self._await(part)
            old = self.branch.tip()
            head = tip = old or self._first or ""
            steps: list[Step] = []
            try:
                for part in chain:
                    steps.append(step := merge_part(self.home, self.branch, part, tip))
                    if step.landing.commit and step.repair.tree not in passed:
                        if failure := self._failure([step]):
                            raise Setback(part, failure, step.repair)
                        passed.add(step.repair.tree)
                    step.landing.warnings += warnings[part.tree.handle] if step.landing.commit else []
                    tip = step.landing.commit or tip
                return self._finish(steps, old, tip)
            except Setback as setback:
                if not (setback.retry and fixes[handle := setback.part.tree.handle]):
                    raise
                fixes[handle] -= 1
                self._send_back(setback.part, setback.cause, setback.retry, head)
                warnings[handle] += filter(None, [setback.retry.warning])

    def _failure(self, steps: Sequence[Step]) -> str | None:
        """Why the last of these commits does not pass, if it does not."""
        if not self.check:
            return None
        last, who = steps[-1], listed([step.part.label for step in steps], 1)
        runs, own = (
            [part.settings for part in parts if part.settings] for parts in (self._parts, [s.part for s in steps])
        )
        assert last.landing.commit
        return self.trials.try_out(
            last.part.tree.repository,
            last.landing.commit,
            self.check,
            runs,
            own,
            lambda text: self.say(f"{who}: {text}"),
        )

    def _finish(self, steps: Sequence[Step], old: str | None, tip: str) -> None:
        for part, landing, held, _ in steps:
            if landing.commit:
                note_landing(part.tree, landing.commit, held)
                landing.warnings += self._changed_since(part, held)
            landing.warnings += part.warnings(self.caller) if landing.result != "already landed" else []
        if any(step.landing.commit for step in steps):
            self.branch.move(old, tip)
        for step in steps:
            note_landed(step.part.tree, tip, step.held)
            self._done[step.landing.handle] = step.landing

    def _first_commit(self) -> str | None:
        """The newest of those that the runs started from, or have rebased on."""
        heads, users = set(), cache(lambda folder: self.branch.git.at(folder).commit_of("HEAD"))
        for tree in (part.tree for part in self._parts):
            heads.update([head] if (head := tree.refs().get("head")) else [])
            if (own := tree.head()) and (theirs := users(tree.repository.folder)):
                heads.update(tree.repository("merge-base", own, theirs, ok=(0, 1, 128)).split())
        newest = self.branch.git("merge-base", "--independent", *heads).split() if heads else [None]
        if len(newest) > 1:
            raise InputError(
                f"these runs started from commits that have diverged, {listed([str(each)[:10] for each in newest])}; "
                f"first run `git branch {self.branch.name} COMMIT` with the commit to start from"
            )
        return newest[0]

    def _changed_since(self, part: Part, result: str) -> list[str]:
        """A warning, if a review saw other work than this."""
        git, stale = self.branch.git, dict[str, None]()
        for other in self._parts:
            if other.settings and part.tree.handle in other.settings.lineage:
                with suppress(SubagentError):  # It has no worktree.
                    given, start = part.tree.refs().get("result"), other.tree.origin().start
                    seen = given and git("merge-base", given, start, ok=(0, 1))
                    if (not seen or changes(git, seen, result)) and not changes(git, start, other.tree.result()):
                        stale[other.label] = None
        return [f"its code has changed since {listed(list(stale))} saw it"] if stale else []

    def _await(self, part: Part) -> None:
        """See a fix to its end, be it this command's or a killed one's. Then the run must have completed."""
        if not (run := part.run):
            if part.fell_short:
                raise Setback(part, "it had not completed when it was removed")
            return
        try:
            if "moving" in part.tree.refs():
                land_fix.deliver(self.caller, part)
            if "message" in part.tree.refs() and Journal(run).refresh().is_active:
                self.say(f"{part.label}: waiting for its fix")
                only(blocking(until_answered(Wait(Journal(run), self.caller), None, None)))
        except SubagentError as error:
            raise Setback(part, str(error)) from None
        state, has_worker = Journal(run).snapshot()
        if not state.has_completed:
            causes = "; ".join(each.cause for each in state.setbacks)
            now = f"it is {phase(state, has_worker=has_worker)}" if state.unfinished else causes
            raise Setback(part, f"it has not completed: {now}")

    def _send_back(self, part: Part, cause: str, retry: Retry, head: str) -> None:
        if why := land_fix.hindrance(part):
            raise Setback(part, f"{cause}\nIt was not sent back to be fixed, since {why}.")
        self.say(f"{part.label}: sent back to be fixed, since {cause.partition(chr(10))[0].rstrip(':')}")
        message = message_of(part, landed_in(part.tree, retry.onto) or part.tree.origin().start)
        land_fix.send_back(part, retry, cause, self.branch.name, head, message)


def _vetoes(parts: Sequence[Part]) -> dict[str, Part]:
    """A review that has not passed holds back what it builds on, whichever other run would bring that in."""
    reviews = (part for part in parts if part.settings and part.fell_short and _is_review(part))
    return {handle: part for part in reviews if part.settings for handle in part.settings.lineage}


def _is_review(part: Part) -> bool:
    """It cannot write, or has changed nothing and its verdict is no."""
    if not (part.settings and (state := part.state())) or not can_write(part.settings.tools):
        return True
    with suppress(SubagentError):
        tree = part.tree
        return state.outcome == "check_failed" and not changes(tree.repository, tree.origin().start, tree.result())
    return False
