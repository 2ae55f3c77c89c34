"""Having the holder itself replaced if it is killed while no worker of a plan is there to notice."""

import subprocess
import sys
from contextlib import suppress

from ...store.paths import SessionFolder
from ...system.processes import RESTART_MODULE
from ..handoff import Handoff

# The holder writes a line when it leaves of its own accord. If it is killed, the input just ends.
_SCRIPT = 'read -r line || exec "$@"'


class Standby:
    """Each plan has a shell that waits, with the plan's environment."""

    def __init__(self, session: SessionFolder) -> None:
        self._session = session
        self._shells: dict[str, subprocess.Popen[bytes]] = {}

    def keep(self, plan: str, handoff: Handoff) -> None:
        if (shell := self._shells.get(plan)) and shell.poll() is None:
            return
        restart = [sys.executable, "-E", "-P", "-m", RESTART_MODULE, "--land", self._session.path, plan]
        with suppress(OSError):
            self._shells[plan] = subprocess.Popen(
                ["/bin/sh", "-c", _SCRIPT, "standby", *restart],
                stdin=subprocess.PIPE,
                env=handoff.environment,
                umask=handoff.umask,
            )

    def dismiss(self) -> None:
        for shell in self._shells.values():
            shell.communicate(b"\n")
