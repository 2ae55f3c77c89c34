"""The words in which `list`, `top` and a parent's box say how a run stands."""

from datetime import datetime

from ..core.attention import Urgency, urgency
from ..core.calls import one_line
from .types import Status


def shown_state(status: Status) -> str:
    """An idle run is known by what became of its work."""
    if status.state == "queued" and status.paused_until:
        return "paused"
    return (status.landing or status.outcome or "idle") if status.state == "idle" else status.state


def doing(status: Status) -> str:
    if status.state == "queued" and status.paused_until:
        return f"until {_local_time(status.paused_until)}: {status.pause_reason}"
    return status.activity or one_line(status.error or "") or ("asleep" if status.asleep else "")


def urgency_of(status: Status) -> Urgency:
    if status.state == "idle" and status.landing == "left out":
        return Urgency.FAILED
    return urgency(status.state, status.outcome)


def _local_time(moment: str) -> str:
    at = datetime.fromisoformat(moment).astimezone()
    return f"{at:%H:%M}" if at.date() == datetime.now().date() else f"{at:%b} {at.day} {at:%H:%M}"
