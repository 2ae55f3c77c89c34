"""`pauses.json`: the models that a session is not to call for now."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from ..core.failures import Fault
from ..core.routes import Pause
from .files import read_file, replace_file, storing
from .locks import locked
from .paths import SessionFolder


def read_pauses(session: SessionFolder) -> dict[str, Pause]:
    try:
        stored = json.loads(read_file(session.pauses))
        return {model: Pause(float(at), Fault(*fault), int(tries)) for model, (at, fault, tries) in stored.items()}
    except (FileNotFoundError, ValueError, TypeError, AttributeError):
        return {}


@contextmanager
def changing_pauses(session: SessionFolder) -> Iterator[dict[str, Pause]]:
    with storing(session.pauses), locked(f"{session.pauses}.lock"):
        pauses = dict(before := read_pauses(session))
        yield pauses
        if pauses != before:
            replace_file(session.pauses, json.dumps(pauses).encode())


def first_try_lock(session: SessionFolder, model: str) -> str:
    """Its holder is the run that tries the model first."""
    return f"{session.path}/first-try-{zlib.crc32(model.encode(errors='replace')):08x}.lock"
