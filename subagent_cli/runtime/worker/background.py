"""What a child has left running in the background."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from itertools import takewhile
from typing import TYPE_CHECKING

from ...store.paths import RunFolder
from ...system.processes import find_leftovers, if_still_there, kill

if TYPE_CHECKING:
    from psutil import Process

_PLAIN_WORD = re.compile(r"[\w./-]{1,24}")
_WORDS_SHOWN = 4


def background_jobs(run: RunFolder, pi: int) -> list[Process]:
    """The processes whose shell has ended. In a sandbox, those become children of its first process."""
    leftovers = {process.pid: process for process in find_leftovers(run)}
    jobs = []
    for process in leftovers.values():
        with if_still_there():
            parent = leftovers.get(process.ppid())
            is_adopted = parent is None or _is_sandbox(run, parent)
            if is_adopted and process.pid != pi and process.cmdline() and not _serves_tools(run, process):
                jobs.append(process)
    return sorted(jobs, key=lambda process: process.pid)


def end_job_of(run: RunFolder, pi: int, pid: int) -> list[str]:
    """End the job that this process is part of, which might otherwise start it again. Returns the job's name."""
    for job in background_jobs(run, pi):
        with if_still_there():
            if pid in (each.pid for each in (job, *job.children(recursive=True))):
                names = names_of([job])
                kill([job, *job.children(recursive=True)])
                return names
    return []


def names_of(jobs: list[Process]) -> list[str]:
    """The start of each command. The rest could hold a key."""
    names = []
    for job in jobs:
        with if_still_there():
            program, *words = job.cmdline() or [job.name()]
            plain = takewhile(_PLAIN_WORD.fullmatch, [*program.split(" ")[1:], *words][: _WORDS_SHOWN - 1])
            names.append(" ".join([os.path.basename(program.split(" ")[0]), *plain]))
    return list(dict.fromkeys(names))


def cpu_seconds(jobs: list[Process]) -> dict[Process, float]:
    """The CPU time of each job, with that of all that it has started."""
    used = {}
    for job in jobs:
        with if_still_there():
            family = [job, *job.children(recursive=True)]
            used[job] = sum(map(_own_seconds, family))
    return used


def _own_seconds(process: Process) -> float:
    with if_still_there():
        return sum(process.cpu_times()[:4])  # The last two are those of its children that have ended.
    return 0.0


def is_pi(process: Process) -> bool:
    """Pi, or a wrapper of it. It does something even while a command hangs, such as drawing a timer."""
    return process.pid != os.getpid() and os.getsid(process.pid) == os.getsid(0) and _has_terminal(process)


def runs_calls(run: RunFolder, process: Process) -> bool:
    """Whether it is Pi, or carries out Pi's tools in the sandbox."""
    return is_pi(process) or (_serves_tools(run, process) and not _is_sandbox(run, process))


def _has_terminal(process: Process) -> bool:
    """What Pi starts, such as an MCP server, has pipes instead."""
    with suppress(OSError):
        return os.path.samefile(f"/proc/{process.pid}/fd/1", "/proc/self/fd/1")
    return process.ppid() == os.getpid()


def _is_sandbox(run: RunFolder, process: Process) -> bool:
    return process.name() == "bwrap" and _serves_tools(run, process)


def _serves_tools(run: RunFolder, process: Process) -> bool:
    return any(word.startswith(f"{run.path}/tools.") for word in process.cmdline())
