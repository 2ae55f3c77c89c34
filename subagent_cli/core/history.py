"""A run's past turns: what each was asked, and how it ended."""

from collections.abc import Iterable
from typing import NamedTuple

from . import events as ev


class PastTurn(NamedTuple):
    request: str
    """Its first message. A turn that tries again has that of the turn before."""
    is_fix: bool
    """It was asked only to make the work land."""
    ended: ev.TurnEnded


def past_turns(events: Iterable[ev.Event]) -> list[PastTurn]:
    """Only those since it last started afresh."""
    accepted, turns, taken = dict[str, ev.Accepted](), list[PastTurn](), list[ev.Accepted]()
    for event in events:
        if isinstance(event, ev.Accepted):
            accepted[event.id] = event
        elif isinstance(event, ev.Taken) and event.id in accepted and not accepted[event.id].is_retry:
            taken.append(accepted[event.id])
        elif isinstance(event, ev.Renewed):
            turns = []
        elif isinstance(event, ev.TurnEnded):
            if taken:
                turns.append(PastTurn(taken[0].text, all(each.is_fix for each in taken), event))
            elif turns and not event.by_person:
                turns.append(turns[-1]._replace(ended=event))
            else:
                turns.append(PastTurn("", False, event))
            taken = []
    return turns


def this_attempt(events: Iterable[ev.Event]) -> list[ev.Event]:
    """The events since the run last started afresh."""
    found = list[ev.Event]()
    for event in events:
        found = [] if isinstance(event, ev.Renewed) else found
        found.append(event)
    return found


def task_of(events: Iterable[ev.Event]) -> ev.Accepted:
    """The message with which its present attempt began."""
    return next((each for each in this_attempt(events) if isinstance(each, ev.Accepted)), ev.Accepted("", "prompt", ""))
