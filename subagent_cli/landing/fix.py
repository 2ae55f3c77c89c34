"""Sending work that cannot land back to its child."""

import os
from typing import NamedTuple, Protocol

from ..core.errors import RunError
from ..core.limits import reached
from ..pi.handshake import SENT_BACK_REF
from ..session.spending import Purse
from ..store.journal import Journal
from ..store.paths import RunFolder
from ..worktrees.moving import move
from ..worktrees.opening import exclusive
from ..worktrees.runs import WorktreeRun
from ..worktrees.state import Move, Replacing, Unmoved, WorktreeState

RESOLVE = "Resolve each conflict so that both changes are kept, and leave no conflict marker."
REPAIR = "Fix the cause, not the check, and keep what the branch already had."
REWORD = "Commit your work, with a message that the hook accepts."
_BROUGHT_UP = (
    "Your work could not land on the branch {branch}. Your worktree now holds that branch, with your changes on top, "
    f"uncommitted. If you lose them, `git checkout {SENT_BACK_REF} -- .` brings them back."
    "\n\nThe reason: {cause}\n\n{advice} Then give your final answer again."
)


class Children(Protocol):
    """What the queue needs of the verbs."""

    @property
    def is_unattended(self) -> bool: ...

    def tell(self, run: RunFolder, words: str, id: str) -> None: ...

    def await_answer(self, run: RunFolder) -> None: ...


class Retry(NamedTuple):
    """The child is to go on from the files of `tree`, which is its `result` merged `onto` a commit."""

    onto: str
    result: str
    tree: str
    advice: str
    needs_message: bool = False


def hindrance(children: Children, own: WorktreeRun) -> str | None:
    """Why its child could not mend anything."""
    if not (own.run and own.settings and (state := own.state())):
        return "it was removed"
    if state.must_leave and children.is_unattended:
        return "it was stopped"
    cause = reached(own.settings.limits, state.usage) or Purse(own.run).refusal()
    return cause and cause.message


def send_back(
    own: WorktreeRun,
    retry: Retry,
    cause: str,
    branch: str,
    tip: str,
    message: str,
    replacing: Replacing | None,
    unmoved: Unmoved | None,
) -> None:
    """This only records it, for `deliver`. `message` is kept for the commit."""
    words = _BROUGHT_UP.format(branch=branch, cause=cause, advice=retry.advice)
    due = Move(os.urandom(8).hex(), tip, retry.onto, retry.result, retry.tree, words, replacing)
    own.tree.storage.change(own.tree.handle, WorktreeState.send_back, due, message, retry.needs_message, unmoved)


def deliver(children: Children, own: WorktreeRun, due: Move) -> None:
    """Each step may be repeated, and the message has the id of the move, so that it is sent once."""
    assert own.run
    tree, journal = own.tree, Journal(own.run)
    if not journal.has_message(due.id):
        if journal.refresh().may_write:
            raise RunError("it was given more work while `land` was running")
        with exclusive(own.run.session.home, tree.git):
            move(tree, due)
        children.tell(own.run, due.words, due.id)
    tree.storage.change(tree.handle, WorktreeState.end_move, due)
