"""Where the `subagent` command starts."""

import gc
import os
import sys
from contextlib import suppress

# With these, there is no run, or it may wait, or its session is not the usual one.
_NO_HEAD_START = {"-h", "--help", "--after", "--build-on", "--session"}


def main() -> None:
    if sys.argv[1:] == ["--pi-extension"]:  # The Pi package asks this at each start of Pi, so nothing is imported.
        print(os.path.join(os.path.dirname(os.path.abspath(__file__)), "pi", "parent", "extension.ts"))
        return
    gc.disable()  # Importing makes many objects and no garbage.
    from .store.files import allow_many_files

    allow_many_files(1 << 16)  # Following a run takes a descriptor, and so does each pane of a server that we start.
    if sys.argv[1:2] == ["spawn"] and _NO_HEAD_START.isdisjoint(word.partition("=")[0] for word in sys.argv):
        _start_worker()
    from . import cli

    gc.freeze()
    gc.enable()
    cli.main()


def _start_worker() -> None:
    from .api.session import Session
    from .core.errors import SubagentError
    from .runtime import head_start
    from .system.caller import PROCESS

    with suppress(SubagentError, OSError):  # The command itself will meet the same trouble, and name it.
        head_start.begin(PROCESS, PROCESS.home.session(Session().name))


if __name__ == "__main__":
    main()
