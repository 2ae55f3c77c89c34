"""`python -m subagent_cli.runtime.worker RUN_FOLDER`, as tmux starts it.

All of the package that a worker will ever run is loaded here, since an upgrade may replace it at any time.
"""

from __future__ import annotations

import gc
import sys
from typing import TYPE_CHECKING

from .log import keep_tracebacks

if TYPE_CHECKING:
    from ...core.settings import Settings
    from ...store.journal import Journal
    from ..handoff import Handoff
    from .job import Jobs
    from .own_worktree import OwnWorktree
    from .surroundings import Surroundings
    from .worker import Equipment


def main() -> None:
    keep_tracebacks(sys.argv[1])
    gc.disable()  # Importing makes many objects and no garbage.
    from .worker import serve

    gc.freeze()
    gc.enable()
    serve(sys.argv[1], _equip)


def _equip(jobs: Jobs, journal: Journal, settings: Settings, handoff: Handoff) -> Equipment:
    """A run is spared the memory of the code for a worktree, a sandbox or a check, unless it has that."""
    own = preparation = proof = None
    if settings.worktree:
        own = _worktree(journal, settings, handoff)
    surroundings = _surroundings(journal, settings, handoff, own)
    if own:
        from .preparation import Preparation

        preparation = Preparation(jobs, settings, surroundings, own)
    if settings.must_prove:
        from .proof import Proof

        proof = Proof(jobs, journal, settings, surroundings, handoff)
    return surroundings, preparation, proof


def _worktree(journal: Journal, settings: Settings, handoff: Handoff) -> OwnWorktree:
    from .own_worktree import OwnWorktree

    return OwnWorktree(journal, settings, handoff.environment)


def _surroundings(journal: Journal, settings: Settings, handoff: Handoff, own: OwnWorktree | None) -> Surroundings:
    if not settings.sandbox:
        from .surroundings import Surroundings

        return Surroundings(journal, settings, handoff, own)
    from .confinement import Confinement, reviewed_run

    reviewed = reviewed_run(journal.run, settings)
    return Confinement(journal, settings, handoff, own, reviewed and _worktree(*reviewed, handoff))


main()
