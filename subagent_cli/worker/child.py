"""One launch of Pi: its process, and what the worker has told its bridge."""

import os
import re
import subprocess
import time
from contextlib import suppress
from typing import Any

from ..core.errors import RunError
from ..pi import command
from ..store import locks
from ..store.files import open_private
from ..store.handoff import Handoff
from ..store.paths import RunFolder
from ..store.settings import Settings
from .loop import Peer

_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Child:
    def __init__(self, run: RunFolder, settings: Settings, handoff: Handoff) -> None:
        self.run = run
        self.started_at = time.monotonic()
        self.bridge: Peer | None = None
        self.ready = False
        """It takes messages: it has started, and is not reloading."""
        self.has_started = False
        self.working = False
        """It was given something to do, or began something by itself, since it last settled."""
        self.handed: set[str] = set()
        self.was_stuck = False
        self.must_restart = False
        self.lengths: list[int] = []
        """The transcript's, at the last few settles."""
        self.aborted_at: float | None = None
        self.notice: str | None = None
        self.footer: str | None = None
        self.goal: str | None = None

        if not os.path.isdir(settings.cwd):
            raise RunError(f"its folder {settings.cwd} is gone")
        for path in settings.all_mandatory:
            from ..pi.packages import missing_part

            if missing := missing_part(path):
                raise RunError(f"the mandatory extension {missing} is missing")
        environment = command.environment(run, settings, handoff.environment)
        if settings.all_excluded:
            from ..pi.exclusions import without_excluded

            settings = without_excluded(settings, environment)
        # Pi inherits this lock, so the transcript stays taken even if Pi outlives the worker.
        if (lock := locks.acquire(run.pi_lock, timeout=1)) is None:
            raise RunError(f"another Pi still has {run.transcript}")
        try:
            with open(open_private(run.pi_log, os.O_WRONLY | os.O_TRUNC), "wb") as log:
                self.process = subprocess.Popen(
                    command.arguments(run, settings),
                    cwd=settings.cwd,
                    env=environment,
                    umask=handoff.umask,
                    stderr=log,
                    pass_fds=[lock],
                )
        except OSError as error:
            raise RunError(f"cannot run {settings.pi}: {error.strerror}") from error
        finally:
            os.close(lock)

    def tell(self, kind: str, **fields: Any) -> None:
        if self.bridge:
            self.bridge.send({"type": kind, **fields})

    def end(self, grace: float) -> None:
        """Ask Pi to leave, so that it writes down a partial reply, and kill it if it has not after `grace` seconds."""
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(grace)
        self.process.kill()
        self.process.wait()
        if self.bridge:
            self.bridge.close()

    def last_words(self) -> str:
        """The end of what Pi wrote to its standard error, or else how it ended."""
        with open(self.run.pi_log, "rb") as log:
            log.seek(max(0, os.fstat(log.fileno()).st_size - 1500))
            words = " ".join(_COLOUR.sub("", log.read().decode(errors="replace")).split())
        if self.was_stuck:
            return words or "it would not start on a message, as when it cannot write its transcript"
        code = self.process.returncode
        return words or (f"killed by signal {-code}" if code < 0 else f"exit status {code}")
