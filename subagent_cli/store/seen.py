"""Whether a person has looked at a run since it last did anything."""

from contextlib import suppress

from ..core.errors import SubagentError
from .bell import ring
from .files import read_file, replace_file
from .journal import Journal
from .paths import RunFolder


def mark_seen(run: RunFolder) -> None:
    with suppress(OSError, SubagentError):  # It only stays in the box for longer.
        if not is_seen(run):
            replace_file(run.seen, _moment(run), durable=False)
            ring(run)


def is_seen(run: RunFolder) -> bool:
    try:
        return read_file(run.seen) == _moment(run)
    except (OSError, SubagentError):
        return False


def _moment(run: RunFolder) -> bytes:
    return repr(Journal(run).refresh().activity.last_at).encode()
