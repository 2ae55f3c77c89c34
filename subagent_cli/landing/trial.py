"""What commits must pass before the branch moves: the checks, those again with the original tests, and the hooks."""

import os
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from ..checks import originals, ports
from ..checks.originals import Dependence, Made, Touched
from ..checks.protected import is_test_or_setting
from ..core import decisions
from ..core.calls import FailedCommand, listed, one_line, ways_to_accept
from ..core.changes import Change
from ..core.events import Disputed
from ..core.paths import is_within, moved
from ..core.settings import Settings
from ..store.files import read_file, remove, replace_file, storing
from ..store.journal import Journal
from ..store.plans import Verdicts
from ..system.git import Git
from ..system.programs import Program
from ..worktrees.rewriting import rewrite
from ..worktrees.storage import Storage
from ..worktrees.trees import ABSENT, changes, patched, tree_of
from ..worktrees.worktree import Worktree
from . import fix
from .hooks import Hooks
from .merge import MergedRun
from .scratch import Scratch, finished

_ITEM = "SUBAGENT_ITEM"
_EARLIER_CHECKS = 8


class Check(NamedTuple):
    """`folder` is in the scratch worktree. `step` is the run whose answer the check is given, if it is a run's own."""

    command: str
    folder: str
    item: str | None
    step: MergedRun | None = None

    @property
    def key(self) -> tuple[str, str, str | None]:
        return self.command, self.folder, self.item


class Failure(NamedTuple):
    cause: str
    advice: str | None = fix.REPAIR
    """None if it is nothing that the child could mend."""
    needs_message: bool = False
    way_out: str = ""
    """What a person can do, if the child does not mend it."""


class PlansCheck(NamedTuple):
    """`lenders` are the worktrees whose work on the branch has changed its dependencies."""

    verdicts: Verdicts
    lenders: Sequence[Worktree] = ()


class Trial:
    """With a `check` of None, each run's own is used. That of a `plan` counts only on a commit that has passed it."""

    def __init__(
        self,
        scratch: Scratch,
        git: Git,
        branch: str,
        runs: Sequence[Settings],
        check: str | None,
        hooks: Hooks | None,
        say: Callable[[str], None],
        plan: PlansCheck | None = None,
    ) -> None:
        self._plan = plan
        self._scratch, self._git, self._branch, self._runs = scratch, git, branch, runs
        self._check, self._hooks, self._say_plainly = check, hooks, say
        self._who, self._said = "", set[str]()
        self._unchecked: list[MergedRun] = []
        """The runs with no check on which the present ones build. They could have bent the check of those."""
        self.messages: dict[tuple[str, str], str] = {}
        """What hooks have made of a commit's message, by its run and its tree."""

    def failure(self, steps: Sequence[MergedRun], earlier: Sequence[MergedRun], below: str) -> Failure | None:
        """Why the last of these commits does not pass. Under them are the `earlier` ones, and then `below`."""
        checks, last, scratch = self._checks(steps, earlier), steps[-1], self._scratch
        if not (checks or self._hooks):
            return None
        assert last.landing.commit
        self._who = listed([step.own.label for step in steps], 1)
        lineage = {handle for step in steps if step.own.settings for handle in step.own.settings.order.lineage}
        below_these = (step for step in earlier if step.landing.handle in lineage and self._check is None)
        self._unchecked = [step for step in below_these if not self._own_check(step)]
        with scratch.holding(last.own.tree.storage, last.landing.commit, below):
            self._supply([*earlier, *steps])
            return self._try_checks(steps, checks) or self._try_hooks(steps)

    def judge_once(self, storage: Storage, commit: str, below: str) -> None:
        """For a commit that is no run's, so that the next run is not blamed for it."""
        if self._plan and self._plan.verdicts.failure(tree_of(self._git, commit)) is None:
            self.judge(storage, commit, below)

    def judge(self, storage: Storage, commit: str, below: str) -> FailedCommand | None:
        """Run the plan's check on a commit. The user's repository has the one `below`. Returns the failure, if any."""
        assert self._plan
        self._who, check, tree = (
            self._branch,
            Check(self._plan.verdicts.check, self._here(), None),
            tree_of(self._git, commit),
        )
        with self._scratch.holding(storage, commit, below):
            self._supply([])
            self._try_checks([], [])
            failure = finished(self._attempt(check, tree, ()))
        self._plan.verdicts.note(tree, failure and failure.words)
        return failure

    def accepted_message(self, step: MergedRun, below: str) -> str | None:
        """What the hooks make of its message, or None if they refuse the commit."""
        if not (self._hooks and step.landing.commit):
            return step.message
        with self._scratch.holding(step.own.tree.storage, step.landing.commit, below):
            self._supply([step])
            self._try_checks([], [])
            return None if self._try_hooks([step]) else self.messages[step.landing.handle, step.repair.tree]

    def _supply(self, steps: Sequence[MergedRun]) -> None:
        scratch = self._scratch
        self._warn(scratch.mirror(self._here()).make_python(scratch.env))
        unprepared = [step for step in reversed(steps) if not _setup_of(step)]
        first = [
            *(step.own.tree for step in unprepared if step.changes_dependencies),
            *(self._plan.lenders if self._plan else ()),
        ]
        scratch.supply(
            self._runs, first, [step.own.tree for step in unprepared[:1] if self._check is None or self._plan]
        )

    def _checks(self, steps: Sequence[MergedRun], earlier: Sequence[MergedRun]) -> list[Check]:
        """A script may read its item without naming it in the command, so a check is run for each item."""
        if self._plan:
            return [Check(self._plan.verdicts.check, self._here(), None)]
        if self._check:
            items = (_item_for(self._check, step.own.settings) for step in steps)
            return list(dict.fromkeys(Check(self._check, self._here(), item) for item in items))
        if self._check is not None:
            return []
        own = {check.key: check for check in filter(None, map(self._own_check, steps))}
        before = [*filter(None, map(self._own_check, earlier))]
        newest, due = {check[:2]: check for check in before}, {check[:2] for check in own.values()}
        usual = Counter(check[:2] for check in reversed(before) if check[:2] not in due).most_common(_EARLIER_CHECKS)
        return [*own.values(), *(newest[key] for key, _ in usual)]

    def _own_check(self, step: MergedRun) -> Check | None:
        if not ((run := step.own.settings) and (command := run.verification.check)):
            return None
        return Check(command, moved(run.cwd, run.root, self._scratch.path), _item_for(command, run), step)

    def _try_checks(self, steps: Sequence[MergedRun], checks: Sequence[Check]) -> Failure | None:
        """Any run's set-up may be needed, but only the failure of these runs' own counts against them."""
        own = [step.own.settings for step in steps if step.own.settings and step.own.settings.in_worktree.setup]
        setups = {self._setup_key(run): run for run in (*self._runs, *own[::-1]) if run.in_worktree.setup}
        for run in setups.values():
            if (failure := self._set_up(run)) and run in own:
                return Failure(failure)
            self._warn(failure and failure.partition("\n")[0].rstrip(":"))
        self._warn_of_surroundings(has_setups=bool(setups))
        due = list(checks)
        for run in own:  # An item's check comes right after its set-up, which the next item's may undo.
            is_stale = _item_for(run.in_worktree.setup or "", run) and setups[self._setup_key(run)] is not run
            if is_stale and (failure := self._set_up(run)):
                return Failure(failure)
            for check in [each for each in due if each.item is not None and each.item == run.item]:
                due.remove(check)
                if refusal := self._try_check(check, steps):
                    return refusal
        return next(filter(None, (self._try_check(check, steps) for check in due)), None)

    def _setup_key(self, run: Settings) -> tuple[str, str]:
        return run.in_worktree.setup or "", moved(run.cwd, run.root, self._scratch.path)

    def _set_up(self, run: Settings) -> str | None:
        (command, folder), scratch = self._setup_key(run), self._scratch
        self._say(f"set-up: {command}")
        changes = {**scratch.mirror(folder).for_setup(scratch.env), _ITEM: run.item}
        failure = finished(scratch.run("set-up", command, _shell(command, folder), changes))
        return failure and failure.words

    def _try_check(self, check: Check, steps: Sequence[MergedRun]) -> Failure | None:
        attempt = partial(self._attempt, check, steps[-1].repair.tree)
        failure, verdicts = finished(attempt(())), self._plan and self._plan.verdicts
        if verdicts:
            verdicts.note(steps[-1].repair.tree, failure and failure.words)
        if failure and verdicts and self.known_failure(steps[0].repair.onto):
            return None
        if failure:
            way_out = 'That is a run\'s own check. To use another, give --check; --check "" runs none.'
            return Failure(failure.words, way_out=way_out if check.step else "")
        suspects = [*self._unchecked, *steps]
        found = [self._touched(step, check) for step in reversed(suspects)]  # The earliest original is put back last.
        touched = Touched._make([change for each in side for change in each] for side in zip(*found, strict=True))
        if not (needed := finished(originals.dependence(touched, attempt))):
            return None
        blamed = [step for step in suspects if len(steps) == 1 and _note_dispute(step, needed)]
        return Failure(
            needed.reason, originals.PUT_BACK, way_out=" ".join(ways_to_accept(each.landing.handle) for each in blamed)
        )

    def known_failure(self, commit: str) -> str | None:
        """How the plan's check has failed on this commit, if it has."""
        return self._plan and self._plan.verdicts.failure(tree_of(self._git, commit))

    def _touched(self, step: MergedRun, check: Check) -> Touched:
        """A run's changes to protected files, unless they are accepted, or this very tree has passed this check."""
        own, git, (onto, result, tree, *_) = step.own, self._git, step.repair
        if not own.settings or (
            own.settings.verification.check == check.command and step.is_verified and tree == result
        ):
            return Touched()
        rest = {each.path for each in step.unaccepted}
        base = patched(git, onto, (each for each in changes(git, onto, tree) if each.path not in rest))
        folder = moved(check.folder, self._scratch.path, own.tree.path)
        return originals.find_touched(Made(git, own.tree.path, base, tree), own.settings, check.command, folder)

    def _attempt(
        self, check: Check, tree: str, undoing: Sequence[Change]
    ) -> Generator[float, None, FailedCommand | None]:
        scratch, swap = self._scratch, originals.swap_for(self._git, tree, undoing)
        self._say(f"check{', with the original tests' if swap else ''}: {check.command}")
        changes = {**scratch.mirror(check.folder).for_tools(scratch.env), _ITEM: check.item}
        changes["SUBAGENT_ANSWER"] = self._answer(check.step)
        once = partial(scratch.run, "check", check.command, _shell(check.command, check.folder), changes)
        rewrite(scratch.repository.files, swap)
        edited = scratch.edited()
        if scratch.sandbox:  # It has a network of its own.
            failure = yield from once()
        else:
            failure = yield from ports.undisturbed(scratch.folder, once, scratch.folder.handle.__eq__, self._say_once)
        # A check must not change the tests for the next.
        spoilt = [each.undone for each in scratch.edited() if each not in edited and is_test_or_setting(each.path)]
        rewrite(scratch.repository.files, [*spoilt, *(each.undone for each in swap)])
        return failure

    def _answer(self, step: MergedRun | None) -> str | None:
        with storing(path := self._scratch.folder.answer), suppress(FileNotFoundError):
            remove(path)
            if step and step.own.run:
                replace_file(path, read_file(step.own.run.answer), durable=False)
                return path
        return None

    def _try_hooks(self, steps: Sequence[MergedRun]) -> Failure | None:
        if not (hooks := self._hooks):
            return None
        for step in steps:
            onto, _, tree, *_ = step.repair
            self._say(f"hooks: {', '.join(hooks.events)}")
            outcome = hooks.run(self._scratch, self._branch, onto, tree, step.message)
            if outcome.failure and not outcome.is_about_message and self._fails_anyway(hooks, step, outcome.failure):
                return Failure(
                    f"{outcome.failure}\nIt does so with no change at all.",
                    None,
                    way_out="--no-verify skips the hooks.",
                )
            if outcome.failure:
                advice = fix.REWORD if outcome.is_about_message else fix.REPAIR
                return Failure(outcome.failure, advice, outcome.is_about_message, "--no-verify skips the hooks.")
            self.messages[step.own.tree.handle, tree] = outcome.message
        return None

    def _fails_anyway(self, hooks: Hooks, step: MergedRun, failure: str) -> bool:
        onto = step.repair.onto
        return hooks.run(self._scratch, self._branch, onto, tree_of(self._git, onto), step.message).failure == failure

    def _here(self) -> str:
        """The folder that matches the caller's."""
        here, root = self._scratch.caller.folder(), self._git.folder
        return moved(here, root, self._scratch.path) if is_within(here, root) else self._scratch.path

    def _warn_of_surroundings(self, *, has_setups: bool) -> None:
        scratch = self._scratch
        if has_setups and (edited := [each.path for each in scratch.edited() if each.new_mode != ABSENT]):
            self._warn(f"the check sees the set-up's changes, but they do not land: {listed(edited)}")
        if not scratch.sandbox:
            for warning in scratch.mirror(self._here()).warnings(scratch.env):
                self._warn(warning)

    def _say(self, text: str) -> None:
        self._say_plainly(f"{self._who}: {one_line(text)}")

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._say_plainly(f"{self._who}: {text}")

    def _warn(self, warning: str | None) -> None:
        if warning:
            self._say_once(f"warning: {warning}")


def _shell(command: str, folder: str) -> Program:
    return Program(["/bin/sh", "-c", command], os.path.normpath(folder), {})


def _setup_of(step: MergedRun) -> str | None:
    return step.own.settings and step.own.settings.in_worktree.setup


def _item_for(command: str, run: Settings | None) -> str | None:
    """None if the command cannot read it, and so serves all items."""
    return run.item if run and not command.startswith(f"unset {_ITEM};") else None


def _note_dispute(step: MergedRun, needed: Dependence) -> bool:
    """So that `diff --protected` shows the run's part in these changes, and `accept` takes it. False if it has none."""
    paths = {each.path for each in needed.changes}
    if not (step.own.run and (disputed := [each for each in step.unaccepted if each.path in paths])):
        return False
    with storing(path := step.own.run.disputed_patch):
        replace_file(path, originals.patch_of(step.own.tree.git, disputed))
    Journal(step.own.run).decide(decisions.dispute, Disputed(disputed))
    return True
