"""From what earlier releases stored to what this one stores. Nothing else knows the earlier formats.

Events are converted as they are read, since other files hold offsets into a journal. Settings are written anew when a
run next gets a worker. A worktree's state was commits under `refs/subagent/<handle>/`, in the user's repository.
"""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ..core.failures import Cause, CauseKind, kind_of
from ..core.models import Choice
from ..core.settings import Key, Sandbox, Settings, Snapshot, WorktreeSettings, filled
from .files import read_file

_SNAPSHOTS = "refs/subagent/snapshots/"
_CHECK_PASSED = "check passed: "
_TAKEN_BACK = "the person who typed it took it back into the editor"
_KINDS: dict[str, CauseKind] = {"a provider's limit": "limit", "an outage": "outage", "a bad key or bill": "account"}


def event(fields: dict[str, Any]) -> dict[str, Any]:
    """A line of the journal. Formats 1 and 2 had a cause as a sentence."""
    name = fields["event"]
    if name in ("turn_ended", "failed", "aborting") and "cause" not in fields:
        words = fields.pop("reason" if name == "aborting" else "error")
        fields["cause"] = words and _cause(words, is_request=fields.get("outcome") == "error")
    elif name == "cancelled" and fields["reason"] == _TAKEN_BACK:
        return {"event": "taken_back", "at": fields["at"], "ids": fields["ids"]}
    elif name == "active" and fields["activity"].startswith(_CHECK_PASSED):
        return {"event": "check_passed", "at": fields["at"], "command": fields["activity"].removeprefix(_CHECK_PASSED)}
    return fields


def _cause(words: str, *, is_request: bool) -> Cause:
    if found := re.search(rf" \[({'|'.join(_KINDS)})(?: until ([\d:TZ-]+))?([^\[\]]*)\]$", words):
        retry_at = _time_of(found[2]) if found[2] else None
        return Cause(words[: found.start()], _KINDS[found[1]], retry_at, "has waited" in found[3])
    if found := re.match(r"it reached --([a-z-]+) ", words):
        return Cause(words, "over_limit", limit=found[1].replace("-", "_"))
    if words.startswith("the session's budget of $"):
        return Cause(words, "budget")
    if words.startswith("it was to start after"):
        return Cause(words, "held_back")
    return Cause(words, kind_of(words) if is_request else "other")


def _time_of(text: str) -> float:
    from datetime import datetime  # It would add to the memory of every worker.

    return datetime.fromisoformat(text).timestamp()


def settings(fields: dict[str, Any], folder: str) -> Settings:
    """Formats 1 and 2 had no groups, and kept three settings in files of their own.

    A worktree gets its `git_folder` when it is converted.
    """
    values = dict(fields)
    with suppress(FileNotFoundError, ValueError):
        values["choices"] = [Choice(*each) for each in json.loads(read_file(f"{folder}/models.json"))]
    with suppress(FileNotFoundError, ValueError):
        values["payers"] = json.loads(read_file(f"{folder}/payers.json"))
    if key := fields.get("idempotency_key"):
        values["plan"] = key.split(":")[1] if key.startswith("plan:") else None
        request, _, content = fields.get("fingerprint", "").partition(":")
        values["key"] = Key(key, request, content)
        with suppress(FileNotFoundError):
            values["key"] = Key(key, request, content, read_file(f"{folder}/task.digest").decode())
    if snapshot := fields.get("snapshot"):
        values["snapshot"] = Snapshot(snapshot[0].replace(_SNAPSHOTS, "snapshot-"), *snapshot[1:])
    if path := fields.get("worktree"):
        values["worktree"] = filled(WorktreeSettings(fields["repository"], path=path), values)
    values["sandbox"] = filled(Sandbox(), values) if fields.get("sandbox") else None
    return Settings.of(values)


class Ref(NamedTuple):
    commit: str
    tree: str
    parents: Sequence[str]
    message: str


def ref_of(name: str) -> str:
    """The ref of a plan's snapshot, or the folder of a worktree's refs."""
    return name.replace("snapshot-", _SNAPSHOTS) if name.startswith("snapshot-") else f"refs/subagent/{name}"


def worktree_state(
    refs: Mapping[str, Ref],
    checkout: str,
    read: Callable[[str], Ref],
    changes: Callable[[str, str], Sequence[Mapping[str, str]]],
) -> dict[str, Any]:
    """A worktree's state, from its refs by their short names. `read` gives any other commit."""
    head, start = refs["head"].commit, refs["start"].commit
    snapshot = refs.get("foot", refs["start"]).commit

    def work(ref: Ref) -> dict[str, str]:
        return {"base": start, "tree": ref.tree}

    # What a run builds on may hold uncommitted work of another day.
    origin = {"commit": head, "snapshot": snapshot, "start": start, "is_private": start != head}
    state: dict[str, Any] = {"origin": origin, "checkouts": [checkout], "landings": {}}
    for name, ref in refs.items():
        match name.split("/"):
            case ["sandboxed"]:
                state["is_sandboxed"] = True
            case ["spent"]:
                state["is_removed"] = True
            case ["first-head"]:
                state["first_commit"] = ref.commit
            case ["message"]:
                state["message"] = ref.message
            case ["before-setup"]:
                state["running"] = {"kind": "set-up", "tree": ref.tree}
            case ["setup"]:
                made = changes(ref.parents[0], ref.tree)
                state["by_products"] = [{"change": change, "kind": "set-up"} for change in made]
            case ["applied"] if ref.tree != refs["start"].tree:
                state["applied"] = work(ref)
            case ["applying"]:
                state["applying"] = {"base": read(ref.parents[0]).tree, "tree": ref.tree}
            case ["landed"]:
                state["landed"] = {"commit": ref.parents[0], "work": work(ref), "head": None}
            case ["landing", key]:
                state["landings"][key] = {"commit": key, "work": work(ref), "head": ref.parents[-1]}
            case ["result"]:
                state["result"] = {"commit": ref.commit, "work": work(ref), "is_complete": "fell-short" not in refs}
            case ["packed"]:
                count = len(changes(start, ref.tree))
                state["packed"] = {"work": work(ref), "head": ref.parents[0], "files_changed": count}
            case ["moving"]:
                before = read(ref.parents[1])
                state["move"] = {"id": ref.commit[:16], "commit": before.parents[0], "onto": ref.parents[0]}
                state["move"] |= {"before": before.tree, "after": ref.tree, "words": ref.message.strip()}
    return state
