"""A merge queue: each run's own changes become a commit, and the branch moves only to a result that has passed."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ..core.calls import listed
from ..core.errors import InputError, SubagentError
from ..core.state import phase
from ..pi.tools import can_write
from ..request.config import load_config
from ..request.sandbox_options import with_allowances
from ..store import locks
from ..store.journal import Journal
from ..store.paths import Home, RunFolder
from ..store.settings import Settings, load_settings, readable
from ..supervision.results import Landing
from ..supervision.steps import blocking, only
from ..supervision.trials import Trials
from ..supervision.worktrees import Part, digest_of, exclusive, parts_of
from ..system.caller import Caller
from ..workspace.fate import landed_in, note_landed, note_landing
from ..workspace.landing import Branch
from ..workspace.merging import Merge, marked, merge
from ..workspace.snapshot import changes, commit, patched
from ..workspace.worktree import Worktree
from . import land_fix
from .land_fix import Retry
from .wait import Wait, until_answered

_FIXES = 2


class _Step(NamedTuple):
    """A part that is merged. `held` is a commit of as much of its result as the branch then holds."""

    part: Part
    landing: Landing
    held: str


class _Setback(Exception):
    """A part cannot land. With `retry`, its child may mend that."""

    def __init__(self, part: Part, cause: str, retry: Retry | None = None) -> None:
        self.part, self.cause, self.retry = part, cause, retry


def leaves(runs: Sequence[RunFolder]) -> list[RunFolder]:
    """The worktree runs that nothing builds on. One that is damaged raises, since it might hold back another."""
    settings = {run: load_settings(run) for run in runs}
    built_on = {handle for each in settings.values() for handle in each.lineage}
    return [run for run in runs if settings[run].worktree and run.handle not in built_on]


def _is_review(part: Part) -> bool:
    """It cannot write, or has changed nothing and its verdict is no."""
    if not (part.settings and (state := part.state())) or not can_write(part.settings.tools):
        return True
    with suppress(SubagentError):
        tree = part.tree
        return state.outcome == "check_failed" and not changes(tree.repository, tree.origin().start, tree.result())
    return False


def land(
    caller: Caller, runs: Sequence[RunFolder], name: str, check: str | None, *, fix: bool, say: Callable[[str], None]
) -> list[Landing]:
    if not (chains := [parts_of(caller, run, load_settings(run)) for run in runs]):
        raise InputError("there is nothing to land: no run with a worktree was given")
    checkouts = {chain[-1].tree.repository.folder: chain[-1].tree.repository for chain in chains}
    if len(repositories := {git.common_folder() for git in checkouts.values()}) > 1:
        raise InputError(
            f"these runs are in different repositories, {listed(sorted(checkouts))}; land one repository at a time"
        )
    branch, home = Branch(chains[0][-1].tree.repository, name), runs[0].session.home
    sandbox = _sandbox(caller, home, branch, [part for chain in chains for part in chain]) if check else None
    trials = Trials(caller, home, f"land-{digest_of(f'{min(repositories)}:{name}')}", sandbox)
    with locks.exclusive(trials.lock):
        trials.clear()
        try:
            return _Queue(caller, home, branch, trials, chains, check, fix, say).run()
        finally:
            trials.clear()


def _sandbox(caller: Caller, home: Home, branch: Branch, parts: Sequence[Part]) -> Settings | None:
    """Where the check would run a sandboxed child's code, landed already or not: all that those runs were allowed."""
    confined = [part.settings for part in parts if part.settings and part.settings.sandbox]
    for run, settings in readable(home.runs()) if (tip := branch.tip()) else ():
        if tip and settings.sandbox and settings.worktree:
            confined += [settings] * bool(landed_in(Worktree(run.handle, branch.git, settings.worktree), tip))
    config, last = load_config(caller), parts[-1].settings
    if not (last and (confined or config.always or any(part.tree.is_sandboxed for part in parts))):
        return None
    lists = ("allow_read", "allow_write", "allow_host", "copy")
    united: dict[str, Any] = {name: [each for run in confined for each in getattr(run, name)] for name in lists}
    return with_allowances(caller, config, last._replace(**united))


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
        vetoes = self._vetoes()
        for chain in self.chains:
            due = [part for part in chain if part.tree.handle not in done or not done[part.tree.handle].ok]
            try:
                for earlier in filter(None, (setbacks.get(part.tree.handle) for part in due)):
                    raise earlier
                for part in (each for each in due if vetoes.get(each.tree.handle) not in (None, *chain)):
                    raise _Setback(part, f"it lands only together with {vetoes[part.tree.handle].label}")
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

    def _vetoes(self) -> dict[str, Part]:
        """A review that has not passed holds back what it builds on, whichever other run would bring that in."""
        parts = {part.tree.handle: part for chain in self.chains for part in chain}.values()
        reviews = (part for part in parts if part.settings and part.fell_short and _is_review(part))
        return {handle: part for part in reviews if part.settings for handle in part.settings.lineage}

    def _first_commit(self) -> str | None:
        """The newest of those that the runs started from, or have rebased on."""
        trees = {part.tree.handle: part.tree for chain in self.chains for part in chain}.values()
        heads = {refs["head"] for tree in trees if "head" in (refs := tree.refs())}
        for tree in (each for each in trees if each.exists):
            if users := tree.repository.commit_of("HEAD"):
                heads.update(tree.git("merge-base", "HEAD", users, ok=(0, 1, 128)).split())
        newest = self.branch.git("merge-base", "--independent", *heads).split() if heads else [None]
        if len(newest) > 1:
            raise InputError(
                f"these runs started from commits that have diverged, {listed([str(each)[:10] for each in newest])}; "
                f"first run `git branch {self.branch.name} COMMIT` with the commit to start from"
            )
        return newest[0]

    def _land_chain(self, chain: Sequence[Part], first: str | None) -> list[Landing]:
        """All of it or none. Every commit is checked, and then the branch moves once."""
        fixes = dict.fromkeys((part.tree.handle for part in chain), _FIXES if self.fix else 0)
        passed: set[str] = set()
        warnings = {part.tree.handle: list[str]() for part in chain}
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
                if not (setback.retry and fixes[handle := setback.part.tree.handle]):
                    raise
                fixes[handle] -= 1
                self._send_back(setback.part, setback.cause, setback.retry, head)
                warnings[handle] += filter(None, [setback.retry.warning])
        for part, landing, held in steps:
            if landing.commit:
                note_landing(part.tree, landing.commit, held)
                landing.warnings += warnings[part.tree.handle] + self._changed_since(part, held)
            landing.warnings += part.warnings(self.caller) if landing.result != "already landed" else []
        if tip != head:
            self.branch.move(old, tip)
        for part, _, held in steps:
            note_landed(part.tree, tip, held)
        return [step.landing for step in steps]

    def _changed_since(self, part: Part, result: str) -> list[str]:
        """A warning, if a review saw other work than this."""
        git, stale = self.branch.git, dict[str, None]()
        for other in (each for chain in self.chains for each in chain):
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
                raise _Setback(part, "it had not completed when it was removed")
            return
        try:
            if "moving" in part.tree.refs():
                land_fix.deliver(self.caller, part)
            if "message" in part.tree.refs() and Journal(run).refresh().is_active:
                self.say(f"{part.label}: waiting for its fix")
                only(blocking(until_answered(Wait(Journal(run), self.caller), None, None)))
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
            raise _Setback(part, "it was given more work while `land` was running")
        base = (earlier := landed_in(tree, tip)) or tree.origin().start
        if objection := part.objection(result, made := changes(git, base, result), tip):
            raise _Setback(part, objection)
        merged = merge(git, base, tip, result)
        if merged.conflicts:
            raise self._conflict(part, base, tip, result, merged)
        if paths := tree.unresolved(result):
            retry = Retry(tip, result, merged.tree, land_fix.RESOLVE)
            raise _Setback(part, f"it has left conflict markers in: {listed(paths)}", retry)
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
            if failure := self.trials.try_out(tree.repository, new, self.check, runs, part.settings, say):
                raise _Setback(part, failure, Retry(tip, result, merged.tree, land_fix.REPAIR))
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
                    part,
                    f"{cause}\nCommit that work on {self.branch.name}, or use `subagent apply {part.tree.handle}`.",
                )
        # Where git can write no markers, as in a binary file, the child keeps its own version.
        unmarked = sorted({*merged.conflicts} - {*marked(git, merged.tree)})
        tree = patched(git, merged.tree, (each for each in changes(git, merged.tree, result) if each.path in unmarked))
        advice = land_fix.RESOLVE + land_fix.UNMARKED.format(paths=listed(unmarked)) * bool(unmarked)
        warning = f"git could not merge {listed(unmarked)}, so the child chose a version" if unmarked else None
        retry = Retry(tip, result, tree, advice, warning)
        return _Setback(part, f"its changes conflict in: {listed(merged.conflicts)}", retry)

    def _message(self, part: Part, base: str) -> str:
        """After a fix it is still the one for the work itself."""
        if kept := part.tree.refs().get("message"):
            return self.branch.git("log", "-1", "--no-show-signature", "--format=%B", kept)
        form = ("log", "--reverse", "--no-merges", "--first-parent", "--no-show-signature", "--format=%B")
        others = (f"^{each}" for each in (base, part.tree.repository.commit_of("HEAD")) if each)
        return (part.tree.git(*form, "HEAD", *others, "--").strip() if part.tree.exists else "") or part.description()

    def _send_back(self, part: Part, cause: str, retry: Retry, head: str) -> None:
        if why := land_fix.hindrance(part):
            raise _Setback(part, f"{cause}\nIt was not sent back to be fixed, since {why}.")
        self.say(f"{part.label}: sent back to be fixed, since {cause.partition(chr(10))[0].rstrip(':')}")
        message = self._message(part, landed_in(part.tree, retry.onto) or part.tree.origin().start)
        land_fix.send_back(part, retry, cause, self.branch.name, head, message)

    def _landing(
        self, part: Part, result: str, commit: str | None = None, error: str | None = None, warnings: Sequence[str] = ()
    ) -> Landing:
        name = (state := part.state()) and state.name
        return Landing(part.tree.handle, name, result, self.branch.name, commit, error, list(warnings))
