"""Examining a child's work: the check, the check again with the original tests, its claims, and then the review."""

import shlex
from collections.abc import Generator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from ...checks import originals, ports, review
from ...checks.originals import Dependence, Made, Touched
from ...checks.own_folder import OwnFolder
from ...checks.weakening import cut_down
from ...core import decisions
from ...core import events as ev
from ...core.calls import FailedCommand, one_line
from ...core.changes import Change
from ...core.decisions import Passed, Refused
from ...core.entries import Delivered, Typed
from ...core.errors import SubagentError
from ...core.paths import moved
from ...core.settings import Settings
from ...pi.transcript import Transcript
from ...store.files import replace_file, storing
from ...store.journal import Journal
from ...store.settings import load_settings
from ...system.claims import Claim
from ...system.git import Git
from ...system.programs import Program
from ...worktrees.accepted import with_accepted
from ...worktrees.merging import Merge, joined, merge
from ...worktrees.supplies import read_supplies
from ...worktrees.trees import changes, with_files_of
from ...worktrees.worktree import Work
from ..control import end_review
from ..handoff import Handoff
from .job import Jobs
from .review import Review
from .surroundings import Surroundings

_OUTPUT_EXPLAINED = 4000
_AGAIN = "Then give your final answer again, in full."
_FAILED_BEFORE = "its work is unchecked: the check fails, as it did before the task began"
_UNLESS_ASKED = "Unless the task asks for that, put them back as they were. If it does, say so."
_SHARED = " Others may work in this folder too, so put back only what you have changed yourself."


class _Found(NamedTuple):
    """`strays` are the changes outside its claims, and `needed` those without which its check fails."""

    made: Made | None = None
    strays: Sequence[Change] = ()
    touched: Touched = Touched()
    needed: Dependence | None = None


class Proof:
    """Its generators yield how many seconds may pass before they go on."""

    def __init__(
        self, jobs: Jobs, journal: Journal, settings: Settings, surroundings: Surroundings, handoff: Handoff
    ) -> None:
        self._jobs, self._journal, self._settings, self._surroundings = jobs, journal, settings, surroundings
        self._worktree, self._check = surroundings.worktree, settings.verification.check
        self.review = Review(jobs.loop, journal, jobs.activity, settings, handoff)
        self.folder = None if self._worktree else OwnFolder(journal, settings, surroundings.ours.env)
        self.waits_for_port = False

    def recover(self) -> None:
        """The last worker may have been killed in a review, or in a check of a copy."""
        end_review(self._journal)
        if self.folder:
            self.folder.drop_copy()

    def prove(self, reply: str, json: str | None) -> Generator[float, None, Passed | Refused]:
        with storing(answer := self._journal.run.answer):
            replace_file(answer, f"{json or reply}\n".encode(errors="replace"), durable=False)
        work = self._worktree.work() if self._worktree else None
        failure = (yield from self._attempt(None, ())) if self._check else None
        if failure and not (self._worktree and self._worktree.is_check_broken):
            return Refused(failure.words, f"Fix the cause, not the check. {_AGAIN}")
        found = yield from self._examine(work, has_passed=bool(self._check and not failure))
        if self._check:
            self._journal.append(ev.Warned(_FAILED_BEFORE) if failure else ev.CheckPassed(self._check))
        passed, rules = Passed(json, work and work.delta.tree), self._settings.verification
        if not rules.review:
            return self._dispute(found, passed) or self._doubt(found, passed) or passed
        # A review accepts changes to protected files, but none outside a claim. For those, the child comes first.
        dispute = self._dispute(found, passed) if found.strays else None
        if dispute and decisions.goes_back(self._journal.state, dispute, rules.max_fixes):
            return dispute
        refusal = yield from self._reviewed(reply, found, work)
        return refusal or dispute or passed._replace(accepted=found.touched.and_also(found.needed))

    def _examine(self, work: Work | None, *, has_passed: bool) -> Generator[float, None, _Found]:
        made = self._made_of(work) if work else self.folder and self.folder.made()
        if not made:
            return _Found()
        strays = self._strays(self._unaccepted(made))
        if not self._settings.verification.judges_work:
            return _Found(made, strays)
        start, left_behind = self._start_of(made)
        measure = self._unaccepted(made._replace(base=start))
        touched = originals.find_touched(measure, self._settings, self._check, self._settings.cwd)

        def attempt(undoing: Sequence[Change]) -> Generator[float, None, FailedCommand | None]:
            return self._attempt(made, [*left_behind, *undoing])

        needed = (yield from originals.dependence(touched, attempt)) if has_passed else None
        return _Found(made, strays, touched, needed)

    def _made_of(self, work: Work) -> Made:
        """An ignored file that the check obeys counts too. Its original is the user's, if it was copied."""
        assert self._worktree
        tree = self._worktree.tree
        obeyed = originals.obeyed(self._settings, tree.path, work.ignored)
        copied = read_supplies(tree.repository.support).copied.keys() & obeyed if obeyed else ()
        base = originals.with_files(tree.git, work.delta.base, tree.git.folder, copied)
        return Made(tree.git, tree.path, base, originals.with_files(tree.git, work.delta.tree, tree.path, obeyed))

    def _start_of(self, made: Made) -> tuple[str, list[Change]]:
        """The tree that has the original tests, and the changes that bring back what the child has moved away from."""
        if not self._worktree:
            return made.base, []
        git, start, base = made.git, self._worktree.tree.state().origin.start, self._worktree.work().delta.base
        if base == start or git.descends(base, start):
            return made.base, []
        both = _settled(git, joined(git, start, base), start)
        return both, changes(git, made.tree, _settled(git, merge(git, base, both, made.tree), made.tree))

    def _unaccepted(self, made: Made) -> Made:
        return made._replace(base=with_accepted(made.git, self._journal, made.base, made.tree))

    def _strays(self, made: Made) -> list[Change]:
        """The changes outside its claims."""
        claims = [Claim(*each) for each in self._settings.claims]
        found = changes(made.git, made.base, made.tree) if claims else []
        outside = [each for each in found if not all(claim.covers(f"{made.root}/{each.path}") for claim in claims)]
        return self.folder.childs(outside) if self.folder else outside

    def _dispute(self, found: _Found, passed: Passed) -> Refused | None:
        made, strays, _, needed = found
        if not (made and (needed or strays)):
            return None
        allowed = ", ".join(pattern for _, patterns in self._settings.claims for pattern in patterns)
        reasons = [f"it may write only {allowed}, but changed: {originals.paths_of(strays)}"] if strays else []
        if needed:
            reasons.append(needed.reason)
        disputed = list(dict.fromkeys([*strays, *(needed.changes if needed else ())]))
        with storing(path := self._journal.run.disputed_patch):
            replace_file(path, originals.patch_of(made.git, disputed))
        advice = f"{originals.PUT_BACK}{_SHARED if self.folder else ''} {_AGAIN}"
        return Refused("\n".join(reasons), advice, "protected", ev.Disputed(disputed, passed.tree, passed.json))

    def _doubt(self, found: _Found, passed: Passed) -> Refused | None:
        """No check objects to a test that was cut down. Before that lands by itself, the child is asked once."""
        if not (self._settings.order.from_branch and found.made and (cut := cut_down(found.made.git, found.touched))):
            return None
        reason = f"existing tests have lost lines or were turned off: {originals.paths_of(cut)}"
        doubt = Refused(reason, f"{_UNLESS_ASKED} {_AGAIN}", "protected", ev.Disputed(cut, passed.tree, passed.json))
        return doubt if decisions.goes_back(self._journal.state, doubt, self._settings.verification.max_fixes) else None

    def _reviewed(self, reply: str, found: _Found, work: Work | None) -> Generator[float, None, Refused | None]:
        made = found.made
        request = review.request(self._messages(), reply, made, found.touched, found.needed)
        changed = [each.path for each in changes(made.git, made.base, made.tree)] if made else []
        reviewed = yield from self.review.ask(
            request, made.tree if made else "", [*changed, *(work.ignored if work else ())]
        )
        if not reviewed:
            return Refused("it has reached a limit", None)  # The turn is ending already, with that as its cause.
        if reviewed.verdict == "pass":
            return None
        findings = "".join(f"\n- {each}" for each in reviewed.findings) or " it gave no reason"
        advice = f"Put right what the review has found. If a finding is wrong, say why. {_AGAIN}"
        return Refused(f"the review by the role {reviewed.role} failed:{findings}", advice, "review")

    def _messages(self) -> list[str]:
        """All that the child has been asked, as it got that."""
        events = [record.event for record in self._journal.records()]
        asked = {event.id for event in events if isinstance(event, ev.Accepted) and not event.is_retry}
        copied = next((event.line for event in reversed(events) if isinstance(event, ev.Forked | ev.Renewed)), 0)
        entries = (entry for _, entry in Transcript(self._journal.run.transcript).read(copied))
        texts = [
            each.text
            for each in entries
            if isinstance(each, Typed) or (isinstance(each, Delivered) and each.id in asked)
        ]
        goal = self._journal.state.goal
        return [*texts, *([f"Reach this goal: {goal.text}"] if goal else [])]

    def _attempt(self, made: Made | None, undoing: Sequence[Change]) -> Generator[float, None, FailedCommand | None]:
        """Run the check, on the child's files with these changes made. Returns its failure, if any."""
        swap = originals.swap_for(made.git, made.tree, undoing) if made else []
        once = partial(self._in_copy if swap and self.folder else self._in_place, swap)
        if self._settings.sandbox:  # It has a network of its own.
            return (yield from once())
        try:
            return (yield from ports.undisturbed(self._journal.run, once, self._has_our_code, self._wait_for_port))
        finally:
            self.waits_for_port = False

    def _in_place(self, swap: Sequence[Change]) -> Generator[float, None, FailedCommand | None]:
        assert self._check
        program = self._surroundings.check(self._check)
        if self._worktree:
            with self._worktree.checking(self._check, swap):
                return (yield from self._run(program, swap))
        assert self.folder
        self.folder.begin_command(is_check=True)
        try:
            return (yield from self._run(program, swap))
        finally:
            self.folder.end_command()

    def _in_copy(self, swap: Sequence[Change]) -> Generator[float, None, FailedCommand | None]:
        folder = self.folder
        assert self._check and folder
        try:
            yield from self._jobs.run("copying its folder", Program(folder.copying(), "/", {"LC_ALL": "C"}))
            folder.rewrite_copy(swap)
            check = self._check
            if shlex.quote(folder.copy) == folder.copy:
                check = check.replace(f"{folder.root}/", f"{folder.copy}/").replace(
                    f"cd {folder.root}", f"cd {folder.copy}"
                )
            program = self._surroundings.check(check, moved(self._settings.cwd, folder.root, folder.copy))
            return (yield from self._run(program, swap))
        finally:
            folder.drop_copy()

    def _run(self, program: Program, swap: Sequence[Change]) -> Generator[float, None, FailedCommand | None]:
        assert self._check
        self.waits_for_port = False
        activity = f"check{', with the original tests' if swap else ''}: {self._check}"
        ended = yield from self._jobs.run(one_line(activity), program)
        note = self._surroundings.explained(ended.output[-_OUTPUT_EXPLAINED:])
        self._surroundings.after_work()
        failure = ended.failure("check", self._check)
        return FailedCommand(failure + note, ended.output) if failure else None

    def _wait_for_port(self, activity: str) -> None:
        self.waits_for_port = True
        self._jobs.activity.note(activity)

    def _has_our_code(self, handle: str) -> bool:
        """Whether that run's servers are as good as this one's. A parent may be waiting for this run, too."""
        run = self._journal.run
        if handle in (run.handle, self._settings.family.parent):
            return True
        with suppress(SubagentError):
            return bool((other := run.session.home.find(handle)) and load_settings(other).root == self._settings.root)
        return False


def _settled(git: Git, merged: Merge, winner: str) -> str:
    return with_files_of(git, merged.tree, winner, merged.conflicts)
