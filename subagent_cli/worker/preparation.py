"""What comes once, before the model: making a worktree from the work that it builds on, and setting it up."""

from ..core import events as ev
from ..core.calls import failure_of, one_line
from ..core.errors import RunError
from ..store.journal import Journal
from ..store.settings import Settings
from ..supervision import worktrees
from ..system.loop import Loop
from ..workspace.worktree import Worktree
from .job import Job
from .surroundings import Surroundings


class Preparation:
    """Only its end is journalled, so after a crash or a failure it is simply done again."""

    def __init__(self, loop: Loop, journal: Journal, settings: Settings, surroundings: Surroundings) -> None:
        self._loop, self._journal, self._settings, self._surroundings = loop, journal, settings, surroundings
        self._job: Job | None = None

    @property
    def is_done(self) -> bool:
        return self._journal.state.prepared or not (self._settings.setup or self._settings.build_on)

    def advance(self) -> None:
        """Go as far as can be done without waiting. A `RunError` fails the run."""
        settings = self._settings
        if not self._job:
            self._begin()
        if (job := self._job) and settings.setup:
            is_late = settings.max_time and self._loop.passed(job.started_at + settings.max_time)
            if (status := job.status()) is None and not is_late:
                return
            self.cancel()
            if status is None:
                raise RunError(f"the set-up `{settings.setup}` took longer than --max-time")
            if failure := failure_of("set-up", settings.setup, status, job.output):
                raise RunError(failure + self._surroundings.explained(job.output))
        self._journal.append(ev.Prepared())

    def pack(self) -> None: ...

    def cancel(self) -> None:
        if job := self._job:
            self._job = None
            job.end()
            self._tree().end_setup()

    def _begin(self) -> None:
        settings, run, tree = self._settings, self._journal.run, self._tree()
        if "start" not in tree.refs():
            self._journal.append(ev.Active("making its worktree", 0.0))
            worktrees.create(self._surroundings.ours, run, settings)
        if settings.setup:
            self._journal.append(ev.Active(one_line(f"set-up: {settings.setup}"), 0.0))
            tree.begin_setup()
            try:
                self._job = Job(self._loop, run, self._surroundings.setup(settings.setup))
            except OSError as error:
                raise RunError(f"cannot run the set-up in {settings.cwd}: {error.strerror}") from error

    def _tree(self) -> Worktree:
        return worktrees.worktree_of(self._surroundings.ours, self._journal.run, self._settings)
