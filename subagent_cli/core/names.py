"""The names of a plan's items, which may be longer than a name can be."""

import re

from .values import NAME_LIMIT, digest_of

_TASK_KEPT = 24


def name_for(task: str, item: str) -> str:
    """The end of a path says the most, so that is what a long one keeps."""
    if len(name := f"{task}:{item}") <= NAME_LIMIT and name.isprintable() and name == name.strip():
        return name
    digest = digest_of(name)[:10]
    start, end = f"{task[:_TASK_KEPT]}:", "".join(each if each.isprintable() else "_" for each in f"{item}-{digest}")
    return start + end[len(start) - NAME_LIMIT :]


def as_stored(name: str) -> str:
    """The name of the run that `TASK:ITEM` means, with the item in full."""
    task, has_item, item = name.partition(":")
    return name_for(task, item) if has_item else name


def in_full(name: str, item: str | None) -> str:
    """`TASK:ITEM`, if this name was cut from that."""
    was_cut = item and len(name) == NAME_LIMIT and re.search(r"-[0-9a-f]{10}$", name)
    return f"{name.partition(':')[0]}:{item}" if was_cut else name
