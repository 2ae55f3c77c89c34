"""Where the `subagent` command starts."""

import gc
import os
import sys


def main() -> None:
    if sys.argv[1:] == ["--pi-extension"]:  # The Pi package asks this at each start of Pi, so nothing is imported.
        print(os.path.join(os.path.dirname(os.path.abspath(__file__)), "pi", "parent", "extension.ts"))
        return
    gc.disable()  # Importing makes many objects and no garbage.
    from . import cli

    gc.freeze()
    gc.enable()
    cli.main()


if __name__ == "__main__":
    main()
