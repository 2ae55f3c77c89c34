"""Which model a run is to call, given those that are paused in its session and those that have failed its turn."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from . import events as ev
from .calls import one_line
from .failures import Fault
from .state import State

_FIRST_DELAY, _LONGEST_DELAY = 5.0, 600.0


class Pause(NamedTuple):
    """A model is not to be called `until` then. One run tries it first, and the pause lasts until that succeeds."""

    until: float
    fault: Fault
    tries: int = 0


def pause_after(fault: Fault, before: Pause | None, now: float) -> Pause:
    """A request that was under way when a pause began does not make its delay grow."""
    fault = fault._replace(message=one_line(fault.message, 500))
    if before and before.until > now:
        return max(before, Pause(fault.retry_at or 0, fault, before.tries), key=lambda pause: pause.until)
    tries = before.tries + 1 if before and now < before.until + 2 * _LONGEST_DELAY else 0
    return Pause(fault.retry_at or now + min(_FIRST_DELAY * 2 ** min(tries, 20), _LONGEST_DELAY), fault, tries)


class Hold(NamedTuple):
    """No model can be called now, and this one's pause ends first. If it `is_over`, the run has waited long enough."""

    model: str
    pause: Pause
    is_over: bool


def choose(
    state: State,
    models: Sequence[str],
    pauses: Mapping[str, Pause],
    now: float,
    retry_for: float | None,
    being_tried: Collection[str] = (),
) -> str | Hold | None:
    """None if every model has failed for good. `being_tried` are those that another run is trying first.

    An open turn keeps its model for as long as it can. Without `retry_for`, a pause only puts a model last.
    """
    order = dict.fromkeys([state.model.detour.model, *models] if state.turn and state.model.detour else models)
    faults = state.turn.faults if state.turn else ()
    spent = {model for model, kind in faults if kind == "account" or not retry_for}
    left = [model for model in order if model not in spent]
    free = [model for model in left if model not in pauses or pauses[model].until <= now]
    if not (retry_for and left):
        return next(iter([*free, *left]), None)
    if ready := [model for model in free if model not in being_tried]:
        return ready[0]
    soonest = min(left, key=lambda model: pauses[model].until)
    return Hold(soonest, pauses[soonest], not free and state.pauses.seconds(now) >= retry_for)


def known_models(state: State, asked: str | None, fallbacks: Collection[str] | None) -> list[str] | None:
    """Its own and then its fallbacks, once all their full names are known."""
    own = state.model.own or (asked if asked and "/" in asked else None)
    return [own, *fallbacks] if own and fallbacks is not None else None


def pause(state: State, choice: str | Hold | None, pauses: Mapping[str, Pause], now: float) -> list[ev.Event]:
    """Pause a run that must wait, and let any other go on. With no `choice`, a pause lasts while the session has it."""
    current = state.pauses.current
    if isinstance(choice, Hold) and not choice.is_over:
        paused = ev.Paused(choice.pause.until, one_line(f"{choice.model}: {choice.pause.fault.message}", 300))
        return [paused] if state.is_active and not state.is_aborting and paused != current else []
    if not current:
        return []
    stands = current.until > now and any(each.until == current.until for each in pauses.values())
    return [] if stands and choice is None else [ev.Unpaused()]


def lifted(state: State, pauses: Mapping[str, Pause], now: float) -> dict[str, Pause]:
    """The pauses that hold this run, as ending now."""
    own = {state.model.own, *dict(state.turn.faults if state.turn else ())}
    until = state.pauses.current and state.pauses.current.until
    holding = (model for model, each in pauses.items() if each.until > now and (model in own or each.until == until))
    return {model: pauses[model]._replace(until=now) for model in holding}


def next_look(state: State, retry_for: float | None, now: float) -> float:
    """When its pause ends, or its patience does."""
    if not (current := state.pauses.current):
        return float("inf")
    times = (current.until, (state.pauses.since or now) + (retry_for or 0))
    return min((at for at in times if at > now), default=float("inf"))


def go_on(state: State, fallback: str | None, thinking: str | None = None) -> list[ev.Event]:
    """On this fallback, or with None, on its own model."""
    current = state.model.detour.model if state.model.detour else None
    return [] if fallback == current else [ev.Rerouted(fallback, thinking)]
