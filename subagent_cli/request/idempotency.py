"""Making `spawn` safe to retry."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from ..core.errors import InputError
from ..store.files import entries, make_folder, storing
from ..store.locks import locked
from ..store.paths import RunFolder, SessionFolder, is_handle
from ..store.settings import Settings, readable
from .message import Content
from .options import OPTIONS


def fingerprint(prompts: Sequence[str], content: Content, cwd: str, given: Mapping[str, object]) -> str:
    """A digest of the request, and after a colon one of what its files held."""
    return f"{request_digest(prompts, cwd, given)}:{_digest(content)}"


def request_digest(prompts: Sequence[str], cwd: str, given: Mapping[str, object]) -> str:
    """Of the options as they were written. One at its default is left out, so that a new option changes no digest."""

    def counts(name: str, value: object) -> bool:
        return {"set": bool(value), "given": value is not None, "never": False}[OPTIONS[name].digest]

    return _digest([list(prompts), cwd, {name: value for name, value in given.items() if counts(name, value)}])


def modelless_digest(prompts: Sequence[str], cwd: str, given: Mapping[str, object]) -> str:
    """This tells a task whose model alone was changed from one that is another."""
    return request_digest(prompts, cwd, {**given, "provider": None, "model": None, "thinking": None})


def _digest(value: object) -> str:
    import hashlib  # It loads OpenSSL, and most spawns have no key.

    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:32]


class Keys:
    """A session's runs by their keys. Each run is read once, however many are spawned."""

    def __init__(self, session: SessionFolder) -> None:
        self._session, self._read = session, set[str]()
        self._runs: dict[str, tuple[RunFolder, Settings]] = {}
        self.replaced: list[RunFolder] = []
        """Those whose key a newer run has taken over."""

    def read(self) -> dict[str, tuple[RunFolder, Settings]]:
        names = set(entries(self._session.path))
        if self._read - names:
            self._runs = {key: each for key, each in self._runs.items() if each[0].handle in names}
        for run, settings in readable(map(self._session.run, filter(is_handle, names - self._read))):
            self.learn(run, settings)
        self._read = names
        return self._runs

    def learn(self, run: RunFolder, settings: Settings) -> None:
        self._read.add(run.handle)
        if not (key := settings.idempotency_key):
            return
        known = [(run, settings), *([self._runs[key]] if key in self._runs else [])]
        self._runs[key], *older = sorted(known, key=lambda each: each[1].created_at, reverse=True)
        self.replaced += (each for each, _ in older if each != self._runs[key][0])

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Other spawns with a key wait for the block, and so see its outcome."""
        with storing(self._session.path):
            make_folder(self._session.path)
        with locked(f"{self._session.path}/keys.lock"):
            self.read()
            yield

    def earlier_run(self, settings: Settings, but: RunFolder | None = None) -> RunFolder | None:
        """The run that has these settings' key, if they have one. Call it while `locked`."""
        if (key := settings.idempotency_key) == "":
            raise InputError("--idempotency-key is empty")
        run, theirs = self._runs.get(key or "", (None, settings))
        if run == but:
            return None
        if run and theirs.fingerprint != settings.fingerprint:
            raise InputError(f"the key {key!r} belongs to {run.handle}, which has another task; use another key")
        return run
