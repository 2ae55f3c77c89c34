"""Making `spawn` safe to retry."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from ..core.errors import InputError
from ..core.settings import Key, Settings
from ..store.files import make_folder, storing
from ..store.locks import locked
from ..store.paths import RunFolder, SessionFolder
from ..store.roster import roster_of
from .message import Content
from .options import OPTIONS


def key_of(text: str, prompts: Sequence[str], content: Content, cwd: str, given: Mapping[str, object]) -> Key:
    if not text:
        raise InputError("--idempotency-key is empty")
    of_content = _digest([content.text, content.images])
    modelless, promptless = modelless_digest(prompts, cwd, given), request_digest((), cwd, given)
    return Key(text, request_digest(prompts, cwd, given), of_content, modelless, promptless)


def request_digest(prompts: Sequence[str], cwd: str, given: Mapping[str, object]) -> str:
    """A digest of the request. An option at its default is left out, so that a new option changes no digest."""

    def counts(name: str, value: object) -> bool:
        return {"set": bool(value), "given": value is not None, "never": False}[OPTIONS[name].digest]

    return _digest([list(prompts), cwd, {name: value for name, value in given.items() if counts(name, value)}])


def modelless_digest(prompts: Sequence[str], cwd: str, given: Mapping[str, object]) -> str:
    """This tells a task whose model alone was changed from one that is another."""
    return request_digest(prompts, cwd, {**given, "provider": None, "model": None, "thinking": None})


def _digest(value: object) -> str:
    import hashlib  # It loads OpenSSL, and most spawns have no key.

    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:32]


def by_key(session: SessionFolder) -> dict[str, list[tuple[RunFolder, Settings]]]:
    """The session's runs that have a key, the newest first. A key has several only while `batch` replaces a run."""
    found = defaultdict[str, list[tuple[RunFolder, Settings]]](list)
    for run, settings in sorted(roster_of(session.home).of(session), key=lambda each: -each[1].created_at):
        if settings.key:
            found[settings.key.text].append((run, settings))
    return dict(found)


@contextmanager
def spawning_with_keys(session: SessionFolder) -> Iterator[dict[str, list[tuple[RunFolder, Settings]]]]:
    """Other spawns with a key wait for the block, and so see its outcome."""
    with storing(session.path):
        make_folder(session.path)
    with locked(f"{session.path}/keys.lock"):
        yield by_key(session)


def check_same(key: Key, run: RunFolder, theirs: Key | None) -> None:
    if not theirs or (theirs.request, theirs.content) != (key.request, key.content):
        raise InputError(f"the key {key.text!r} belongs to {run.handle}, which has another task; use another key")
