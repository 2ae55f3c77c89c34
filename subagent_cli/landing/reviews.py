"""Runs that build on others only to review them, and so can hold those back."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from ..core.errors import SubagentError
from ..pi.tools import can_write, is_review
from ..worktrees.runs import WorktreeRun
from ..worktrees.trees import changes


class Reviews:
    def __init__(self, runs: Sequence[WorktreeRun]) -> None:
        self._above = defaultdict[str, list[WorktreeRun]](list)
        self.vetoes: dict[str, WorktreeRun] = {}
        """A review that has not passed holds back what it builds on, whichever other run would bring that in."""
        self._is_empty: dict[str, bool] = {}
        for own in runs:
            if own.settings and not own.settings.order.from_branch and (lineage := own.settings.order.lineage):
                is_veto = own.fell_short and self._is_review(own)
                for handle in lineage:
                    self._above[handle].append(own)
                    if is_veto:
                        self.vetoes[handle] = own

    def of(self, own: WorktreeRun) -> list[WorktreeRun]:
        """The runs that build on this one and have changed nothing, but for tasks that failed before they did."""
        idle = filter(self._has_no_changes, self._above[own.tree.handle])
        return [other for other in idle if not other.fell_short or self._is_review(other)]

    def stale(self, own: WorktreeRun, result: str) -> list[WorktreeRun]:
        """Those that saw other work than this, unless another in the same role has seen it."""
        git, given, by_role = own.tree.git, None, defaultdict[str | None, list[WorktreeRun]](list)
        current = set[str | None]()
        for review in self.of(own):
            given, role = given or own.tree.state().result, review.settings and review.settings.role
            seen = given and git("merge-base", given.commit, review.tree.state().origin.start, ok=(0, 1))
            if seen and not changes(git, seen, result) and not review.fell_short:
                current.add(role)
            else:
                by_role[role].append(review)
        return [review for role, reviews in by_role.items() if role not in current for review in reviews]

    def _is_review(self, own: WorktreeRun) -> bool:
        """It cannot write, or it has changed nothing, and its answer is judged or its verdict is no."""
        if not (own.settings and (state := own.state())) or not can_write(own.settings.access.tools):
            return True
        return (is_review(own.settings) or state.last.outcome == "check_failed") and self._has_no_changes(own)

    def _has_no_changes(self, own: WorktreeRun) -> bool:
        if (handle := own.tree.handle) not in self._is_empty:
            self._is_empty[handle] = False
            with suppress(SubagentError):  # Its worktree is gone.
                self._is_empty[handle] = not (own.tree.read() and changes(own.tree.git, *own.tree.work().delta))
        return self._is_empty[handle]
