"""What comes before the model: making a worktree, and setting it up. An item's is packed once it has completed."""

import os
from contextlib import suppress

from ...core import events as ev
from ...core.calls import one_line
from ...core.errors import RunError, SubagentError
from ...core.settings import Settings
from ...store.files import storing
from ...worktrees import packing, runs
from ...worktrees.opening import exclusive
from ...worktrees.removal import user_of
from ...worktrees.state import Packed
from .job import Job, Jobs
from .own_worktree import OwnWorktree
from .surroundings import Surroundings


class Preparation:
    """Only its end is journalled, so after a crash or a failure it is simply done again."""

    def __init__(self, jobs: Jobs, settings: Settings, surroundings: Surroundings, own: OwnWorktree) -> None:
        self._jobs, self._loop, self._journal = jobs, jobs.loop, jobs.journal
        self._settings, self._surroundings = settings, surroundings
        self._own, self._setup = own, settings.in_worktree.setup
        self._job: Job | None = None
        self._unpacked: Packed | None = None
        self._tried_at: int | None = None
        self._was_packed: bool | None = None

    @property
    def is_done(self) -> bool:
        is_needed = self._setup or self._settings.is_made_late
        return not self._is_packed and (self._journal.state.prepared or not is_needed)

    def advance(self) -> None:
        """Go as far as can be done without waiting. A `RunError` fails the run."""
        settings = self._settings
        if not self._job:
            self._begin()
        if (job := self._job) and self._setup:
            is_late = settings.limits.max_time and self._loop.passed(job.started_at + settings.limits.max_time)
            if not ((ended := job.exit()) or is_late):
                return
            self.cancel()
            if not ended:
                self._fail(f"the set-up `{self._setup}` took longer than --max-time")
            elif failure := ended.failure("set-up", self._setup):
                self._jobs.note_cut(one_line(f"set-up: {self._setup}"), ended)
                self._fail(failure + self._surroundings.explained(job.output))
        if settings.item is not None:
            with storing((tree := self._own.tree).path):
                packing.mark_ready(tree)
        if self._is_packed and not self._take_up():
            self.advance()
        else:
            self._journal.append(ev.Prepared())

    def pack(self) -> None:
        """So that disk grows with the slots, and not with the items. A worktree that cannot be packed simply stays."""
        run, state = self._journal.run, self._journal.state
        if self._settings.item is None or not state.has_completed or self._tried_at == self._journal.offset:
            return
        self._tried_at, self._was_packed = self._journal.offset, None
        with suppress(SubagentError, OSError), exclusive(run.session.home, (tree := self._own.tree).git):
            if tree.exists and not user_of(run.session.home, tree.path, run.handle) and packing.pack(tree):
                self._surroundings.shed()

    def cancel(self) -> None:
        if job := self._job:
            self._job = None
            job.end()
            with storing((tree := self._own.tree).path):
                tree.end_command()

    def _fail(self, cause: str) -> None:
        """A set-up that fails in a rebuilt worktree only warns: the child's own work may be the cause."""
        if not self._is_packed:
            raise RunError(cause)
        self._surroundings.rebuild_warnings.append(cause)

    def _begin(self) -> None:
        tree, settings, run = self._own.tree, self._own.settings, self._journal.run
        if self._is_packed:
            self._journal.append(ev.Active("making its worktree again", 0.0))
            with exclusive(home := run.session.home, tree.git), storing(tree.path):
                self._surroundings.shed()
                if branch := packing.rescue(tree, self._unpacked):
                    found = f"changes were found in the old folder, and they are now only on the branch {branch}"
                    self._surroundings.rebuild_warnings.append(found)
                self._unpacked = packing.unpack(tree, runs.to_copy(home, tree, settings))
                os.makedirs(settings.cwd, exist_ok=True)
        elif not tree.read():
            self._journal.append(ev.Active("making its worktree", 0.0))
            runs.create(self._own.caller, run, settings)
        if self._setup:
            self._journal.append(ev.Active(one_line(f"set-up: {self._setup}"), 0.0))
            with storing(tree.path):
                tree.begin_command("set-up", self._setup, settings.cwd)
            try:
                self._job = Job(self._loop, run, self._surroundings.setup(self._setup), max_quiet=settings.max_quiet)
            except OSError as error:
                raise RunError(f"cannot run the set-up in {settings.cwd}: {error.strerror}") from error

    @property
    def _is_packed(self) -> bool:
        if self._was_packed is None:
            may_be = self._settings.item is not None and self._journal.state.prepared
            self._was_packed = may_be and bool(self._own.tree.state().packed)
        return self._was_packed

    def _take_up(self) -> bool:
        with exclusive(self._journal.run.session.home, (tree := self._own.tree).git), storing(tree.path):
            self._was_packed = not (self._unpacked and packing.take_up(tree, self._unpacked))
        return not self._was_packed
