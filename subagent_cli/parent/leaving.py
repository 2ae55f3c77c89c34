"""What the leaving of a session's last parent does to its runs."""

from contextlib import suppress

from ..core import decisions
from ..core.errors import SubagentError
from ..store import parents
from ..store.journal import Journal
from ..store.locks import is_held
from ..store.paths import SessionFolder
from ..store.settings import load_settings
from ..store.sockets import poke


def dismiss_children(session: SessionFolder) -> int:
    """If no parent is left, have every worker leave. Returns how many runs are left with unfinished work."""
    interrupted = 0
    with parents.doorway(session):
        if parents.has_parent(session):
            return 0
        for run in session.runs():
            with suppress(SubagentError):
                if is_held(run.worker_lock) and not load_settings(run).family.outlive_parent:
                    journal = Journal(run)
                    journal.decide(decisions.dismiss, "its parent left")
                    interrupted += journal.state.is_active
                    poke(run)
    return interrupted
