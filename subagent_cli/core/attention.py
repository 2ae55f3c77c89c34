"""Which runs a person should look at first."""

from enum import IntEnum

from .events import Outcome
from .state import Phase


class Urgency(IntEnum):
    ASKING = 0
    FAILED = 1
    WORKING = 2
    QUEUED = 3
    RESTING = 4


_BY_STATE: dict[Phase, Urgency] = {
    "blocked": Urgency.ASKING,
    "failed": Urgency.FAILED,
    "interrupted": Urgency.FAILED,
    "busy": Urgency.WORKING,
    "starting": Urgency.WORKING,
    "queued": Urgency.QUEUED,
}


def urgency(state: Phase, outcome: Outcome | None) -> Urgency:
    """A stop or an abort is somebody's own doing, and so is no failure."""
    if state == "idle" and outcome not in (None, "completed", "aborted"):
        return Urgency.FAILED
    return _BY_STATE.get(state, Urgency.RESTING)
