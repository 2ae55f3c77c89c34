"""What is known of a worktree, and each way in which that changes. There is no I/O here.

A worktree is made, may be packed and unpacked any number of times, and is removed. Its state outlasts it for as long
as another run builds on it. Every id is that of a git object.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from ..core.changes import Change
from .trees import ABSENT

Command = Literal["set-up", "check"]
Signature = Sequence[int]
"""A file's size and the time at which it was written."""


class Origin(NamedTuple):
    """What a worktree is made from."""

    commit: str
    """The user's commit."""
    snapshot: str
    """That commit with the user's uncommitted work."""
    start: str
    """That snapshot with the work of the runs that it builds on."""
    is_private: bool = False
    """The history of `start` holds uncommitted work, and so must never be pushed."""


class Delta(NamedTuple):
    """The changes that lead from `base` to `tree`."""

    base: str
    tree: str


class Landed(NamedTuple):
    """The work that a branch holds as of `commit`. `head` was then the child's last commit, after these `turns`."""

    commit: str
    work: Delta
    head: str | None
    turns: int = 0


class Contested(NamedTuple):
    """The changes to these `paths` in another run's work, `tree`, conflicted with those of a third."""

    tree: str
    paths: Sequence[str]


class SharedWork(NamedTuple):
    """The work as other runs build on it. A later `commit` descends from an earlier one, for the sake of merges."""

    commit: str
    work: Delta
    is_complete: bool = True


class Packed(NamedTuple):
    """All that is left of a packed worktree. While this is there, no file on disk is the child's work."""

    work: Delta
    head: str
    files_changed: int


class Running(NamedTuple):
    """A set-up or a check that has begun, with the files as they were before. `outputs` are those that it writes."""

    kind: Command
    tree: str
    outputs: Sequence[str] = ()
    swapped: Sequence[Change] = ()
    """What we change in the files for as long as it runs."""


class ByProduct(NamedTuple):
    """What a set-up or a check did to a file. `was_work` if the child had changed that file too."""

    change: Change
    kind: Command
    was_work: bool = False

    @property
    def is_output(self) -> bool:
        """A check writes the whole file."""
        return self.kind == "check" and self.change.old_mode == ABSENT


class Replacing(NamedTuple):
    """`land --onto` has sent the work back, and it is to take the place of these commits of the old branch."""

    branch: str
    onto: str
    commits: Sequence[str]


class Unmoved(NamedTuple):
    """The work as it was after so many turns, before it was sent back for a conflict."""

    work: Delta
    turns: int


class Move(NamedTuple):
    """`land --fix` is putting the work `onto` a commit, which descends from the user's `commit`.

    The files go from `before` to `after`, and then the child is told `words`, in a message with this `id`.
    """

    id: str
    commit: str
    onto: str
    before: str
    after: str
    words: str
    replacing: Replacing | None = None


class WorktreeState(NamedTuple):
    origin: Origin
    checkouts: Sequence[str]
    """The user's working tree: each place that it has had, the present one last."""
    is_sandboxed: bool = False
    is_removed: bool = False
    borrowed: Sequence[str] = ()
    """The user's commits that it stands on, beside that of its origin."""
    base: str | None = None
    """What its files stood on at the end of the last turn."""
    own_commits: Sequence[str] = ()
    former_heads: Sequence[str] = ()
    """The child's last commit before each move. The work of those has been carried over."""
    branch_tips: Sequence[str] = ()
    """Where we have put its branch in the user's repository. A branch that is anywhere else is the user's."""
    running: Running | None = None
    by_products: Sequence[ByProduct] = ()
    applied: Delta | None = None
    applying: Delta | None = None
    """From the user's files to what an unfinished `apply` is making of them."""
    fetched: Mapping[str, Signature] = {}
    """The ignored files that `apply` has copied."""
    landings: Mapping[str, Landed] = {}
    """By each name of a commit that `land` made."""
    landed: Landed | None = None
    result: SharedWork | None = None
    packed: Packed | None = None
    move: Move | None = None
    message: str | None = None
    """The commit message of work that has been sent back."""
    needs_message: bool = False
    """A hook has refused that message, so the child's next commits give another."""
    first_message: str | None = None
    """The message with which it first landed."""
    resolves: Mapping[str, Contested] = {}
    """By each run that it builds on, what its start lacks. Its files were given that, with conflict markers."""
    replacing: Replacing | None = None
    unmoved: Unmoved | None = None
    first_commit: str | None = None
    """The user's commit that it was made from, if it has been moved since."""
    former_origins: Sequence[Origin] = ()
    """The origins from before each move. The child may still have branches that stand on them."""
    sent_back: str | None = None
    """The work as the last move left it, until that has landed."""

    @property
    def users_commits(self) -> set[str]:
        return {self.origin.commit, *self.borrowed}

    @property
    def objects(self) -> set[str]:
        """All that must outlast any `git gc`."""
        landed = [*self.landings.values(), *filter(None, [self.landed])]
        holders = [*landed, *filter(None, [self.result, self.packed])]
        deltas = [
            *(each.work for each in holders),
            *filter(None, [self.applied, self.applying, self.unmoved and self.unmoved.work]),
        ]
        ids = [self.origin.start, self.origin.snapshot, self.base, self.first_commit, self.sent_back]
        ids += [id for origin in self.former_origins for id in (origin.snapshot, origin.start)]
        ids += [id for delta in deltas for id in delta]
        ids += [each.change.old_id for each in self.by_products if each.change.old_mode != ABSENT]
        ids += [self.result and self.result.commit, self.packed and self.packed.head]
        ids.append(self.running and self.running.tree)
        if self.running:
            ids += [each.old_id for each in self.running.swapped if each.old_mode != ABSENT]
        if self.move:
            ids += [self.move.onto, self.move.before, self.move.after]
        return set(filter(None, ids))

    # Within a turn

    def begin_command(self, running: Running) -> "WorktreeState":
        return self._replace(running=running)

    def swap_back(self) -> "WorktreeState":
        return self._replace(running=self.running and self.running._replace(swapped=()))

    def end_command(self, made: Iterable[ByProduct]) -> "WorktreeState":
        """A file that is still as the last command left it goes back to what it was before that one.

        So does a file that a check has made and now makes again: the child will have run the check in between.
        """
        known = {each.change.path: each for each in self.by_products}
        for new in made:
            path, old = new.change.path, known.get(new.change.path)
            is_remade = old and old.is_output and new.kind == "check"
            if old and (is_remade or old.change.new_id == new.change.old_id):
                change = new.change._replace(old_mode=old.change.old_mode, old_id=old.change.old_id)
                was_work = old.was_work or (bool(is_remade) and old.change.new_id != new.change.old_id)
                known[path] = ByProduct(change, old.kind, was_work)
            else:
                known[path] = new
        return self._replace(running=None, by_products=list(known.values()))

    def end_turn(self, base: str, own_commits: Iterable[str], borrowed: Iterable[str]) -> "WorktreeState":
        own_commits, borrowed = sorted({*self.own_commits, *own_commits}), sorted({*self.borrowed, *borrowed})
        return self._replace(base=base, own_commits=own_commits, borrowed=borrowed)

    def move_branch(self, old: str | None, new: str) -> "WorktreeState":
        """Both count as ours, since a kill may come before the branch has moved."""
        return self._replace(branch_tips=list(filter(None, [old, new])))

    # Taking the work

    def keep_result(self, result: SharedWork) -> "WorktreeState":
        return self._replace(result=result)

    def begin_apply(self, applying: Delta | None) -> "WorktreeState":
        return self._replace(applying=applying)

    def end_apply(self, work: Delta) -> "WorktreeState":
        return self._replace(applied=work, applying=None)

    def fetch(self, files: Mapping[str, Signature]) -> "WorktreeState":
        return self._replace(fetched={**self.fetched, **files})

    def begin_landing(self, landed: Landed, lasting_name: str) -> "WorktreeState":
        return self._replace(landings={lasting_name: landed, **self.landings, landed.commit: landed})

    def end_landing(self, landed: Landed, message: str) -> "WorktreeState":
        first_message = self.first_message or message or None
        return self._replace(landed=landed, message=None, first_message=first_message, sent_back=None, replacing=None)

    def send_back(self, move: Move, message: str, needs_message: bool, unmoved: Unmoved | None) -> "WorktreeState":
        return self._replace(
            move=move, message=message, needs_message=needs_message, unmoved=unmoved, replacing=move.replacing
        )

    def arrive(self, work: Delta, files_changed: int, former_head: str | None, sent_back: str) -> "WorktreeState":
        """The files have been moved. What was applied or landed before is part of the new start."""
        assert self.move
        commit, onto = self.move.commit, self.move.onto
        return self._replace(
            origin=Origin(commit, commit, onto, self.origin.is_private),
            first_commit=self.first_commit or self.origin.commit,
            former_origins=[*self.former_origins, self.origin],
            sent_back=sent_back,
            by_products=[each for each in self.by_products if not each.was_work or each.is_output],
            borrowed=sorted(self.users_commits),
            base=None,
            former_heads=[*self.former_heads, *filter(None, [former_head])],
            packed=self.packed and Packed(work, onto, files_changed),
            applied=None,
            applying=None,
            landings={},
            landed=None,
            result=None,
        )

    def end_move(self, move: Move) -> "WorktreeState":
        """The child has been told of this move. `land` and the worker both call this, so a newer move must stay."""
        return self._replace(move=None) if self.move and self.move.id == move.id else self

    # The folder

    def pack(self, packed: Packed) -> "WorktreeState":
        return self._replace(packed=packed)

    def begin_unpacking(self) -> "WorktreeState":
        return self._replace(running=None, by_products=())

    def end_unpacking(self) -> "WorktreeState":
        return self._replace(packed=None)

    def relocate(self, checkout: str) -> "WorktreeState":
        return self._replace(checkouts=[*(each for each in self.checkouts if each != checkout), checkout])

    def remove(self) -> "WorktreeState":
        return self._replace(is_removed=True)
