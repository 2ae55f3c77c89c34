"""A command that runs beside the worker's loop, such as a reviewer."""

import os
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ..pi.leftovers import end_session
from ..store.paths import RunFolder
from .loop import Loop

_KEPT = 1 << 16


class Job:
    """Its end wakes the loop through SIGCHLD. It carries the run's mark, so it is found if it outlives the worker."""

    def __init__(
        self,
        loop: Loop,
        run: RunFolder,
        command: Sequence[str],
        *,
        cwd: str,
        environment: Mapping[str, str],
        umask: int = -1,
        input: bytes = b"",
        with_stderr: bool = True,
    ) -> None:
        self.started_at = time.monotonic()
        self._loop, self._tail = loop, b""
        with tempfile.TemporaryFile(dir=run.path) as source:
            source.write(input)
            source.seek(0)
            self._process = subprocess.Popen(
                command,
                cwd=cwd,
                env={**environment, "SUBAGENT_RUN": run.handle},
                umask=umask,
                stdin=source,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT if with_stderr else subprocess.DEVNULL,
                start_new_session=True,
            )
        assert self._process.stdout
        self._pipe = self._process.stdout
        os.set_blocking(self._pipe.fileno(), False)
        loop.watch(self._pipe.fileno(), self._read)

    @property
    def output(self) -> str:
        """The end of what it printed."""
        return self._tail.decode(errors="replace")

    def status(self) -> int | None:
        """Its exit status, once it has ended."""
        if self._process.poll() is not None:
            self.end()
        return self._process.returncode

    def end(self) -> None:
        """Kill it, and whatever it left in its session."""
        if not self._pipe.closed:
            end_session(self._process.pid)
            self._process.wait()
            self._read()
            self._loop.ignore(self._pipe.fileno())
            self._pipe.close()

    def _read(self) -> None:
        with suppress(BlockingIOError):
            data = os.read(self._pipe.fileno(), 1 << 20)
            self._tail = (self._tail + data)[-_KEPT:]
            if not data:
                self._loop.ignore(self._pipe.fileno())
