"""The tool calls that a person has allowed for a while, in one folder and one session. Each is a file."""

import json
import time
from contextlib import suppress
from typing import NamedTuple

from ..core.settings import Settings
from .files import entries, make_folder, read_file, remove, replace_file, storing
from .paths import SessionFolder

LIFETIME = 24 * 3600.0


class StoredGrant(NamedTuple):
    session: str
    folder: str
    only_in_worktrees: bool
    """A call that was allowed in a copy of the folder is not allowed in the folder itself."""
    call: str
    expires: float


def grant(session: SessionFolder, settings: Settings, scope: str, call: str) -> None:
    folder, is_copy = _place(settings)
    stored = StoredGrant(settings.session, folder, is_copy, call, time.time() + LIFETIME)
    with storing(path := _path(session, _id(scope, folder, is_copy))):
        make_folder(f"{session.path}/grants")
        replace_file(path, json.dumps(stored._asdict()).encode())


def is_granted(session: SessionFolder, settings: Settings, scope: str) -> bool:
    folder, is_copy = _place(settings)
    return any(_read(session, _id(scope, folder, each)) for each in {False, is_copy})


def grants_of(session: SessionFolder) -> dict[str, StoredGrant]:
    """By their ids."""
    return {id: found for id in entries(f"{session.path}/grants") if (found := _read(session, id))}


def revoke(session: SessionFolder, id: str) -> None:
    with storing(path := _path(session, id)):
        remove(path)


def _place(settings: Settings) -> tuple[str, bool]:
    return settings.trusted_as or settings.cwd, bool(settings.trusted_as)


def _id(scope: str, folder: str, is_copy: bool) -> str:
    import hashlib  # It would add OpenSSL to the memory of every worker.

    return hashlib.sha256(json.dumps([scope, folder, is_copy]).encode()).hexdigest()


def _path(session: SessionFolder, id: str) -> str:
    return f"{session.path}/grants/{id}"


def _read(session: SessionFolder, id: str) -> StoredGrant | None:
    """None unless it is in force."""
    with suppress(OSError, ValueError, TypeError):
        if (found := StoredGrant(**json.loads(read_file(_path(session, id))))).expires > time.time():
            return found
    return None
