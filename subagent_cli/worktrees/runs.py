"""A run's worktree: giving it one, and finding the work that it builds on."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from ..core.calls import labelled, listed, ways_to_accept
from ..core.changes import Change
from ..core.errors import RunError, UnknownRunError
from ..core.events import Inherited
from ..core.history import this_attempt
from ..core.paths import moved
from ..core.settings import Settings, Snapshot
from ..core.state import State
from ..pi.handshake import SENT_BACK_REF
from ..pi.tools import WRITING_TOOLS, can_write
from ..store.files import storing
from ..store.journal import Journal
from ..store.paths import Home, RunFolder
from ..store.settings import load_settings
from ..system.caller import Caller
from ..system.claims import Claim
from ..system.git import SUBMODULE, Git
from . import branch, copies, ignored_files, turns
from .accepted import with_accepted
from .messages import message_of
from .mirror import Mirror
from .opening import exclusive, located, without_run, worktree_of
from .origins import Start, built_on, users_origin
from .state import Contested, Origin, SharedWork, WorktreeState
from .trees import changed_paths, changes, commit, with_files_of
from .worktree import Work, Worktree, branch_for, has_lost_its_work, support_of


class WorktreeRun(NamedTuple):
    """A worktree with its run. A run that was removed leaves its result for those that build on it."""

    tree: Worktree
    run: RunFolder | None = None
    settings: Settings | None = None

    def state(self) -> State | None:
        return self.run and Journal(self.run).refresh()

    @property
    def name(self) -> str | None:
        with suppress(UnknownRunError):
            return (state := self.state()) and state.name
        return None

    @property
    def label(self) -> str:
        return labelled(self.tree.handle, self.name)

    def way_out(self, state: State) -> str:
        """What a person can do, if only its changes to protected files are in the way."""
        return ways_to_accept(self.tree.handle) if state.has_dispute else ""

    def unaccepted(self, work: Work) -> list[Change]:
        """Its changes, less those to protected files that have been accepted."""
        return changes(self.tree.git, self.accepted_base(work), work.delta.tree)

    def accepted_base(self, work: Work) -> str:
        """The base of its work, with those of its changes to protected files that have been accepted."""
        return with_accepted(self.tree.git, Journal(self.run), *work.delta) if self.run else work.delta.base

    def is_verified(self, work: Work) -> bool:
        """Whether this is the very work that passed its check or its review."""
        return bool((state := self.state()) and state.proof.tree == work.delta.tree)

    def unreviewed(self, work: Work) -> str | None:
        if not (self.settings and self.settings.verification.review) or self.is_verified(work):
            return None
        again = f'`subagent send {self.tree.handle} "Check your work"`'
        return f"its work has changed since its review; to have it reviewed again, run {again}"

    @property
    def fell_short(self) -> bool:
        if state := self.state():
            return not state.has_completed
        return not ((stored := self.tree.read()) and stored.result and stored.result.is_complete)

    def keep_result(self) -> SharedWork:
        """Its work as a commit that outlasts the worktree."""
        tree, whole = self.tree, self.tree.work()
        last, work = tree.state().result, whole.delta
        if last and last.work.tree == work.tree and not changes(tree.git, last.work.base, work.base):
            result = last
        elif not (last or changes(tree.git, *work)):
            result = SharedWork(work.base, work)
        else:
            parents = dict.fromkeys([*([last.commit] if last else []), work.base])
            message = str(message_of(tree, self.run, whole))
            result = SharedWork(commit(tree.git, work.tree, *parents, message=message), work)
        result = result._replace(is_complete=not self.fell_short)
        tree.storage.change(tree.handle, WorktreeState.keep_result, result)
        return result

    def warnings(self, work: Work) -> list[str]:
        """Warnings about what the child has made that `apply` and `land` do not take."""
        found = list(turns.left_behind(work))
        if paths := ignored_files.unfetched(self.tree, self.tree.state(), work):
            found.append(
                f"it has made files that git ignores: {listed(ignored_files.named(paths))}. "
                f"To get them, run `subagent apply --ignored {self.tree.handle}`."
            )
        return found

    def objection(self, work: Work, made: Sequence[Change]) -> str | None:
        """Why these of its changes cannot be applied or landed."""
        tree = self.tree
        if work.half_done:
            advice = f'Have it finish, as with `subagent send {tree.handle} "Finish that"`.'
            return f"the worktree of {tree.handle} has {work.half_done}\n{advice}"
        claims = self.settings.claims if self.settings else []
        for claim in (Claim(*each) for each in claims):
            outside = [change.path for change in made if not claim.covers(f"{tree.path}/{change.path}")]
            if outside and (outside := sorted({each.path for each in self.unaccepted(work)}.intersection(outside))):
                return f"{tree.handle} may write only {', '.join(claim.patterns)}, but changed: {listed(outside)}"
        moved_on = {each.path for each in made if SUBMODULE in (each.old_mode, each.new_mode)}
        if inner := [*moved_on, *work.out_of_reach]:
            return turns.out_of_reach(inner)
        if has_lost_its_work(tree, work):
            return f"nothing is left of the work that was sent back to it; that is in {SENT_BACK_REF} of its worktree"
        if unclear := [each.path for each in made if each.path in work.unclear]:
            return (
                f"{tree.handle} moved in history, so its changes cannot be told from yours in: {listed(unclear)}\n"
                f"Read `subagent diff {tree.handle}`, and take what you want of it with `git apply`."
            )
        return None


def open_run(caller: Caller, run: RunFolder) -> WorktreeRun:
    settings = located(caller, run, load_settings(run))
    return WorktreeRun(worktree_of(caller, run, settings), run, settings)


def chain_of(caller: Caller, own: WorktreeRun) -> list[WorktreeRun]:
    """All that it builds on, each after what that builds on, and then itself."""
    assert own.run and own.settings
    caller, chain = caller._replace(given_cwd=own.tree.git.folder), []
    for handle in own.settings.order.lineage:
        if other := own.run.session.home.find(handle):
            chain.append(open_run(caller, other))
        else:
            path = f"{os.path.dirname(own.tree.path)}/{handle}"
            chain.append(WorktreeRun(without_run(caller, own.tree.storage, path)))
    chain.append(own)
    return _less_failed(chain) if any(each.settings and each.settings.order.allow_failed for each in chain) else chain


def _less_failed(chain: Sequence[WorktreeRun]) -> list[WorktreeRun]:
    """Without the runs that had failed when a later one started all the same, and so are not in its files."""
    needed = {chain[-1].tree.handle}
    for place, own in reversed(list(enumerate(chain))):
        if own.tree.handle in needed and own.run and own.settings:
            events = this_attempt(record.event for record in Journal(own.run).records())
            needed.update(
                {*own.settings.order.build_on}
                - {each.handle for each in events if isinstance(each, Inherited) and each.failure}
            )
        elif own.tree.handle in needed:  # What a removed run has built on is not known.
            needed.update(each.tree.handle for each in chain[:place] if not each.fell_short)
    return [own for own in chain if own.tree.handle in needed]


def less_resolved(chain: Sequence[WorktreeRun], own: WorktreeRun, base: str, work: Work) -> str:
    """The tree of this work, less the changes that conflicted, and that a later run of the chain has taken over."""
    git, tree = own.tree.git, work.delta.tree
    for later in (each for each in chain if each.settings and own.tree.handle in each.settings.order.lineage):
        contested = state.resolves.get(own.tree.handle) if (state := later.tree.read()) else None
        if contested and contested.tree == work.delta.tree:
            resolved = changed_paths(git, *later.tree.work().delta).intersection(contested.paths)
            tree = with_files_of(git, tree, base, resolved)
    return tree


def mirror_of(settings: Settings) -> Mirror:
    return Mirror(settings.in_worktree.repository, settings.root, settings.cwd, support_of(settings.root))


def moved_into_worktree(run: RunFolder, settings: Settings) -> Settings:
    """The settings with the run in the matching folder of a worktree, which is still to be made."""
    root, path = settings.in_worktree.repository, os.path.realpath(run.worktree)
    claims = [(moved(folder, root, path), patterns) for folder, patterns in settings.family.parent_claims]
    return settings._replace(
        worktree=settings.in_worktree._replace(path=path, repository_branch=settings.branch),
        cwd=moved(settings.cwd, root, path),
        trusted_as=settings.trusted_as or settings.cwd,
        branch=branch_for(run.handle),
        family=settings.family._replace(parent_claims=claims),
    )


def create(caller: Caller, run: RunFolder, settings: Settings, base: str | None = None) -> None:
    """Make a run's worktree from the user's files or `base`, from what its plan says, or from the work it builds on."""
    tree, home = worktree_of(caller, run, settings), run.session.home
    merges = settings.order.merges
    earlier = chain_of(caller, WorktreeRun(tree, run, settings))[:-1] if merges else []
    with exclusive(home, tree.git), storing(tree.path):
        tree.storage.reserve(tree.handle)
        start = _merged(tree.git, settings, earlier) if earlier else Start(_origin(tree.git, settings, base))
        origin = start.origin
        state = WorktreeState(origin, [tree.git.folder], bool(settings.sandbox), branch_tips=[origin.commit])
        state = state._replace(resolves=_contested(tree.git, start, earlier))
        head = origin.commit if shows_uncommitted(settings) else origin.start
        tree.make(state, head, start.marked or origin.start, to_copy(home, tree, settings))
        os.makedirs(settings.cwd, exist_ok=True)  # git keeps no empty or ignored folder.
        branch.begin(tree, origin.commit)
        tree.storage.write(tree.handle, state)


def _origin(git: Git, settings: Settings, base: str | None) -> Origin:
    if name := settings.order.from_branch:
        if not (tip := git.commit_of(f"refs/heads/{name}")):
            raise RunError(f"the branch {name} of its plan is gone; run `subagent batch` again to make it anew")
        return Origin(tip, tip, tip)
    if settings.in_worktree.snapshot:
        _, users, snapshot = settings.in_worktree.snapshot
        return Origin(users, snapshot, snapshot, is_private=users != snapshot)
    return users_origin(git, base)


def shows_uncommitted(settings: Settings) -> bool:
    """Whether the user's uncommitted work stays so in the worktree. A child that edits might commit or undo it."""
    edits = settings.access.tools is None or not set(settings.access.tools).isdisjoint(WRITING_TOOLS)
    return not ((edits and not set(settings.access.exclude_tools).issuperset(WRITING_TOOLS)) or settings.order.build_on)


def to_copy(home: Home, tree: Worktree, settings: Settings) -> Sequence[str]:
    patterns = settings.in_worktree.copy
    return copies.wanted(tree.git, patterns, os.path.realpath(home.path), included=not settings.sandbox)


def snapshot_name(first: RunFolder) -> str:
    return f"snapshot-{first.handle}"


def take_snapshot(caller: Caller, first: RunFolder, settings: Settings, base: str | None) -> Snapshot:
    """It is kept until no run of the plan is left."""
    storage, name = worktree_of(caller, first, settings).storage, snapshot_name(first)
    with exclusive(first.session.home, storage.git):
        storage.reserve(name)
        storage.write(name, WorktreeState(origin := users_origin(storage.git, base), [storage.git.folder]))
    return Snapshot(name, origin.commit, origin.snapshot)


def _merged(git: Git, settings: Settings, lineage: Sequence[WorktreeRun]) -> Start:
    direct = [each for each in lineage if each.tree.handle in settings.order.build_on]
    for each in direct:
        if each.fell_short:
            raise RunError(f"it builds on {each.label}, which was given more work and has not completed that work")
    newest_first = sorted(direct, key=lambda each: each.settings.created_at if each.settings else 0, reverse=True)
    start = built_on(git, {each.label: (each.tree.state().origin, each.keep_result()) for each in newest_first})
    claims = [Claim(*each) for each in settings.claims]
    may_write = all(claim.covers(f"{settings.root}/{path}") for claim in claims for path in start.conflicts)
    if start.conflicts and not (may_write and can_write(settings.access.tools)):
        raise RunError(
            f"it builds on {' and '.join(each.label for each in direct)}, whose changes conflict in files that it may "
            f"not write: {listed(start.conflicts)}\nHave it build on a run that builds on those, and resolves that."
        )
    return start


def _contested(git: Git, start: Start, lineage: Sequence[WorktreeRun]) -> dict[str, Contested]:
    """The start lacks a run's changes to a file if they came in with a merge that kept that file as it was."""
    found = {}
    for each in lineage if start.conflicts else ():
        result = each.tree.state().result
        merge = result and next((one for one in start.merges if git.descends(one.commit, result.commit)), None)
        if result and merge and merge.kept:
            found[each.tree.handle] = Contested(result.work.tree, merge.kept)
    return found
