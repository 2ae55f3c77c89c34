"""A tool call as the person who decides on it reads it, in `status`, in `top` and in a parent Pi.

Every argument and every character is in it. Whoever draws it cuts each line at the screen's width, and puts its margin
before the first row and the view's `continuation` before the others. So no text of the call's can pass for a heading, a
choice or the end.
"""

import json
import re
import unicodedata
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from typing import Any, Literal, NamedTuple

# Python calls these printable, but terminals draw nothing for them, or join any number of them into one character.
_BLANK = re.compile(
    "[\u034f\u1100-\u11ff\u17b4\u17b5\u180b-\u180f\u2800\u3164\ua960-\ua97f\ud7b0-\ud7ff\ufe00-\ufe0f\uffa0"
    "\U000e0100-\U000e01ef]"
)
_MOST_MARKS = 2
_COMPARED = 2000
"""Lines. Comparing more could take seconds, so a longer edit shows all the old text and then all the new."""


class Line(NamedTuple):
    kind: Literal["heading", "text", "added", "removed"]
    margin: str
    text: str


class CallView(NamedTuple):
    tool: str
    lines: list[Line]
    continuation: str
    choices: tuple[str, str, str]
    """To allow it once, to store a grant, and to deny it."""
    reason_hint: str = "(type here to give a reason)"
    unread_hint: str = "read to the end to allow: Space or PgDn"


def call_view(tool: str, arguments: Mapping[str, Any]) -> CallView:
    lines = _lines(tool, arguments)
    grant = "any such change to this file" if tool in ("write", "edit") else "this"
    choices = ("Allow once", f"Allow {grant} here for a day", "Deny")
    if len(lines) == 1:
        return CallView(spelt_out(tool), [lines[0]._replace(margin="  ")], "↪ ", choices)
    width = max(len(line.margin) for line in lines)
    lines = [line if line.kind == "heading" else line._replace(margin=f"{line.margin:>{width}} │ ") for line in lines]
    return CallView(spelt_out(tool), lines, f"{'↪':>{width}} │ ", choices)


def _lines(tool: str, arguments: Mapping[str, Any]) -> list[Line]:
    """What says where and how comes before the long part."""
    rest, body = dict(arguments), list[Line]()
    if tool == "bash" and isinstance(rest.get("command"), str):
        body = _numbered(rest.pop("command"))
    elif tool == "write" and isinstance(rest.get("content"), str):
        body = _numbered(rest.pop("content"))
    elif tool == "edit" and _are_edits(rest.get("edits")):
        edits = rest.pop("edits")
        for number, edit in enumerate(edits, 1):
            body += [Line("heading", "", f"change {number} of {len(edits)}"), *_diff(edit["oldText"], edit["newText"])]
    named = [line for name, value in rest.items() for line in _argument(_key(name), value)]
    return named + body or [Line("heading", "", "no arguments")]


def spelt_out(text: str) -> str:
    if text.isascii() and text.isprintable():
        return text
    shown, marks = [], 0
    for each in text:
        marks = marks + 1 if unicodedata.category(each).startswith("M") else 0
        is_hidden = not each.isprintable() or _BLANK.match(each) or marks > _MOST_MARKS
        spelt = "→   " if each == "\t" else f"<U+{ord(each):04X}>"
        shown.append(spelt if is_hidden else each)
    return "".join(shown)


def rows_of(text: str, width: int) -> list[str]:
    """Terminals disagree on how wide joined characters are, so each counts for the most that it could take."""
    rows, start, used = [], 0, 0
    for index, each in enumerate(text):
        if used and used + (1 if each < "\u1100" else 2) > width:
            rows.append(text[start:index])
            start, used = index, 0
        used += 1 if each < "\u1100" else 2
    return [*rows, text[start:]]


def _are_edits(value: object) -> bool:
    def is_edit(edit: object) -> bool:
        shape = {name: type(text) for name, text in edit.items()} if isinstance(edit, dict) else None
        return shape == {"oldText": str, "newText": str}

    return isinstance(value, list) and bool(value) and all(map(is_edit, value))


def _numbered(text: str) -> list[Line]:
    if not text:
        return [Line("heading", "", "empty text")]
    lines = text.removesuffix("\n").split("\n")
    return [Line("text", str(number), spelt_out(line)) for number, line in enumerate(lines, 1)]


def _diff(old_text: str, new_text: str) -> Iterator[Line]:
    old, new = (text.split("\n") if text else [] for text in (old_text, new_text))
    same = SequenceMatcher(None, old, new).get_matching_blocks() if len(old) + len(new) <= _COMPARED else []
    old_at = new_at = 0
    for old_start, new_start, length in (*same, (len(old), len(new), 0)):
        yield from (Line("removed", "-", spelt_out(line)) for line in old[old_at:old_start])
        yield from (Line("added", "+", spelt_out(line)) for line in new[new_at:new_start])
        old_at, new_at = old_start + length, new_start + length
        yield from (Line("text", " ", spelt_out(line)) for line in old[old_start:old_at])


def _argument(name: str, value: object) -> Iterator[Line]:
    if isinstance(value, dict) and value:
        for key, each in value.items():
            yield from _argument(f"{name}.{_key(key)}", each)
    elif isinstance(value, list) and value:
        for index, each in enumerate(value):
            yield from _argument(f"{name}[{index}]", each)
    elif isinstance(value, str) and "\n" in value:
        yield Line("text", "•", f"{name}:")
        yield from _numbered(value)
    else:
        text = spelt_out(value) if value and isinstance(value, str) else json.dumps(value)
        yield Line("text", "•", f"{name}: {text}")


def _key(name: str) -> str:
    """In quotes, a key such as `path: notes.txt` cannot pass for another argument."""
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else json.dumps(name)
