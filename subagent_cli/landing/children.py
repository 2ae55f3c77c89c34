"""The queue's dealings with children: waiting for one, and sending its work back."""

from collections.abc import Callable

from ..core.errors import SubagentError
from ..core.state import phase
from ..store.journal import Journal
from ..worktrees.messages import message_of
from ..worktrees.runs import WorktreeRun
from ..worktrees.state import Replacing, Unmoved
from ..worktrees.taken import landed_in
from . import fix
from .fix import Children, Retry
from .merge import Obstacle


def await_completion(children: Children, own: WorktreeRun, say: Callable[[str], None]) -> int:
    """See a fix to its end, be it this command's or a killed one's. Returns how many turns the run has completed."""
    if not (run := own.run):
        if own.fell_short:
            raise Obstacle(own, "it had not completed when it was removed")
        return 0
    try:
        if (stored := own.tree.read()) and stored.move:
            fix.deliver(children, own, stored.move)
        if stored and stored.message and Journal(run).refresh().is_active:
            say(f"{own.label}: waiting for its fix")
            children.await_answer(run)
        state, has_worker = Journal(run).snapshot()
    except SubagentError as error:
        raise Obstacle(own, str(error)) from None
    if not state.has_completed:
        causes = "; ".join(each.text for each in state.setbacks)
        now = f"it is {phase(state, has_worker=has_worker)}" if state.unfinished else causes
        raise Obstacle(own, f"it has not completed: {now}", way_out=own.way_out(state))
    return state.turns


def send_back(
    children: Children,
    obstacle: Obstacle,
    retry: Retry,
    reviews: str,
    branch: str,
    tip: str,
    replacing: Replacing | None = None,
) -> None:
    """Raise if its child cannot be asked. `reviews` names the runs that have reviewed the work."""
    own, cause = obstacle.own, obstacle.cause
    if why := fix.hindrance(children, own) or (reviews and f"{reviews} would not have seen the fix"):
        raise Obstacle(own, f"{cause}\nIt was not sent back to be fixed, since {why}.", way_out=obstacle.way_out)
    earlier = landed_in(own.tree.git, own.tree.handle, own.tree.state(), retry.onto)
    work, state = own.tree.work(), own.state()
    is_first_conflict = retry.advice == fix.RESOLVE and not (earlier or own.tree.state().first_commit)
    unmoved = Unmoved(work.delta, state.turns) if state and is_first_conflict else None
    fix.send_back(own, retry, cause, branch, tip, str(message_of(own.tree, own.run, work, earlier)), replacing, unmoved)
