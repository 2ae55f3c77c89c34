"""Runs a command, and ends all that it started once it ends, or once whoever started this does.

It is run as a script, with a pipe for its standard input that its starter holds open.
"""

import os
import signal
import sys
import threading
from contextlib import suppress

_SET_CHILD_SUBREAPER = 36


def main() -> None:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    no_input = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)]
    ignored = (signal.SIGPIPE, signal.SIGXFSZ)  # By Python, and the command would inherit that.
    command = os.posix_spawn(
        sys.argv[1], sys.argv[1:], os.environ, file_actions=no_input, setpgroup=0, setsigdef=ignored
    )
    threading.Thread(target=_end_with_starter, args=[command], daemon=True).start()
    while (ended := os.wait())[0] != command:
        pass
    _kill(-command)
    with suppress(OSError):
        while orphans := _children():
            for pid in orphans:
                _kill(pid)
                os.waitpid(pid, 0)
    if (status := os.waitstatus_to_exitcode(ended[1])) < 0:
        with suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status)


def _end_with_starter(command: int) -> None:
    os.read(0, 1)
    _kill(-command)


def _children() -> list[int]:
    with open(f"/proc/self/task/{os.getpid()}/children") as file:
        return [*map(int, file.read().split())]


def _kill(pid: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


if __name__ == "__main__":
    main()
