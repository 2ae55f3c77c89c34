"""Making `spawn` safe to retry."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from .core.errors import InputError
from .core.limits import Limits
from .message import Content
from .options import SpawnOptions
from .store.files import make_folder, storing
from .store.locks import locked
from .store.paths import RunFolder, SessionFolder
from .store.settings import Settings, readable

# For these, an empty or false value says something that leaving them out does not.
_NEVER_DEFAULT = ("tools", "max_fixes", "worktree", "fork")


def fingerprint(prompts: Sequence[str], content: Content, cwd: str, options: SpawnOptions) -> str:
    """A digest of the request, and after a colon one of what its files held."""
    return f"{request_digest(prompts, cwd, options)}:{_digest(content)}"


def request_digest(prompts: Sequence[str], cwd: str, options: SpawnOptions) -> str:
    """Limits and order say how a task is run, and do not make it another."""
    apart = ("cwd", "notify", "after", *Limits._fields)
    given = {name: value for name, value in options.items() if value or (value is not None and name in _NEVER_DEFAULT)}
    return _digest([list(prompts), cwd, {name: value for name, value in given.items() if name not in apart}])


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:32]


def keyed_runs(session: SessionFolder) -> dict[str, tuple[RunFolder, Settings]]:
    return {each.idempotency_key: (run, each) for run, each in readable(session.runs()) if each.idempotency_key}


@contextmanager
def earlier_run(session: SessionFolder, settings: Settings) -> Iterator[RunFolder | None]:
    """The run that has these settings' key. Other spawns with a key wait for the block, and so see its outcome."""
    if not (key := settings.idempotency_key):
        raise InputError("--idempotency-key is empty")
    with storing(session.path):
        make_folder(session.path)
    with locked(f"{session.path}/keys.lock"):
        found = keyed_runs(session).get(key)
        if found and found[1].fingerprint != settings.fingerprint:
            raise InputError(f"the key {key!r} belongs to {found[0].handle}, which has another task; use another key")
        yield found[0] if found else None
