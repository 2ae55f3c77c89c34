"""Starting a program for a child: its Pi, a check, a reviewer."""

import os
import subprocess
import sys
from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from typing import IO, Any, NamedTuple

from ..core.calls import Exit
from ..store.paths import RunFolder
from .processes import MARK, note_session
from .silence import Silence


class Program(NamedTuple):
    arguments: Sequence[str]
    folder: str
    environment: Mapping[str, str]
    umask: int = -1


_KEEPER = os.path.join(os.path.dirname(__file__), "keeper.py")
_started: list[subprocess.Popen[bytes]] = []


def start(run: RunFolder, program: Program, **streams: Any) -> subprocess.Popen[bytes]:
    """It carries the run's mark, and so is found even if it outlives the worker."""
    process = start_unmarked(program._replace(environment={**program.environment, MARK: run.handle}), **streams)
    if streams.get("start_new_session"):
        note_session(run, process.pid)
    return process


def start_unmarked(program: Program, **streams: Any) -> subprocess.Popen[bytes]:
    """A worker starts nothing in the background but through this, or it would take that for an orphan."""
    options = {"cwd": program.folder, "env": program.environment, "umask": program.umask, **streams}
    process: subprocess.Popen[bytes] = subprocess.Popen(program.arguments, **options)
    _started[:] = [*(each for each in _started if each.returncode is None), process]
    return process


def running() -> set[int]:
    """The ids of the programs whose status nobody has asked for yet."""
    return {process.pid for process in _started if process.returncode is None}


def run_kept(run: RunFolder, program: Program, output: IO[bytes], max_quiet: float) -> Generator[float, None, Exit]:
    """The output stays in its file. Nothing that it starts outlasts it, or this process."""
    kept = program._replace(arguments=[sys.executable, "-I", "-S", _KEEPER, *program.arguments])
    silence, printed = Silence(run, max_quiet), 0
    with start(run, kept, stdin=subprocess.PIPE, stdout=output, stderr=output, start_new_session=True) as process:
        while not silence.is_too_long():
            with suppress(subprocess.TimeoutExpired):
                return Exit(process.wait(0.1), "")
            if printed != (printed := os.fstat(output.fileno()).st_size):
                silence.end()
            yield 0.0
    return Exit(process.returncode, "", max_quiet)
