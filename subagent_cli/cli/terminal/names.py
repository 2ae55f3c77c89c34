"""Names that are too long for their column, cut so that they still differ."""

import re
from collections import Counter
from collections.abc import Collection

_LONGEST_HEAD = 8


def told_apart(names: Collection[str], width: int) -> dict[str, str]:
    """Each name that is cut gets the first of its short forms that no other name has."""
    ordered = ["", *sorted(set(names)), ""]
    forms = {
        name: _forms(name, max(_shared(name, before), _shared(name, after)), width)
        for before, name, after in zip(ordered, ordered[1:], ordered[2:], strict=False)
        if len(name) > width
    }
    uses = Counter(form for own in forms.values() for form in set(own))
    return {name: next((form for form in own if uses[form] == 1), own[-1]) for name, own in forms.items()}


def _shared(one: str, other: str) -> int:
    differences = (index for index, (left, right) in enumerate(zip(one, other, strict=False)) if left != right)
    return next(differences, min(len(one), len(other)))


def _forms(name: str, shared: int, width: int) -> list[str]:
    """The most telling comes first. `shared` is the length of the longest start that another name has too."""
    task, has_item, _ = name.partition(":")
    head = task[: min(_LONGEST_HEAD, width // 3)] if has_item else ""
    room = max(2, width - len(head) - 1)
    word_start = len(re.sub(r"[^\W_]{0,6}$", "", name[:shared]))
    start, end = f"{name[: width - 1]}…", f"…{name[1 - width :]}"
    task_and_end = f"{head}…{name[-room:]}"
    difference = f"{head}…{name[word_start : word_start + room - 1]}…"
    return [task_and_end, end, start, difference] if "/" in name else [start, task_and_end, difference]
