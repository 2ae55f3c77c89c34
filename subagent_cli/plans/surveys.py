"""`for_each = { from_task = … }`: asking a task for a list, and taking items from its answer."""

import json
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

from ..core.errors import SubagentError
from ..core.history import past_turns
from ..store.journal import Journal
from ..store.paths import RunFolder
from .items import MARK, Item

MOST_ITEMS = 200
_LONGEST = 20_000
_PATH = r"^(?![/~ ])(?!(.*/)?\.\.(/|$))[^\x00-\x1f]+$"
_ABOUT = (
    "Each entry becomes a task for another agent, which sees nothing but that entry. Give a string, or an object with "
    "a short name and a prompt that stands alone. If there is nothing to do, give an empty list."
)


def survey_of(table: Mapping[str, Any]) -> str | None:
    """The name of the task from which this one gets its items."""
    written = table.get("for_each")
    return written.get("from_task") if isinstance(written, dict) else None


def schema_for(takers: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The cap on their count is not in it, or the model would leave the others out and nobody would know."""
    text: dict[str, Any] = {"type": "string", "pattern": r"\S", "maxLength": _LONGEST}
    if any(map(claims_items, takers)):
        return {
            "type": "array",
            "description": f"{_ABOUT} Each is a path from your folder.",
            "items": text | {"pattern": _PATH},
        }
    named = {"type": "object", "properties": {"name": text, "prompt": text}, "required": ["name", "prompt"]}
    return {"type": "array", "description": _ABOUT, "items": {"anyOf": [text, named]}}


def answer_of(run: RunFolder) -> list[Item] | None:
    """None until it has completed. Its first list that is not empty stands, since another might only reword that."""
    with suppress(SubagentError):
        state = (journal := Journal(run)).refresh()
        turns = (turn.ended for turn in past_turns(record.event for record in journal.records()))
        answers = (json.loads(turn.text) for turn in turns if turn.is_json and turn.outcome == "completed")
        entries: list[Any] = next(filter(None, answers), [])
        if entries or state.has_completed:
            return _items(entries)
    return None


def as_paths(found: Sequence[Item]) -> list[Item]:
    """Two spellings of a path are one item."""
    return [Item(path, path) for path in dict.fromkeys(os.path.normpath(each.text) for each in found)]


def claims_items(table: Mapping[str, Any]) -> bool:
    return any(MARK in each for each in table.get("only_write", ()))


def _items(entries: Sequence[Any]) -> list[Item]:
    """Where several entries have one prompt, only their names can tell a child what is meant."""
    pairs = ((each, each) if isinstance(each, str) else (each["name"], each["prompt"]) for each in entries)
    distinct = dict.fromkeys((_plain(name), _plain(prompt)) for name, prompt in pairs)
    uses, found = Counter(prompt for _, prompt in distinct), dict[str, Item]()
    for name, prompt in distinct:
        label = next(each for each in (f"{name}-{n}" if n > 1 else name for n in count(1)) if each not in found)
        found[label] = Item(prompt if uses[prompt] == 1 or name == prompt else f"{name}: {prompt}", label)
    return list(found.values())


def _plain(text: str) -> str:
    return re.sub("[\0\ud800-\udfff]", "\ufffd", text).strip()
