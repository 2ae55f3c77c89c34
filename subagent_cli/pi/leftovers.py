"""Ending a child's processes, wherever they went. Pi's tools outlive it, each in a process group of its own."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

import psutil

from ..store.locks import is_held
from ..store.paths import RunFolder

WORKER_MODULE = "subagent_cli.worker"
_STDERR = 2


def find_leftovers(run: RunFolder) -> list[psutil.Process]:
    """The processes that carry the run's mark, and their descendants, which may have dropped it."""
    found = _matching(lambda process: process.environ().get("SUBAGENT_RUN") == run.handle)
    # Each call reads every process, so it is made only for those at the top.
    for process in [each for each in found if not _has_parent_in(each, found)]:
        with suppress(psutil.Error):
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
    """Kill a worker that does not respond."""
    kill(_matching(lambda process: process.cmdline()[-2:] == [WORKER_MODULE, run.path]))


def _matching(test: Callable[[psutil.Process], bool]) -> list[psutil.Process]:
    found = []
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            if test(process := psutil.Process(pid)):
                found.append(process)
    return found


def kill(processes: list[psutil.Process]) -> bool:
    processes = [process for process in processes if _is_running(process)]
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    deadline = time.monotonic() + 0.3
    while any(map(_is_running, processes)) and time.monotonic() < deadline:
        time.sleep(0.005)
    return bool(processes)


def _has_parent_in(process: psutil.Process, others: list[psutil.Process]) -> bool:
    with suppress(psutil.Error):
        return process.ppid() in {other.pid for other in others}
    return False


def _is_running(process: psutil.Process) -> bool:
    """A zombie has ended, though nobody may ever reap it."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
