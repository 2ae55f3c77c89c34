"""`for_each = { from_task = … }`: asking a task for a list, and taking items from its answer."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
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
    if any(MARK in each for table in takers for each in table.get("only_write", ())):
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
        turns = past_turns((record.event for record in journal.records()), of_every_attempt=True)
        answers = (
            json.loads(turn.ended.text) for turn in turns if turn.ended.is_json and turn.ended.outcome == "completed"
        )
        entries: list[Any] = next(filter(None, answers), [])
        if entries or state.has_completed:
            return _items(entries)
    return None


def _items(entries: Sequence[Any]) -> list[Item]:
    found, labels = dict[str, Item](), set[str]()
    for entry in entries:
        name, prompt = (entry, entry) if isinstance(entry, str) else (entry["name"], entry["prompt"])
        name, prompt = (re.sub("[\0\ud800-\udfff]", "\ufffd", each).strip() for each in (name, prompt))
        if prompt not in found:
            label = f"{name}-{len(found) + 1}" if name in labels else name
            found[prompt] = Item(prompt, label)
            labels.add(label)
    return list(found.values())
