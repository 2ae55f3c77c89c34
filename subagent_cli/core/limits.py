"""What a run may spend."""

from typing import NamedTuple

from .failures import Cause
from .usage import Tally


class Limits(NamedTuple):
    """The first two are for the whole run, and the others for each turn."""

    max_cost: float | None = None
    max_total_tokens: int | None = None
    max_time: float | None = None
    max_steps: int | None = None


def flag(limit: str) -> str:
    return f"--{limit.replace('_', '-')}"


def as_option(limit: str, value: float) -> str:
    """As it is typed, such as `--max-time 30s`."""
    unit = "s" if limit == "max_time" else ""
    return f"{flag(limit)} {value:.12g}{unit}"


def reached(limits: Limits, usage: Tally, seconds: float = 0.0, steps: int = 0) -> Cause | None:
    """Why no further model request may be made, if that is so."""
    used = (usage.cost, usage.total_tokens, seconds, steps)
    for name, limit, amount in zip(Limits._fields, limits, used, strict=True):
        if limit is not None and amount >= limit:
            return Cause(f"it reached {as_option(name, limit)}", "over_limit", limit=name)
    return None


def left(limits: Limits, usage: Tally, steps: int = 0) -> Limits:
    """What remains of them, for another run that works for this one."""
    return limits._replace(
        max_cost=limits.max_cost and max(0.0, limits.max_cost - usage.cost),
        max_total_tokens=limits.max_total_tokens and max(0, limits.max_total_tokens - usage.total_tokens),
        max_steps=limits.max_steps and limits.max_steps - steps,
    )


def over_budget(dollars: float, payer: str = "") -> Cause:
    where = f", in the session {payer} that spawned it" if payer else ""
    return Cause(f"the session's budget of ${dollars:.12g} is spent{where}", "budget")
