"""Starting a child's transcript from a copy of another conversation."""

import json
import os
from datetime import UTC, datetime

from ..core.errors import InputError
from ..store.files import storing, sync
from ..system.caller import Caller
from .transcript import Line, Transcript, role_of, tool_calls

_HANDOVER = (
    "The conversation above is your parent's, and your parent carries it on. You are a subagent that it has just "
    "spawned. Use the above as background only: do the task that follows, and nothing else that was asked there."
)


def parent_conversation(caller: Caller) -> str | None:
    return caller.env.get("PI_SESSION_FILE") or None


def fork_parent(caller: Caller, cwd: str) -> list[bytes]:
    """The lines of a new session file, with the branch that the calling Pi is on."""
    import uuid  # It is slow to import, and most spawns do not fork.

    if not (path := parent_conversation(caller)):
        raise InputError(
            "--fork copies the conversation of a parent Pi, but PI_SESSION_FILE is not set; leave out --fork"
        )
    try:
        header, *entries = [entry for _, entry in Transcript(caller.reach(path)).entries()]
        if header["type"] != "session":
            raise ValueError
        branch = [*map(_without_loadout, _settled(_branch(entries)))]
    except FileNotFoundError:
        raise InputError(f"--fork: the parent has no conversation yet in {path}") from None
    except OSError as error:
        raise InputError(f"--fork cannot read {path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError):
        raise InputError(f"--fork: {path} is not a Pi session file") from None
    now = _now()
    handover = {
        "type": "custom_message",
        "id": os.urandom(4).hex(),
        "parentId": branch[-1]["id"] if branch else None,
        "timestamp": now,
        "customType": "subagent-fork",
        "content": _HANDOVER,
        "display": True,
    }
    header = {**header, "id": str(uuid.uuid4()), "timestamp": now, "cwd": cwd, "parentSession": path}
    return [json.dumps(entry).encode() + b"\n" for entry in (header, *branch, handover)]


def start_afresh(path: str, id: str, kept: int) -> int:
    """Have Pi go on from the first `kept` lines, as if nothing had come after them. Returns the length of the file.

    Pi follows a conversation back from its last entry, so one more entry with another parent is enough.
    """
    entries = list((transcript := Transcript(path)).entries())
    if len(entries) > 1 and entries[-1][1].get("id") != id:
        parent = next((entry.get("id") for number, entry in entries[1:] if number == kept), None)
        mark = {"type": "custom", "id": id, "parentId": parent, "timestamp": _now(), "customType": "subagent-fresh"}
        with storing(path), open(path, "ab") as file:
            file.write(json.dumps(mark).encode() + b"\n")
        sync(path)
    return transcript.length()


def empty_conversation(cwd: str) -> list[bytes]:
    """A session file that only tells Pi its folder."""
    header = {"type": "session", "version": 3, "id": os.urandom(16).hex(), "timestamp": _now(), "cwd": cwd}
    return [json.dumps(header).encode() + b"\n"]


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _branch(entries: list[Line]) -> list[Line]:
    """The file is a tree, whose last entry is the leaf in use."""
    unvisited = {entry["id"]: entry for entry in entries}
    branch, id = [], entries[-1]["id"] if entries else None
    while entry := unvisited.pop(id, None):
        branch.append(entry)
        id = entry["parentId"]
    return branch[::-1]


def _without_loadout(entry: Line) -> Line:
    """The parent's system prompt and tools are its own. An entry stays in its place, since others may name it."""
    if role_of(entry) == "system":
        place = {key: entry[key] for key in ("id", "parentId", "timestamp")}
        return place | {"type": "custom", "customType": "subagent-fork"}
    return {key: value for key, value in entry.items() if key != "systemMessage"}


def _settled(branch: list[Line]) -> list[Line]:
    """Without the reply whose tool calls are still running: one of them is this `spawn`."""
    results = set()
    for index, entry in reversed(list(enumerate(branch))):
        if (role := role_of(entry)) == "toolResult":
            results.add(entry["message"]["toolCallId"])
        elif role == "assistant" and any(call["id"] not in results for call in tool_calls(entry)):
            return branch[:index]
        elif role in ("assistant", "user"):
            break
    return branch
