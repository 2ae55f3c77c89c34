"""Dividing a plan among machines that do not talk to each other."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from .errors import InputError
from .order import Graph, before
from .values import digest_of


class Shard(NamedTuple):
    number: int = 1
    of: int = 1


def read_shard(written: object) -> Shard:
    found = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", written) if isinstance(written, str) else None
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise InputError(f"--shard must be I/N, with I from 1 to N, such as 2/8; not {written!r}")
    return Shard(int(found[1]), int(found[2]))


def members(shard: Shard, after: Graph, tasks: Mapping[str, str]) -> set[str]:
    """The names in this shard. `tasks` gives the task of each, which for an item is not its own name.

    Names that depend on each other go by the first task among them that waits for none, so a new item moves nothing.
    """
    links = defaultdict[str, list[str]](list)
    for name, earlier in after.items():
        for other in (each for each in earlier if each in after):
            links[name].append(other)
            links[other].append(name)
    found, seen = set[str](), set[str]()
    for name in (each for each in after if each not in seen):
        together = {name} | before(name, links)
        seen |= together
        key = name if len(together) == 1 else min((bool(after[each]), tasks[each]) for each in together)[1]
        if int(digest_of(key), 16) % shard.of == shard.number - 1:
            found |= together
    return found
