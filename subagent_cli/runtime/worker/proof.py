"""Examining a child's work: the check, the check again with the original tests, its claims, and then the review."""

import shlex
from collections.abc import Generator, Sequence
from contextlib import suppress
from functools import partial

from ...checks import originals, ports, review
from ...checks.originals import Dependence, Made, Touched
from ...checks.own_folder import OwnFolder
from ...core import decisions
from ...core import events as ev
from ...core.calls import one_line
from ...core.changes import Change
from ...core.decisions import Passed, Refused
from ...core.errors import SubagentError
from ...core.paths import moved
from ...core.settings import Settings
from ...store.files import replace_file, storing
from ...store.journal import Journal
from ...store.settings import load_settings
from ...system.claims import Claim
from ...system.programs import Program
from ...worktrees.accepted import with_accepted
from ...worktrees.trees import changes
from ..control import end_review
from ..handoff import Handoff
from .job import Jobs
from .review import Review
from .surroundings import Surroundings

_AGAIN = "Then give your final answer again, in full."
_PUT_BACK = (
    "Put those files back as they were, and do the task without changing them. If the task cannot be done so, keep "
    f"them, and begin your answer with the reason: a person will then decide. {_AGAIN}"
)
_SHARED = " Others may work in this folder too, so put back only what you have changed yourself."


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
        made, tree = self._made() if self._worktree else (None, None)
        with storing(answer := self._journal.run.answer):
            replace_file(answer, f"{json or reply}\n".encode(errors="replace"), durable=False)
        if self._check and (failure := (yield from self._attempt(None, ()))):
            return Refused(failure, f"Fix the cause, not the check. {_AGAIN}")
        if self.folder:  # The check may have changed the tests too.
            made = self.folder.made()
        touched, needed, strays = Touched(), None, list[Change]()
        if made:
            rest = made._replace(base=with_accepted(made.git, self._journal, made.base, made.tree))
            strays = self._strays(rest)
            if self._settings.verification.judges_work:
                touched = originals.find_touched(rest, self._settings, self._check, self._settings.cwd)
            if self._check:
                needed = yield from originals.dependence(touched, partial(self._attempt, made))
        if self._check:
            self._journal.append(ev.CheckPassed(self._check))
        if not self._settings.verification.review:
            return self._dispute(made, needed, strays, tree, json) or Passed(json, tree)
        dispute = self._dispute(made, needed if strays else None, strays, tree, json)
        if dispute and decisions.goes_back(self._journal.state, dispute, self._settings.verification.max_fixes):
            return dispute
        if refusal := (yield from self._reviewed(reply, made, touched, needed)):
            return refusal
        return dispute or Passed(
            json, tree, list(dict.fromkeys([*touched.changed, *(needed.changes if needed else ())]))
        )

    def _made(self) -> tuple[Made | None, str | None]:
        """What the child has made in its worktree, and the tree of its work."""
        assert self._worktree
        work, tree = self._worktree.work(), self._worktree.tree
        with_settings = originals.with_ignored(tree.git, tree.path, work.delta.tree, work.ignored)
        return Made(tree.git, tree.path, work.delta.base, with_settings), work.delta.tree

    def _strays(self, made: Made) -> list[Change]:
        """The changes outside its claims."""
        claims = [Claim(*each) for each in self._settings.claims]
        found = changes(made.git, made.base, made.tree) if claims else []
        outside = [each for each in found if not all(claim.covers(f"{made.root}/{each.path}") for claim in claims)]
        return self.folder.childs(outside) if self.folder else outside

    def _dispute(
        self, made: Made | None, needed: Dependence | None, strays: Sequence[Change], tree: str | None, json: str | None
    ) -> Refused | None:
        if not (made and (needed or strays)):
            return None
        allowed = ", ".join(pattern for _, patterns in self._settings.claims for pattern in patterns)
        reasons = [f"it may write only {allowed}, but changed: {originals.paths_of(strays)}"] if strays else []
        reasons += [needed.reason] if needed else []
        disputed = list(dict.fromkeys([*strays, *(needed.changes if needed else ())]))
        with storing(path := self._journal.run.disputed_patch):
            replace_file(path, originals.patch_of(made.git, disputed))
        advice = _PUT_BACK + (_SHARED if self.folder else "")
        return Refused("\n".join(reasons), advice, "protected", ev.Disputed(disputed, tree, json))

    def _reviewed(
        self, reply: str, made: Made | None, touched: Touched, needed: Dependence | None
    ) -> Generator[float, None, Refused | None]:
        sent = (event for event, *_ in self._journal.records() if isinstance(event, ev.Accepted))
        request = review.request([each.text for each in sent if not each.is_retry], reply, made, touched, needed)
        changed = [each.path for each in changes(made.git, made.base, made.tree)] if made else []
        ignored = self._worktree.work().ignored if self._worktree else ()
        reviewed = yield from self.review.ask(request, [*changed, *ignored])
        if not reviewed:
            return Refused("it has reached a limit", None)  # The turn is ending, so nobody is told this.
        if reviewed.verdict == "pass":
            return None
        findings = "".join(f"\n- {each}" for each in reviewed.findings) or " it gave no reason"
        advice = f"Put right what the review has found. If a finding is wrong, say why. {_AGAIN}"
        return Refused(f"the review by the role {reviewed.role} failed:{findings}", advice, "review")

    def _attempt(self, made: Made | None, undoing: Sequence[Change]) -> Generator[float, None, str | None]:
        """Run the check, on the child's files with these changes made. Returns its failure, if any."""
        swap = originals.swap_for(made.git, made.tree, undoing) if made else []
        once = partial(self._in_copy if swap and self.folder else self._in_place, swap)
        if self._settings.sandbox:  # It has a network of its own.
            return (yield from once())
        try:
            return (yield from ports.undisturbed(self._journal.run, once, self._has_our_code, self._wait_for_port))
        finally:
            self.waits_for_port = False

    def _in_place(self, swap: Sequence[Change]) -> Generator[float, None, str | None]:
        assert self._check
        program = self._surroundings.check(self._check)
        if not self._worktree:
            return (yield from self._run(program, swap))
        with self._worktree.checking(self._check, swap):
            return (yield from self._run(program, swap))

    def _in_copy(self, swap: Sequence[Change]) -> Generator[float, None, str | None]:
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

    def _run(self, program: Program, swap: Sequence[Change]) -> Generator[float, None, str | None]:
        assert self._check
        self.waits_for_port = False
        activity = f"check{', with the original tests' if swap else ''}: {self._check}"
        ended = yield from self._jobs.run(one_line(activity), program)
        note = self._surroundings.explained(ended.output)
        self._surroundings.after_work()
        failure = ended.failure("check", self._check)
        return failure and failure + note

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
