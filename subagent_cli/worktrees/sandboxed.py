"""What a removed run's sandbox allowed. A branch may hold its code, and a check must not run that outside."""

import json
import os
import re
from collections.abc import Mapping, Sequence

from ..core.errors import StorageError
from ..store.files import entries, make_folder, read_file, replace_file, storing, sync
from ..store.settings import Settings
from .storage import Storage
from .taken import TRAILER

Allowances = Mapping[str, Sequence[str]]
ALLOWANCES = ("allow_read", "allow_write", "allow_host", "copy")


def allowances_of(settings: Settings) -> Allowances:
    return {name: getattr(settings, name) for name in ALLOWANCES}


def remember(storage: Storage, handle: str, settings: Settings) -> None:
    with storing(path := f"{storage.sandboxed}/{handle}.json"):
        make_folder(storage.sandboxed)
        replace_file(path, json.dumps(allowances_of(settings)).encode())
        sync(os.path.dirname(path))


def removed_on(storage: Storage, tip: str) -> list[Allowances]:
    """Those of the runs that landed in this history. Code that the user's own HEAD has, they have accepted."""
    if not (names := entries(storage.sandboxed)):
        return []
    messages = storage.git("log", "--format=%B", "--ignore-missing", tip, "^HEAD", "--")
    landed = {f"{handle}.json" for handle in re.findall(rf"{TRAILER}: (\w+)", messages)}
    return [_read(f"{storage.sandboxed}/{name}") for name in sorted(landed.intersection(names))]


def _read(path: str) -> Allowances:
    try:
        stored = json.loads(read_file(path))
        return {name: stored[name] for name in ALLOWANCES}
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise StorageError(f"{path} cannot be read: {error}") from error
