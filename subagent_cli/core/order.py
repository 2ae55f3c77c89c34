"""Things that wait for other things. A graph gives, for each name, those that it comes after."""

import heapq
from collections.abc import Callable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

Graph = Mapping[str, Sequence[str]]


def before(name: str, after: Graph) -> set[str]:
    """All that must end before this starts."""
    return reached_from(name, lambda each: after.get(each, ()))


def reached_from(name: str, links: Callable[[str], Sequence[str]]) -> set[str]:
    found, due = set[str](), [name]
    while due:
        new = set(links(due.pop())) - found
        found |= new
        due += new
    return found


def cycles(after: Graph) -> Iterator[list[str]]:
    """Cycles that share no name, each in the graph's own order."""
    rest = dict(after)
    while True:
        try:
            TopologicalSorter(rest).prepare()
            return
        except CycleError as error:
            members = set(error.args[1])
        yield [name for name in rest if name in members]
        rest = {name: earlier for name, earlier in rest.items() if name not in members}


def in_order(after: Graph) -> list[str]:
    """The graph's own order, except that none comes before one that it waits for. It must have no cycle."""
    names = list(after)
    places = {name: place for place, name in enumerate(names)}
    sorter = TopologicalSorter({name: [each for each in earlier if each in places] for name, earlier in after.items()})
    sorter.prepare()
    ordered: list[str] = []
    ready: list[int] = []
    while sorter.is_active():
        for name in sorter.get_ready():
            heapq.heappush(ready, places[name])
        ordered.append(names[heapq.heappop(ready)])
        sorter.done(ordered[-1])
    return ordered


def side_by_side(names: Sequence[str], after: Graph) -> Iterator[tuple[str, str]]:
    """The pairs of these of which neither waits for the other. The graph must have no cycle."""
    # A set of names is a number with a bit for each, since a long chain has millions of ordered pairs.
    bits = {name: 1 << place for place, name in enumerate(names)}
    earlier: dict[str, int] = {}
    passed = 0
    for name in in_order(after):
        earlier[name] = 0
        for each in after[name]:
            earlier[name] |= earlier.get(each, 0) | bits.get(each, 0)
        beside = passed & ~earlier[name] if name in bits else 0
        while beside:
            other = names[(beside & -beside).bit_length() - 1]
            beside ^= bits[other]
            yield other, name
        passed |= bits.get(name, 0)
