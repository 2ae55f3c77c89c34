"""What a run may spend."""

from typing import NamedTuple

from .usage import Tally

_BUDGET = "the session's budget of $"


class Limits(NamedTuple):
    """The first two are for the whole run, and the others for each turn."""

    max_cost: float | None = None
    max_total_tokens: int | None = None
    max_time: float | None = None
    max_steps: int | None = None


def flag(limit: str) -> str:
    return f"--{limit.replace('_', '-')}"


def reached(limits: Limits, usage: Tally, seconds: float = 0.0, steps: int = 0) -> str | None:
    """Why no further model request may be made, if that is so."""
    used = (usage.cost, usage.total_tokens, seconds, steps)
    for name, limit, amount in zip(Limits._fields, limits, used, strict=True):
        if limit is not None and amount >= limit:
            return f"it reached {flag(name)} {limit:.12g}{'s' * (name == 'max_time')}"
    return None


def over_budget(dollars: float, payer: str) -> str:
    return f"{_BUDGET}{dollars:.12g} is spent" + (f", in the session {payer} that spawned it" if payer else "")


def is_over_budget(error: str | None) -> bool:
    return bool(error and error.startswith(_BUDGET))
