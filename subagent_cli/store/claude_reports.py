"""Which reports a Claude Code conversation has been given. Each hook is a new process, and knows only this."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field

from .files import read_file, replace_file, storing
from .locks import locked
from .paths import SessionFolder


@dataclass
class ReportsGiven:
    process: str | None = None
    """The Claude that has the conversation now, if one does."""
    is_working: bool = False
    last_hook: float = 0.0
    arrived: list[str] = field(default_factory=list)
    given: list[str] = field(default_factory=list)
    """The reports that went to that Claude, which may be killed before it stores them."""
    gaps: list[list[float]] = field(default_factory=list)
    """The times between a Claude's last hook and the next one's first. What a tool printed then was lost."""


def reports_path(session: SessionFolder, conversation: str) -> str:
    return f"{session.path}/claude-{os.path.basename(session.home.session(conversation).path)}"


@contextmanager
def reports_given(session: SessionFolder, conversation: str) -> Iterator[ReportsGiven]:
    """The record is locked for the block, and stored again if that changes it."""
    path = reports_path(session, conversation)
    with storing(path), locked(f"{path}.lock"):
        record = ReportsGiven()
        with suppress(FileNotFoundError, ValueError, TypeError):  # Without it, the transcript decides.
            record = ReportsGiven(**json.loads(read_file(f"{path}.json")))
        before = asdict(record)
        yield record
        if asdict(record) != before:
            replace_file(f"{path}.json", json.dumps(asdict(record)).encode(), durable=False)
