"""Ending a child's processes, wherever they went. Pi's tools outlive it, each in a process group of its own.

psutil is imported where it is used, since a worker that is only queued has no need of it.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from ..store.locks import is_held
from ..store.paths import RunFolder

if TYPE_CHECKING:
    from psutil import Process

MARK = "SUBAGENT_RUN"
WORKER_MODULE = "subagent_cli.worker"
_STDERR = 2


def find_leftovers(run: RunFolder) -> list[Process]:
    """The processes that carry the run's mark, and their descendants, which may have dropped it."""
    found = _matching(lambda process: process.environ().get(MARK) == run.handle)
    pids = {process.pid for process in found}
    for process in list(found):
        with _if_still_there():
            if process.ppid() not in pids:  # Each call reads every process, so it is made only for those at the top.
                found += process.children(recursive=True)
    return [process for process in set(found) if process.pid != os.getpid()]


def end_leftovers(run: RunFolder) -> None:
    """Several rounds catch what was forked meanwhile."""
    for _ in range(10):
        if not kill(find_leftovers(run)):
            break
    # macOS reads a process's environment from behind its arguments, which Pi overwrites with its title.
    if is_held(run.pi_lock):
        log = (os.path.realpath(run.pi_log), _STDERR)
        kill(_matching(lambda process: any((file.path, file.fd) == log for file in process.open_files())))


def end_session(leader: int) -> None:
    """Kill a POSIX session. `timeout` and shells make process groups of their own within it."""
    for _ in range(10):
        if not kill(_matching(lambda process: os.getsid(process.pid) == leader)):
            return


def end_worker(run: RunFolder) -> None:
    kill(_matching(lambda process: process.cmdline()[-2:] == [WORKER_MODULE, run.path]))


def kill(processes: list[Process]) -> bool:
    processes = [process for process in processes if _is_running(process)]
    for process in processes:
        with _if_still_there():
            process.kill()
    deadline = time.monotonic() + 0.3
    while any(map(_is_running, processes)) and time.monotonic() < deadline:
        time.sleep(0.005)
    return bool(processes)


def _matching(test: Callable[[Process], bool]) -> list[Process]:
    import psutil

    found = []
    for pid in psutil.pids():
        with _if_still_there():
            if test(process := psutil.Process(pid)):
                found.append(process)
    return found


def _is_running(process: Process) -> bool:
    """A zombie has ended, though nobody may ever reap it."""
    with _if_still_there():
        return process.is_running() and process.status() != "zombie"
    return False


def _if_still_there() -> suppress:
    """A process may end at any moment, or be another user's."""
    import psutil

    return suppress(psutil.Error, OSError)
