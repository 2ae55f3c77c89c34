"""`python -m subagent_cli.worker RUN_FOLDER`, as tmux starts it."""

import gc
import os
import sys

# These describe the pane. Everything else comes from the command that launched the worker.
_PANE_VARIABLES = ("TMUX", "TMUX_PANE", "TERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "TERMINFO", "COLUMNS", "LINES")


def main() -> None:
    gc.disable()  # Importing makes many objects and no garbage.
    from ..store.handoff import receive_handoff
    from ..store.paths import RunFolder
    from .worker import Worker

    gc.freeze()
    gc.enable()
    run = RunFolder.at(sys.argv[1])
    if (received := receive_handoff(run)) is None:
        return
    handoff, lock, server = received
    pane = {name: os.environ[name] for name in _PANE_VARIABLES if name in os.environ}
    inherited = {name: value for name, value in handoff.environment.items() if name not in _PANE_VARIABLES}
    Worker(run, handoff._replace(environment=inherited | pane), lock, server).serve()


main()
