"""Sending work that cannot land back to its child."""

from typing import NamedTuple

from ..core.errors import RunError
from ..core.events import Accepted, Taken
from ..core.limits import reached
from ..core.state import phase
from ..request.message import Content
from ..store.journal import Journal
from ..supervision.spending import Purse
from ..supervision.worktrees import Part, exclusive
from ..system.caller import Caller
from ..workspace.moving import begin_move, move
from ..workspace.snapshot import commit
from ..workspace.worktree import Origin
from .resume import resume
from .send import accept

RESOLVE = "Resolve each conflict so that both changes are kept, and leave no conflict marker."
UNMARKED = " git could not mark the conflict in {paths}: you have your own version, and HEAD has the branch's."
REPAIR = "Fix the cause, not the check, and keep what the branch already had."
_BROUGHT_UP = (
    "Your work could not land on the branch {branch}. Your worktree now holds that branch, with your changes on top, "
    "uncommitted.\n\nThe reason: {cause}\n\n{advice} Then give your final answer again."
)


class Retry(NamedTuple):
    """The child is to go on from the files of `tree`, which is its `result` merged `onto` a commit."""

    onto: str
    result: str
    tree: str
    advice: str
    warning: str | None = None


def hindrance(part: Part) -> str | None:
    """Why its child could not mend anything."""
    if not (part.run and part.settings and (state := part.state())):
        return "it was removed"
    return reached(part.settings.limits, state.usage) or Purse(part.run).refusal()


def send_back(part: Part, retry: Retry, cause: str, branch: str, head: str, message: str) -> None:
    """This only records it, for `deliver`. `message` is kept for the commit."""
    part.tree.set_refs({"message": commit(part.tree.repository, retry.tree, message=message)})
    words = _BROUGHT_UP.format(branch=branch, cause=cause, advice=retry.advice)
    begin_move(part.tree, Origin(head, head, retry.onto), retry.result, retry.tree, words)


def deliver(caller: Caller, part: Part) -> None:
    """Each step may be repeated, and the message has the id of the move, so that it is sent once."""
    assert part.run and part.settings
    tree, journal = part.tree, Journal(part.run)
    id = (moving := tree.refs()["moving"])[:16]
    if not any(isinstance(event, Accepted | Taken) and event.id == id for event, *_ in journal.records()):
        if journal.refresh().may_write:
            raise RunError("it was given more work while `land` was running")
        with exclusive(part.run.session.home, tree.repository):
            move(tree)
        if phase(journal.state, has_worker=True) in ("stopped", "failed"):
            resume(caller, part.run, {})
        words = tree.repository("log", "-1", "--no-show-signature", "--format=%B", moving).strip()
        accept(caller, journal, part.settings, Content(words), follow_up=True, id=id)
    tree.set_refs({"moving": None})
