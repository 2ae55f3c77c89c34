"""Waiting, written once for threads and for asyncio: a generator yields `Idle` wherever it would block."""

from collections.abc import Generator, Iterable
from contextlib import closing
from typing import TYPE_CHECKING, NamedTuple, TypeVar

if TYPE_CHECKING:  # `status` has no use for it.
    from .feed import Feed

_Item = TypeVar("_Item")


class Idle(NamedTuple):
    """There is nothing to do until the feed can be read, or these seconds have passed."""

    feed: "Feed"
    seconds: float

    @classmethod
    def of(cls, feed: "Feed", timeout: float | None = None) -> "Idle":
        return cls(feed, feed.patience(timeout))


Steps = Generator[_Item | Idle, None, None]


def blocking(steps: Steps[_Item]) -> Generator[_Item, None, None]:
    with closing(steps):
        for step in steps:
            if isinstance(step, Idle):
                step.feed.block(step.seconds)
            else:
                yield step


def only(items: Iterable[_Item]) -> _Item:
    [item] = items
    return item
