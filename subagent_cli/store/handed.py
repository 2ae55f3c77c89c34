"""Which reports a Claude Code conversation has been handed. Each hook is a new process, and knows only this."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field

from .files import read_file, replace_file, storing
from .locks import locked
from .paths import SessionFolder


@dataclass
class Handed:
    process: str | None = None
    """The Claude that has the conversation now, if one does."""
    is_working: bool = False
    last_hook: float = 0.0
    arrived: list[str] = field(default_factory=list)
    given: list[str] = field(default_factory=list)
    """These went to that Claude, which may be killed before it stores them."""
    gaps: list[list[float]] = field(default_factory=list)
    """The times between a Claude's last hook and the next one's first. What a tool printed then was lost."""


def handed_path(session: SessionFolder, conversation: str) -> str:
    return f"{session.path}/claude-{os.path.basename(session.home.session(conversation).path)}"


@contextmanager
def handed(session: SessionFolder, conversation: str) -> Iterator[Handed]:
    """Locked, and stored again if it has changed."""
    path = handed_path(session, conversation)
    with storing(path), locked(f"{path}.lock"):
        record = Handed()
        with suppress(FileNotFoundError, ValueError, TypeError):  # Without it, the transcript decides.
            record = Handed(**json.loads(read_file(f"{path}.json")))
        before = asdict(record)
        yield record
        if asdict(record) != before:
            replace_file(f"{path}.json", json.dumps(asdict(record)).encode(), durable=False)
