"""Whether a branch holds a sandboxed child's code, which a check must not run outside. This outlasts the run."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ..core.commits import RUN_TRAILER
from ..core.errors import StorageError
from ..core.settings import Settings
from ..store.files import entries, make_folder, read_file, replace_file, storing, sync
from ..system.git import Git, GitError
from .adoption import state_of
from .state import Delta, WorktreeState
from .storage import Storage
from .trees import ABSENT, changes

Allowances = Mapping[str, Sequence[str]]
ALLOWANCES = ("allow_read", "allow_write", "allow_host", "copy")


def allowances_of(settings: Settings) -> Allowances:
    sandbox = settings.in_sandbox
    values = (sandbox.allow_read, sandbox.allow_write, sandbox.allow_host, settings.in_worktree.copy)
    return dict(zip(ALLOWANCES, values, strict=True))


def contents_of(git: Git, old: str, new: str) -> set[str]:
    """The ids of the files that this change writes. By those, work is known whatever became of its commit."""
    empty = git("hash-object", "--stdin")
    return {each.new_id for each in changes(git, old, new) if each.new_mode != ABSENT} - {empty}


def work_of(storage: Storage, state: WorktreeState) -> set[str]:
    """The contents that have left the worktree: landed, built on, or shown on its branch."""
    holders = filter(None, [*state.landings.values(), state.result])
    deltas = [*(each.work for each in holders), *(Delta(state.origin.commit, tip) for tip in state.branch_tips)]
    found = set[str]()
    for delta in set(deltas):
        with suppress(GitError):  # The user has deleted that branch.
            found |= contents_of(storage.git, *delta)
    return found


def remember(storage: Storage, handle: str, settings: Settings, state: WorktreeState) -> None:
    if (contents := work_of(storage, state)) or state.landings or state.first_commit:
        with storing(path := f"{storage.sandboxed}/{handle}.json"):
            make_folder(storage.sandboxed)
            replace_file(path, json.dumps({**allowances_of(settings), "contents": sorted(contents)}).encode())
            sync(os.path.dirname(path))


def held_by(storage: Storage, commit: str, live: Mapping[str, Settings]) -> list[Allowances]:
    """The allowances of each sandboxed run, `live` or removed, whose work is in this commit and not in HEAD."""
    removed = [name.removesuffix(".json") for name in entries(storage.sandboxed) if name.endswith(".json")]
    if not (removed or live):
        return []
    git, found = storage.git, list[Allowances]()
    named = set(
        re.findall(rf"{RUN_TRAILER}: (\w+)", git("log", "--format=%B", "--ignore-missing", commit, "^HEAD", "--"))
    )
    fork = git("merge-base", "HEAD", commit, ok=(0, 1, 128)) or git("mktree")
    contents = contents_of(git, fork, commit)
    for handle in removed:
        stored = _read(f"{storage.sandboxed}/{handle}.json")
        if handle in named or contents.intersection(stored["contents"]):
            found.append(stored)
    for handle, settings in live.items():
        state = state_of(storage, handle) if contents else None
        if handle in named or (state and contents & work_of(storage, state)):
            found.append(allowances_of(settings))
    return found


def _read(path: str) -> Allowances:
    try:
        stored = json.loads(read_file(path))
        return {name: stored[name] for name in (*ALLOWANCES, "contents")}
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise StorageError(f"{path} cannot be read: {error}") from error
