"""A command that runs beside the worker's loop, such as a reviewer."""

import os
import subprocess
import time
from collections.abc import Generator
from contextlib import suppress
from typing import NamedTuple

from ...core.errors import RunError
from ...store.paths import RunFolder
from ...system.loop import Loop
from ...system.processes import end_session
from ...system.programs import Program, start
from .activity import TurnClock

_KEPT, _OUTPUT_SHOWN = 1 << 16, 4000


class Job:
    """Its end wakes the loop through SIGCHLD."""

    def __init__(
        self, loop: Loop, run: RunFolder, program: Program, *, input: bytes = b"", with_stderr: bool = True
    ) -> None:
        import tempfile  # It would add to the memory of every worker.

        self.started_at = time.monotonic()
        self._loop, self._tail = loop, b""
        with tempfile.TemporaryFile(dir=run.path) as source:
            source.write(input)
            source.seek(0)
            errors = subprocess.STDOUT if with_stderr else subprocess.DEVNULL
            streams = {"stdin": source, "stdout": subprocess.PIPE, "stderr": errors}
            self._process = start(run, program, start_new_session=True, **streams)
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


class Jobs(NamedTuple):
    """The commands that verify an answer."""

    loop: Loop
    folder: RunFolder
    activity: TurnClock

    def run(self, activity: str, program: Program, input: bytes = b"") -> Generator[float, None, tuple[int, str]]:
        """Its status and the end of its output. Closing the generator ends it."""
        try:
            job = Job(self.loop, self.folder, program, input=input)
        except OSError as error:
            raise RunError(f"cannot check the answer in {program.folder}: {error.strerror}") from error
        try:
            self.activity.note(activity)
            while (status := job.status()) is None:
                yield float("inf")
                self.activity.note(activity)
        finally:
            job.end()
        return status, job.output[-_OUTPUT_SHOWN:].strip()
