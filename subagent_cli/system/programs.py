"""Starting a program for a child: its Pi, a check, a reviewer."""

import subprocess
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..store.paths import RunFolder
from .processes import MARK, note_session


class Program(NamedTuple):
    arguments: Sequence[str]
    folder: str
    environment: Mapping[str, str]
    umask: int = -1


def start(run: RunFolder, program: Program, **streams: Any) -> subprocess.Popen[bytes]:
    """It carries the run's mark, and so is found even if it outlives the worker."""
    environment = {**program.environment, MARK: run.handle}
    process = subprocess.Popen(program.arguments, cwd=program.folder, env=environment, umask=program.umask, **streams)
    if streams.get("start_new_session"):
        note_session(run, process.pid)
    return process
