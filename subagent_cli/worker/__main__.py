"""`python -m subagent_cli.worker RUN_FOLDER`, as tmux starts it.

All of the package that a worker will ever run is loaded here, since an upgrade may replace it at any time.
"""

import gc
import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..store.handoff import Handoff
    from ..store.journal import Journal
    from ..store.settings import Settings
    from .surroundings import Surroundings


def main() -> None:
    with suppress(OSError):  # A traceback would go with the pane.
        log = os.open(f"{sys.argv[1]}/worker.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        os.dup2(log, 2)
        os.close(log)
    gc.disable()  # Importing makes many objects and no garbage.
    from .worker import serve

    gc.freeze()
    gc.enable()
    serve(sys.argv[1], _surroundings)


def _surroundings(journal: "Journal", settings: "Settings", handoff: "Handoff") -> "Surroundings":
    """A worker without a sandbox is spared its memory."""
    from .surroundings import Surroundings

    if not settings.sandbox:
        return Surroundings(journal, settings, handoff)
    from .confinement import Confinement

    return Confinement(journal, settings, handoff)


main()
