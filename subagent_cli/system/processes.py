"""Ending a child's processes, wherever they went. Pi's tools outlive it, each in a process group of its own.

psutil is imported where it is used, since a worker that is only queued has no need of it.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Container
from contextlib import suppress
from typing import TYPE_CHECKING

from ..store.files import open_private, read_file
from ..store.locks import is_held
from ..store.paths import RunFolder, SessionFolder

if TYPE_CHECKING:
    from psutil import Process

MARK, APART = "SUBAGENT_RUN", "SUBAGENT_NOTIFYING"
WORKER_MODULE, HOLDER_MODULE = "subagent_cli.runtime.worker", "subagent_cli.runtime.holder"
RESTART_MODULE, LANDER_MODULE = "subagent_cli.runtime.restart", "subagent_cli.verbs.land_plan"
_STDERR = 2
_LOGIN_TIME = 15.0  # Pi gives a renewal up after that.
_CLOCK_SLACK = 3.0
_UNSEEN_END = 600.0


def find_leftovers(run: RunFolder) -> list[Process]:
    """The processes that carry the run's mark, are in one of its sessions or were adopted, and their descendants."""
    found = [*_matching(lambda process: process.environ().get(MARK) == run.handle), *_in_sessions(run), *_adopted(run)]
    pids = {process.pid for process in found}
    for process in list(found):
        with if_still_there():
            if process.ppid() not in pids:  # Each call reads every process, so it is made only for those at the top.
                found += process.children(recursive=True)
    return [process for process in set(found) if process.pid != os.getpid()]


def note_session(run: RunFolder, leader: int) -> None:
    _note(run, f"{leader} began {time.time()}")


def note_orphan(run: RunFolder, pid: int) -> None:
    """Unless it comes from the user's own command, which is no process of the run's."""
    import psutil

    with if_still_there():
        if APART not in (process := psutil.Process(pid)).environ():
            _note(run, f"{pid} adopted {process.create_time()}")


def _note(run: RunFolder, line: str) -> None:
    with suppress(OSError), open(open_private(run.sessions, os.O_WRONLY | os.O_APPEND), "w") as file:
        file.write(f"{line}\n")


def _adopted(run: RunFolder) -> list[Process]:
    import psutil

    found = []
    with suppress(OSError):
        for pid, birth in re.findall(rb"(?m)^(\d+) adopted (\d+\.?\d*)$", read_file(run.sessions)):
            with if_still_there():
                if abs((process := psutil.Process(int(pid))).create_time() - float(birth)) < _CLOCK_SLACK:
                    found.append(process)
    return found


def is_same_session(began: float, ended: float | None, oldest_birth: float, *, has_leader: bool) -> bool:
    """Its id is free for another once all its processes are gone. One that is ours has a process from those days."""
    latest = began if has_leader else ended or began + _UNSEEN_END
    return began - _CLOCK_SLACK <= oldest_birth <= latest + _CLOCK_SLACK


def _in_sessions(run: RunFolder) -> list[Process]:
    """This needs no environment, which macOS hides for its own programs, and `env -i` clears."""
    times: dict[int, dict[str, float]] = {}
    with suppress(OSError):
        for leader, what, at in re.findall(rb"(?m)^(\d+) (began|ended) (\d+\.?\d*)$", read_file(run.sessions)):
            times[int(leader)] = (times.get(int(leader), {}) if what == b"ended" else {}) | {what.decode(): float(at)}
    if not times:
        return []
    births: dict[int, dict[Process, float]] = {}
    for process in _members(times):
        with if_still_there():
            births.setdefault(os.getsid(process.pid), {})[process] = process.create_time()
    found: list[Process] = []
    for session, members in births.items():
        began, ended = times.get(session, {}).get("began"), times.get(session, {}).get("ended")
        has_leader = any(each.pid == session for each in members)
        if not (began and members and _since_boot(began)):
            continue
        if is_same_session(began, ended, min(members.values()), has_leader=has_leader):
            found += members
    return found


def _since_boot(moment: float) -> bool:
    """Ids start afresh at a boot, and in a new container."""
    import psutil

    with if_still_there():
        return moment > psutil.Process(1).create_time() - _CLOCK_SLACK
    return moment > psutil.boot_time()


def renewing_login(run: RunFolder) -> Process | None:
    """The run's Pi, if it is in the middle of renewing a login, and can still finish that."""
    if os.path.exists(run.renewing):
        with if_still_there(), suppress(ValueError):
            since, pid = os.stat(run.renewing).st_mtime, int(read_file(run.renewing))
            for pi in _matching(lambda process: process.pid == pid and process.status() != "stopped"):
                if _is_running(pi) and pi.create_time() < since + _CLOCK_SLACK and time.time() < since + _LOGIN_TIME:
                    return pi
    return None


def await_login(run: RunFolder) -> None:
    """Call this before killing a Pi. A refresh token works once, so Pi must store the next. Its tools end now."""
    if not (pi := renewing_login(run)):
        return
    with if_still_there():
        pi.terminate()
        spared = [pi, *pi.parents()]
        kill([process for process in find_leftovers(run) if process not in spared])
    deadline = time.monotonic() + _LOGIN_TIME
    while renewing_login(run) and time.monotonic() < deadline:
        time.sleep(0.05)


def end_leftovers(run: RunFolder) -> None:
    """Several rounds catch what was forked meanwhile."""
    await_login(run)
    for _ in range(10):
        if not kill(find_leftovers(run)):
            break
    with suppress(OSError):
        os.unlink(run.sessions)
    # macOS reads a process's environment from behind its arguments, which Pi overwrites with its title.
    if is_held(run.pi_lock):
        log = (os.path.realpath(run.pi_log), _STDERR)
        kill(_matching(lambda process: any((file.path, file.fd) == log for file in process.open_files())))


def end_session(leader: int) -> None:
    """Kill the others in a POSIX session. `timeout` and shells make process groups of their own within it."""
    for _ in range(10):
        if not kill([process for process in _members([leader]) if process.pid != os.getpid()]):
            return


def end_own(patience: float) -> None:
    """Ask this process's children to end. Those in a session of their own see to their own end."""
    import psutil

    children = psutil.Process().children(recursive=True)
    own = [process for process in _members([os.getsid(0)]) if process in children]
    for process in own:
        with if_still_there():
            process.terminate()
    deadline = time.monotonic() + patience
    while any(map(_is_running, own)) and time.monotonic() < deadline:
        time.sleep(0.005)
    kill(own)


def end_worker(run: RunFolder) -> None:
    kill(_matching(lambda process: _is_worker(process.cmdline(), run)))


def worker_folders() -> set[str]:
    """The folder of each run that has a worker. A shell that waits to become one does not count."""
    import psutil

    found = set()
    for pid in psutil.pids():
        with if_still_there():
            if (words := psutil.Process(pid).cmdline())[-2:-1] == [WORKER_MODULE] and words[0] != "/bin/sh":
                found.add(words[-1])
    return found


def wake_holder(session: SessionFolder) -> None:
    """Have the session's holder go on, if it has been suspended."""

    def is_suspended_holder(process: Process) -> bool:
        return (
            process.status() == "stopped"
            and (words := process.cmdline())[-1:] == [session.path]
            and HOLDER_MODULE in words
        )

    for holder in _matching(is_suspended_holder):
        with if_still_there():
            holder.resume()


def _is_worker(words: list[str], run: RunFolder) -> bool:
    return words[-3:-2] == ["-m"] and words[-2].startswith("subagent_cli.") and words[-1] == run.path


def run_of(process: Process) -> str | None:
    """The handle of the run whose tool, set-up or check has started it. What Pi's extensions start does not count."""
    import psutil

    with if_still_there():
        if psutil.Process(os.getsid(process.pid)).cmdline()[-2:-1] == [WORKER_MODULE]:
            return None
    with if_still_there():
        for each in (process, *process.parents()):  # A server may have overwritten its environment with a title.
            if each.cmdline()[-2:-1] == [WORKER_MODULE]:
                return os.path.basename(each.cmdline()[-1])
            if handle := each.environ().get(MARK):
                return handle
    return None


def agents_variable(name: str) -> str | None:
    """A variable of the agent in whose shell this process runs, which is the nearest ancestor with no `AI_AGENT`."""
    import psutil

    with if_still_there():
        for process in psutil.Process().parents():
            if "AI_AGENT" not in (environment := process.environ()):
                return environment.get(name)
    return None


def kill(processes: list[Process]) -> bool:
    processes = [process for process in processes if _is_running(process)]
    for process in processes:
        with if_still_there():
            process.kill()
    deadline = time.monotonic() + 0.3
    while any(map(_is_running, processes)) and time.monotonic() < deadline:
        time.sleep(0.005)
    return bool(processes)


def _matching(test: Callable[[Process], bool]) -> list[Process]:
    import psutil

    found = []
    for pid in psutil.pids():
        with if_still_there():
            if test(process := psutil.Process(pid)):
                found.append(process)
    return found


def _members(sessions: Container[int]) -> list[Process]:
    """Asking for a session is one system call, where psutil reads a file for each process."""
    import psutil

    found = []
    for pid in psutil.pids():
        with if_still_there():
            if os.getsid(pid) in sessions:
                found.append(psutil.Process(pid))
    return found


def has_ended(pid: int) -> bool:
    import psutil

    with if_still_there():
        return not _is_running(psutil.Process(pid))
    return True


def _is_running(process: Process) -> bool:
    """A zombie has ended, though nobody may ever reap it."""
    with if_still_there():
        return process.is_running() and process.status() != "zombie"
    return False


def if_still_there() -> suppress:
    """A process may end at any moment, or be another user's."""
    import psutil

    return suppress(psutil.Error, OSError)
