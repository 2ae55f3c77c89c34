"""A worker's care of its run's worktree, around each command and at the end of each turn."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from ...checks.originals import Made
from ...checks.ports import Lease
from ...checks.protected import is_test_or_setting
from ...checks.weakening import weakened
from ...core import events as ev
from ...core.calls import listed
from ...core.changes import Change
from ...core.decisions import Refused
from ...core.errors import RunError, SubagentError
from ...core.settings import Settings
from ...pi.environment import unattended
from ...pi.handshake import Briefing
from ...session.after import LONGEST_DIFFS
from ...store.files import replace_file, storing
from ...store.journal import Journal
from ...store.plans import Verdicts
from ...store.settings import load_settings
from ...system.caller import Caller
from ...system.processes import MARK
from ...worktrees import turns
from ...worktrees.messages import recent_subjects
from ...worktrees.opening import MissingRepositoryError, located, note_ignored, worktree_of
from ...worktrees.runs import mirror_of, shows_uncommitted
from ...worktrees.state import WorktreeState
from ...worktrees.trees import changes, shortened_patch, tree_of
from ...worktrees.worktree import Work, Worktree

_FINISH = "Finish that with git, or abort it, and leave no conflict marker. Then give your final answer again."
_RESOLVE_FIRST = (
    "The changes that you build on conflict in: {paths}\n"
    "Before your task, resolve each conflict so that all those changes are kept, and leave no conflict marker."
)
_FILES_NOTED = 20


class OwnWorktree:
    def __init__(self, journal: Journal, settings: Settings, environment: Mapping[str, str]) -> None:
        self.mirror = mirror_of(settings)
        self._journal, self._settings = journal, settings
        anchors = {name: value for name, value in self.mirror.anchored(environment).items() if value}
        self.caller = Caller(settings.cwd, {**unattended(environment), **anchors, MARK: journal.run.handle})
        self._tree: Worktree | None = None
        self._work: Work | None = None
        self._lease: Lease | None = None
        self._stock_taken_at = journal.state.turns

    @property
    def tree(self) -> Worktree:
        """A command may tell the run's settings at any time that the repository has moved."""
        run = self._journal.run
        if not (self._tree and self._tree.storage.has(run.handle)):
            try:
                self._settings = located(self.caller, run, load_settings(run), by_its_worker=True)
            except MissingRepositoryError:
                raise RunError(
                    f"its repository is no longer in {self._settings.repository}; "
                    f"if it has moved, run `subagent resume {run.handle}` from its new place"
                ) from None
            self._tree = worktree_of(self.caller, run, self._settings)
        return self._tree

    @property
    def settings(self) -> Settings:
        """The run's settings, as `tree` last found them."""
        return self._settings

    @property
    def briefing(self) -> Briefing:
        origin = self.tree.state().origin
        has_snapshot = origin.commit != origin.snapshot and not shows_uncommitted(self._settings)
        return Briefing(has_snapshot, recent_subjects(self.tree), self.is_check_broken)

    @property
    def is_check_broken(self) -> bool:
        """Whether its plan's check is known to fail on the commit that the child starts from."""
        rules = self._settings.verification
        if not (rules.check and rules.is_plans_check):
            return False
        start = tree_of(self.tree.git, self.tree.state().origin.commit)
        return bool(Verdicts(self._journal.run.session, rules.check).failure(start))

    @property
    def conflict_note(self) -> str | None:
        paths = sorted({path for each in self.tree.state().resolves.values() for path in each.paths})
        return _RESOLVE_FIRST.format(paths=listed(paths)) if paths else None

    @property
    def port(self) -> str:
        """The first of its own ports."""
        with storing((run := self._journal.run).path):
            self._lease = self._lease or Lease(run.session.home, run.handle)
        return str(self._lease.port)

    def recover(self) -> None:
        """Call this once the last worker's processes are gone. It may have been killed in a set-up or a check."""
        try:
            if (state := self.tree.read()) and not state.packed and self.tree.exists:
                self._end_command(was_killed=True)
        except RunError:
            if self._journal.state.unfinished:
                raise

    def before_command(self) -> None:
        """The child, a check or a set-up is about to run a command."""
        self._work = None
        turns.before_command(self.tree)
        if self.mirror.environments():
            turns.note_checkout(self.tree)
        if warning := self.mirror.make_python(self.caller.env):
            self._journal.append(ev.Warned(warning))

    @contextmanager
    def checking(self, command: str, swap: Sequence[Change] = ()) -> Iterator[None]:
        """For the block, the files have the changes of the `swap`."""
        try:
            with storing(self.tree.path):
                self.tree.begin_command("check", command, self._settings.cwd, swap)
            yield
        finally:
            self._work = None
            self._end_command()

    def unfinished(self) -> Refused | None:
        """Why the child's answer cannot be its last, as its repository now is."""
        self._work = None
        half_done = self.work().half_done
        return Refused(f"the worktree has {half_done}", _FINISH) if half_done else None

    def work(self) -> Work:
        """The child must not be working. Its files are looked at once, until a command is run."""
        with storing(self.tree.path):
            self._work = self._work or self._read_work()
        return self._work

    def before_judging(self) -> None:
        """Note the work before the turn can end, so that whoever waits for the turn finds it noted."""
        work, self._work = self._work, None
        self._take_stock(work)
        self._stock_taken_at = self._journal.state.turns + 1

    def after_turn(self) -> None:
        """Note the work of a turn that ended with no verdict, such as one that was aborted."""
        state = self._journal.state
        if state.turn:
            self._stock_taken_at = min(self._stock_taken_at, state.turns)
        elif self._stock_taken_at < state.turns:
            self._stock_taken_at = state.turns
            with suppress(SubagentError):
                self._take_stock(None)

    def _read_work(self) -> Work:
        """`land` may have been killed between sending the work back and noting that it had."""
        if (move := (tree := self.tree).state().move) and self._journal.has_message(move.id):
            tree.storage.change(tree.handle, WorktreeState.end_move, move)
        return tree.work()

    def _take_stock(self, work: Work | None) -> None:
        with storing((tree := self.tree).path):
            work = work or self._read_work()
            turns.end_turn(tree, work, shows_commits=self._settings.item is None and not work.half_done)
            patch = shortened_patch(tree.git, *work.delta, LONGEST_DIFFS)
            replace_file(self._journal.run.patch, patch.encode(), durable=False)
        note_ignored(self._journal, tree, work)
        files = [each.path for each in changes(tree.git, *work.delta)]
        protected = weakened(Made(tree.git, tree.path, *work.delta), self._settings) if files else []
        more, is_applied = len(files[_FILES_NOTED:]), work.delta == tree.state().applied
        changed = ev.Changed(files[:_FILES_NOTED], protected[:_FILES_NOTED], more, is_applied)
        if changed != self._journal.state.changed:
            self._journal.append(changed)
        if self._journal.state.turn and not work.half_done:
            self._journal.append(*map(ev.Warned, turns.left_behind(work)))

    def _end_command(self, *, was_killed: bool = False) -> None:
        with storing((tree := self.tree).path):
            changed = tree.end_command(was_killed=was_killed, guards=is_test_or_setting)
        if changed and self._journal.state.turn:
            self._journal.append(ev.Warned(f"the check's own changes will not land: {listed(changed)}"))
