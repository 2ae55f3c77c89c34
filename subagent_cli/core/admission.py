"""Who may be in a turn: the line of a session's runs that have work."""

from collections.abc import Sequence
from typing import NamedTuple


class Place(NamedTuple):
    """A run's wish for a slot, for the turn after `turns` ended ones, with work that arrived at `since`."""

    handle: str
    turns: int
    since: float
    limit: int
    parent: str | None = None
    holding: bool = False


def waiting(line: Sequence[Place]) -> list[Place]:
    return sorted((place for place in line if not place.holding), key=lambda place: place.since)


def to_admit(line: Sequence[Place]) -> list[Place]:
    """The runs that get a slot now, first come first served.

    A run lends its slot to one child of its own, since it may be waiting for that child.
    """
    parents = {place.handle: place.parent for place in line if place.holding}
    admitted, held_up = [], False
    for place in waiting(line):
        if held_up and not place.parent:
            continue
        in_use = parents.keys() - parents.values()
        if place.parent in in_use or (not held_up and len(in_use) < place.limit):
            parents[place.handle] = place.parent
            admitted.append(place)
        else:
            held_up = True
    return admitted
