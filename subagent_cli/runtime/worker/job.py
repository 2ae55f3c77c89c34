"""A command that runs beside the worker's loop, such as a reviewer."""

import os
import subprocess
from collections.abc import Generator
from contextlib import suppress
from typing import NamedTuple

from ...core.calls import Exit, silent_for
from ...core.errors import RunError
from ...core.events import Intervened
from ...store.journal import Journal
from ...store.paths import RunFolder
from ...system import clock
from ...system.loop import Loop
from ...system.processes import end_session
from ...system.programs import Program, start
from ...system.silence import Silence
from .activity import TurnClock
from .background import is_pi

_KEPT = 1 << 16


class Job:
    """Its end wakes the loop through SIGCHLD."""

    def __init__(
        self,
        loop: Loop,
        run: RunFolder,
        program: Program,
        *,
        input: bytes = b"",
        with_stderr: bool = True,
        max_quiet: float = 0.0,
    ) -> None:
        import tempfile  # It would add to the memory of every worker.

        self.started_at = clock.now()
        self._loop, self._tail, self._max_quiet = loop, b"", max_quiet
        self._silence = Silence(run, max_quiet, is_pi)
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

    def exit(self) -> Exit | None:
        """How it has ended, once it has. One that is silent for too long is ended here."""
        if (status := self.status()) is not None:
            return Exit(status, self.output)
        if not self._silence.is_too_long():
            self._loop.passed(self._silence.next_look)
            return None
        self.end()
        return Exit(self._process.returncode, self.output, self._max_quiet)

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
            self._silence.end()
            if not data:
                self._loop.ignore(self._pipe.fileno())


class Jobs(NamedTuple):
    """The commands that verify an answer."""

    loop: Loop
    journal: Journal
    activity: TurnClock
    max_quiet: float

    def run(self, activity: str, program: Program, input: bytes = b"") -> Generator[float, None, Exit]:
        """Closing the generator ends it."""
        try:
            job = Job(self.loop, self.journal.run, program, input=input, max_quiet=self.max_quiet)
        except OSError as error:
            raise RunError(f"cannot check the answer in {program.folder}: {error.strerror}") from error
        try:
            self.activity.note(activity)
            while not (ended := job.exit()):
                yield float("inf")
                self.activity.note(activity)
        finally:
            job.end()
        self.note_cut(activity, ended)
        return ended

    def note_cut(self, activity: str, ended: Exit) -> None:
        if ended.quiet:
            self.journal.append(Intervened("cut", f"a command was ended, since {silent_for(ended.quiet)}: {activity}"))
