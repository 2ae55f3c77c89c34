"""A merge queue: each run's own changes become a commit, and the branch moves only to a result that has passed."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..core.calls import listed
from ..core.errors import InputError, RunError, SubagentError
from ..core.events import Accepted, Taken
from ..core.state import phase
from ..request.message import Content
from ..store import locks
from ..store.journal import Journal
from ..store.paths import Home, RunFolder
from ..store.settings import load_settings
from ..supervision.results import Landing
from ..supervision.trials import Trials
from ..supervision.worktrees import Part, digest_of, exclusive, parts_of
from ..system.caller import Caller
from ..workspace.landing import Branch
from ..workspace.merging import Merge, merge
from ..workspace.snapshot import changed_paths, changes, commit, patched
from ..workspace.worktree import Origin
from .resume import resume
from .send import accept
from .wait import Wait, until_answered

_FIXES = 2
_BROUGHT_UP = (
    "Your work could not land on the branch {branch}. Your worktree now holds that branch, with your changes on top, "
    "uncommitted.\n\n{cause}\n\n{advice} Then give your final answer again."
)
_RESOLVE = "Resolve each conflict so that both changes are kept, and leave no conflict marker."
_REPAIR = "Fix the cause, not the check, and keep what the branch already had."


class _Step(NamedTuple):
    """A part that is merged. `held` is a commit of as much of its result as the branch then holds."""

    part: Part
    landing: Landing
    held: str


class _Setback(Exception):
    """A part cannot land. With `retry`, its child may mend that: on top of `onto`, from the files of `tree`."""

    def __init__(self, part: Part, cause: str, retry: tuple[str, str, str] | None = None) -> None:
        self.part, self.cause, self.retry = part, cause, retry


def leaves(runs: Sequence[RunFolder]) -> list[RunFolder]:
    """The worktree runs that nothing builds on. One that is damaged raises, since it might hold back another."""
    settings = {run: load_settings(run) for run in runs}
    built_on = {handle for each in settings.values() for handle in each.lineage}
    return [run for run in runs if settings[run].worktree and run.handle not in built_on]


def land(
    caller: Caller, runs: Sequence[RunFolder], name: str, check: str | None, *, fix: bool, say: Callable[[str], None]
) -> list[Landing]:
    if not (chains := [parts_of(caller, run, load_settings(run)) for run in runs]):
        raise InputError("there is no worktree run to land")
    checkouts = {chain[-1].tree.repository.folder: chain[-1].tree.repository for chain in chains}
    if len(repositories := {git.common_folder() for git in checkouts.values()}) > 1:
        raise InputError(f"these runs are of different repositories, {listed(sorted(checkouts))}; land each's own")
    branch, home = Branch(chains[0][-1].tree.repository, name), runs[0].session.home
    trials = Trials(caller, home, f"land-{digest_of(f'{min(repositories)}:{name}')}")
    with locks.exclusive(trials.lock):
        trials.clear()
        try:
            return _Queue(caller, home, branch, trials, chains, check, fix, say).run()
        finally:
            trials.clear()


class _Queue(NamedTuple):
    caller: Caller
    home: Home
    branch: Branch
    trials: Trials
    chains: Sequence[Sequence[Part]]
    check: str | None
    fix: bool
    say: Callable[[str], None]

    def run(self) -> list[Landing]:
        done: dict[str, Landing] = {}
        setbacks: dict[str, _Setback] = {}
        first = self.branch.tip() or self._first_commit()
        for chain in self.chains:
            due = [part for part in chain if part.tree.handle not in done or not done[part.tree.handle].ok]
            try:
                for earlier in filter(None, (setbacks.get(part.tree.handle) for part in due)):
                    raise earlier
                done |= {each.handle: each for each in self._land_chain(due, first)}
            except _Setback as setback:
                setbacks[setback.part.tree.handle] = setback
                for part in due:
                    own = setbacks.get(part.tree.handle)
                    error = own.cause if own else f"it lands only together with {setback.part.label}"
                    done[part.tree.handle] = self._landing(part, "left out", error=error)
        if first and not self.branch.tip() and not setbacks:
            self.branch.move(None, first)
        return list(done.values())

    def _first_commit(self) -> str | None:
        """The newest of those that the runs started from."""
        heads = {refs["head"] for chain in self.chains for part in chain if "head" in (refs := part.tree.refs())}
        newest = self.branch.git("merge-base", "--independent", *heads).split() if heads else [None]
        if len(newest) > 1:
            raise InputError(
                f"these runs started from commits that have diverged, {listed([str(each)[:10] for each in newest])}; "
                f"first run `git branch {self.branch.name} COMMIT` with the one to start from"
            )
        return newest[0]

    def _land_chain(self, chain: Sequence[Part], first: str | None) -> list[Landing]:
        """All of it or none. Every commit is checked, and then the branch moves once."""
        fixes = dict.fromkeys((part.tree.handle for part in chain), _FIXES if self.fix else 0)
        passed: set[str] = set()
        while True:
            for part in chain:
                self._await(part)
            old = self.branch.tip()
            head = tip = old or first or ""
            steps: list[_Step] = []
            try:
                for part in chain:
                    steps.append(step := self._merge(part, tip, passed))
                    tip = step.landing.commit or tip
                break
            except _Setback as setback:
                if not (setback.retry and setback.part.run and fixes[setback.part.tree.handle]):
                    raise
                fixes[setback.part.tree.handle] -= 1
                self._send_back(setback, head)
        for part, landing, held in steps:
            part.tree.set_refs({f"landing/{landing.commit}": held} if landing.commit else {})
        if tip != head:
            self.branch.move(old, tip)
        for part, _, held in steps:
            part.tree.set_refs({"landed": held, "message": None})
        return [step.landing for step in steps]

    def _await(self, part: Part) -> None:
        """See a fix to its end, be it this command's or a killed one's. Then the run must have completed."""
        if not (run := part.run):
            return
        try:
            if "moving" in part.tree.refs():
                self._deliver_fix(part)
            if "message" in part.tree.refs() and Journal(run).refresh().is_active:
                self.say(f"{part.label}: waiting for its fix")
                until_answered(Wait(Journal(run), self.caller), None, None)
        except SubagentError as error:
            raise _Setback(part, str(error)) from None
        state, has_worker = Journal(run).snapshot()
        if not state.has_completed:
            causes = "; ".join(each.cause for each in state.setbacks)
            now = f"it is {phase(state, has_worker=has_worker)}" if state.unfinished else causes
            raise _Setback(part, f"it has not completed: {now}")

    def _merge(self, part: Part, tip: str, passed: set[str]) -> _Step:
        git, tree = self.branch.git, part.tree
        try:
            with exclusive(self.home, tree.repository):
                state, result = part.state(), tree.result()
                own_head = tree.git.commit_of("HEAD") if tree.exists else None
        except SubagentError as error:
            raise _Setback(part, str(error)) from None
        if state and (not state.has_completed or (now := part.state()) is None or now.work_mark != state.work_mark):
            raise _Setback(part, "it was given more work meanwhile")
        base = (earlier := self.branch.landed(tree, tip)) or tree.origin().start
        if objection := part.objection(result, made := changes(git, base, result)):
            raise _Setback(part, objection)
        merged = merge(git, base, tip, result)
        if merged.conflicts:
            raise self._conflict(part, base, tip, result, merged)
        if marked := tree.unresolved(result):
            raise _Setback(part, f"it has left conflict markers in: {listed(marked)}", (tip, merged.tree, _RESOLVE))
        held = patched(git, result, (each.undone for each in made if each.path in merged.dropped))
        held = commit(git, held, *dict.fromkeys(filter(None, [base, own_head])))
        warnings = [f"a merge driver dropped its changes to {listed(merged.dropped)}"] * bool(merged.dropped)
        if not changes(git, tip, merged.tree):
            return _Step(
                part, self._landing(part, "already landed" if earlier else "no changes", warnings=warnings), held
            )
        new = self.branch.commit(merged.tree, tip, self._message(part, base), tree.handle)
        if self.check and merged.tree not in passed:
            runs = [each.settings for chain in self.chains for each in chain if each.settings]
            say = lambda text: self.say(f"{part.label}: {text}")  # noqa: E731
            if failure := self.trials.try_out(tree.repository, new, self.check, runs, say):
                raise _Setback(part, failure, (tip, merged.tree, _REPAIR))
            passed.add(merged.tree)
        return _Step(part, self._landing(part, "landed", new, warnings=warnings), held)

    def _conflict(self, part: Part, base: str, tip: str, result: str, merged: Merge) -> _Setback:
        git, (head, foot, _) = self.branch.git, part.tree.origin()
        if head != foot:
            without = merge(git, foot, base, head)  # What it was given, less the user's uncommitted work.
            needed = {*without.conflicts, *merge(git, base, without.tree, result).conflicts} & {*merged.conflicts}
            if needed:
                cause = f"its changes conflict, since they need your uncommitted work in: {listed(sorted(needed))}"
                return _Setback(
                    part, f"{cause}\nCommit that on the branch, or use `subagent apply {part.tree.handle}`."
                )
        # Where git can write no markers, as in a binary file, the child keeps its own version.
        unmarked = {*merged.conflicts} - changed_paths(git, tip, merged.tree)
        tree = patched(git, merged.tree, (each for each in changes(git, merged.tree, result) if each.path in unmarked))
        return _Setback(part, f"its changes conflict in: {listed(merged.conflicts)}", (tip, tree, _RESOLVE))

    def _message(self, part: Part, base: str) -> str:
        """After a fix it is still the one for the work itself."""
        if kept := part.tree.refs().get("message"):
            return self.branch.git("log", "-1", "--no-show-signature", "--format=%B", kept)
        form = ("log", "--reverse", "--no-merges", "--first-parent", "--no-show-signature", "--format=%B")
        return (part.tree.git(*form, "HEAD", f"^{base}").strip() if part.tree.exists else "") or part.description()

    def _send_back(self, setback: _Setback, head: str) -> None:
        assert setback.retry
        (onto, files, advice), part, git = setback.retry, setback.part, self.branch.git
        self.say(f"{part.label}: sent back, since {setback.cause.partition(chr(10))[0].rstrip(':')}")
        base = self.branch.landed(part.tree, onto) or part.tree.origin().start
        part.tree.set_refs({"message": commit(git, files, message=self._message(part, base))})
        words = _BROUGHT_UP.format(branch=self.branch.name, cause=f"The reason: {setback.cause}", advice=advice)
        part.tree.begin_move(Origin(head, head, onto), files, words)

    def _deliver_fix(self, part: Part) -> None:
        """Each step may be repeated, and the message has the id of the move, so that it is sent once."""
        assert part.run and part.settings
        tree, journal = part.tree, Journal(part.run)
        id = (moving := tree.refs()["moving"])[:16]
        if not any(isinstance(event, Accepted | Taken) and event.id == id for event, *_ in journal.records()):
            if journal.refresh().may_write:
                raise RunError("it was given more work meanwhile")
            with exclusive(self.home, tree.repository):
                tree.move()
            if phase(journal.state, has_worker=True) in ("stopped", "failed"):
                resume(self.caller, part.run, {})
            words = tree.git("log", "-1", "--no-show-signature", "--format=%B", moving).strip()
            accept(self.caller, journal, part.settings, Content(words), follow_up=True, id=id)
        tree.set_refs({"moving": None})

    def _landing(
        self, part: Part, result: str, commit: str | None = None, error: str | None = None, warnings: Sequence[str] = ()
    ) -> Landing:
        name = (state := part.state()) and state.name
        return Landing(part.tree.handle, name, result, self.branch.name, commit, error, list(warnings))
