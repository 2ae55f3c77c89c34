"""From what earlier releases stored to what this one stores. Nothing else knows the earlier formats' names.

Formats 1 and 2 kept what was known of a worktree as commits under `refs/subagent/<handle>/`, in the user's repository.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

_SNAPSHOTS = "refs/subagent/snapshots/"


class Ref(NamedTuple):
    commit: str
    tree: str
    parents: Sequence[str]
    message: str


def settings(fields: dict[str, Any]) -> dict[str, Any]:
    """The keys of `run.json`. A worktree run gets its `git_folder` when its worktree is converted."""
    if (snapshot := fields.get("snapshot")) and snapshot[0].startswith(_SNAPSHOTS):
        return fields | {"snapshot": [f"snapshot-{snapshot[0].removeprefix(_SNAPSHOTS)}", *snapshot[1:]]}
    return fields


def ref_of(name: str) -> str:
    """The ref of a plan's snapshot, or the folder of a worktree's refs."""
    return name.replace("snapshot-", _SNAPSHOTS) if name.startswith("snapshot-") else f"refs/subagent/{name}"


def worktree_state(
    refs: Mapping[str, Ref],
    checkout: str,
    read: Callable[[str], Ref],
    changes: Callable[[str, str], Sequence[Mapping[str, str]]],
) -> dict[str, Any]:
    """From a worktree's refs, by their own names. `read` gives any other commit."""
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
