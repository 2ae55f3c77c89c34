"""Where the `subagent` command starts."""

import gc
import os
import sys

# With these there is no run, or it may have to wait, or its session is not the usual one.
_NO_HEAD_START = {"-h", "--help", "--after", "--build-on", "--session"}


def main() -> None:
    if sys.argv[1:] == ["--pi-extension"]:  # The Pi package asks this at each start of Pi, so nothing is imported.
        print(os.path.join(os.path.dirname(os.path.abspath(__file__)), "pi", "parent", "extension.ts"))
        return
    gc.disable()  # Importing makes many objects and no garbage.
    if sys.argv[1:2] == ["spawn"] and _NO_HEAD_START.isdisjoint(word.partition("=")[0] for word in sys.argv):
        from .api.head_start import start_worker

        start_worker()
    from . import cli

    gc.freeze()
    gc.enable()
    cli.main()


if __name__ == "__main__":
    main()
