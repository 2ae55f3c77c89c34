"""`python -m subagent_cli.runtime.worker RUN_FOLDER`, as tmux starts it.

All of the package that a worker will ever run is loaded here, since an upgrade may replace it at any time.
"""

from __future__ import annotations

import gc
import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ...core.settings import Settings
    from ...store.journal import Journal
    from ...system.loop import Loop
    from ..handoff import Handoff
    from .preparation import Preparation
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
    serve(sys.argv[1], _equip)


def _equip(
    loop: Loop, journal: Journal, settings: Settings, handoff: Handoff
) -> tuple[Surroundings, Preparation | None]:
    """A run without a sandbox or a worktree is spared the memory of that code."""
    if settings.sandbox:
        from .confinement import Confinement as Kind
    else:
        from .surroundings import Surroundings as Kind  # type: ignore[assignment]
    if not settings.worktree:
        return Kind(journal, settings, handoff, None), None
    from .own_worktree import OwnWorktree
    from .preparation import Preparation

    own = OwnWorktree(journal, settings, handoff.environment)
    surroundings = Kind(journal, settings, handoff, own)
    return surroundings, Preparation(loop, journal, settings, surroundings, own)


main()
