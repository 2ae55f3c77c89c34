"""One launch of Pi: its process."""

import os
import re
import subprocess
from contextlib import suppress

from ...core.errors import RunError
from ...core.settings import Settings
from ...pi import bridge_files, command
from ...pi.exclusions import without_excluded
from ...pi.packages import first_missing
from ...store import locks
from ...store.files import open_private
from ...store.paths import RunFolder
from ...system import clock
from ...system.processes import await_login
from ...system.programs import start
from .surroundings import Surroundings

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Child:
    def __init__(self, run: RunFolder, settings: Settings, surroundings: Surroundings) -> None:
        self._run = run
        self.started_at = clock.now()
        if not os.path.isdir(settings.cwd):
            raise RunError(f"the run's folder {settings.cwd} is gone")
        if missing := first_missing(settings.all_mandatory):
            raise RunError(f"the mandatory extension {missing} is missing")
        bridge = bridge_files.lay_out(run.session.home)
        if settings.all_excluded:
            settings = without_excluded(run, settings, surroundings.program([]), bridge)
        # Pi inherits this lock, so the transcript stays taken even if Pi outlives the worker.
        if (lock := locks.acquire(run.pi_lock, timeout=1)) is None:
            raise RunError(f"another Pi process is still using {run.transcript}")
        try:
            pi = surroundings.program(command.arguments(run, settings, bridge))
            with open(open_private(run.pi_log, os.O_WRONLY | os.O_TRUNC), "wb") as log:
                self.process = start(run, pi, stderr=log, pass_fds=[lock])
        except OSError as error:
            raise RunError(f"cannot run {settings.pi}: {error.strerror}") from error
        finally:
            os.close(lock)

    def end(self, grace: float) -> None:
        """Ask Pi to leave, so that it writes down a partial reply, and kill it if it has not after `grace` seconds."""
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(grace)
        await_login(self._run)
        self.process.kill()
        self.process.wait()

    def last_words(self, otherwise: str | None = None) -> str:
        """The end of what Pi wrote to its standard error, or else how it ended."""
        with open(self._run.pi_log, "rb") as log:
            log.seek(max(0, os.fstat(log.fileno()).st_size - 1500))
            words = " ".join(_COLOUR.sub("", log.read().decode(errors="replace")).split())
        code = self.process.returncode
        return words or otherwise or (f"killed by signal {-code}" if code < 0 else f"exit status {code}")
