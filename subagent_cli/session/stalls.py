"""Whether a run that has no worker, or waits for one that has none, can still move."""

from contextlib import suppress

from ..core import decisions
from ..core.calls import named
from ..core.errors import RunError, SubagentError
from ..core.settings import Settings
from ..core.state import State
from ..store import parents
from ..store.journal import Journal
from ..store.locks import has_holder, is_held, is_shared
from ..store.paths import RunFolder
from ..store.settings import load_settings
from ..system import clock

_PATIENCE, _FOR_EACH_RUN = 20.0, 0.5  # A plan's runs are restarted one after another.


class Stalls:
    """It serves one wait."""

    def __init__(self) -> None:
        self._missed_since: dict[tuple[str, int], float] = {}

    def expects_restart(self, run: RunFolder, settings: Settings, state: State) -> bool:
        """Whether this run, which has no worker, is about to be given one by its plan's holder or its parent Pi."""
        if not decisions.was_killed(state, has_worker=False):
            return False
        since, session = self._missed_since.setdefault((run.handle, state.restarts), clock.now()), run.session
        if (late := clock.now() - since - _PATIENCE) > 0 and late > _FOR_EACH_RUN * len(session.runs()):
            return False
        if settings.plan and (has_holder(session) or any(is_held(each.worker_lock) for each in session.runs())):
            return True
        return parents.has_parent(session) and is_held(session.announcer_lock)

    def obstacle(self, run: RunFolder, state: State) -> RunError | None:
        """Why a run cannot start, if one that it waits for, directly or not, is interrupted."""
        due, seen = list(state.order.awaits), set(state.order.awaits)
        for other in filter(None, map(run.session.home.find, due)):
            with suppress(SubagentError):
                theirs, has_worker = Journal(other).snapshot()
                if not has_worker and self._is_interrupted(other, theirs):
                    return RunError(
                        f"{named(run.handle, state.name)} waits for {named(other.handle, theirs.name)}, "
                        f"which is interrupted; run `subagent resume {other.handle}` to continue it"
                    )
                due += (new := set(theirs.order.awaits) - seen)
                seen |= new
        return None

    def _is_interrupted(self, run: RunFolder, state: State) -> bool:
        if not state.is_active or state.cause or is_held(run.control_lock) or is_shared(run.session.filling):
            return False
        return not (self.expects_restart(run, load_settings(run), state) or is_held(run.worker_lock))
