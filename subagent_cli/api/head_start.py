"""What `subagent spawn` does before it loads Typer."""

from contextlib import suppress

from ..core.errors import SubagentError
from ..runtime import head_start
from ..store.files import MANY_FILES, allow_many_files
from ..system.caller import PROCESS
from .session import Session


def start_worker() -> None:
    allow_many_files(MANY_FILES)  # A tmux server that this starts keeps the limit, and has a file open for each pane.
    with suppress(SubagentError, OSError):  # The command itself will meet the same trouble, and name it.
        head_start.begin(PROCESS, PROCESS.home.session(Session().name))
