"""Where the `subagent` command starts."""

import gc


def main() -> None:
    gc.disable()  # Importing makes many objects and no garbage.
    from . import cli

    gc.freeze()
    gc.enable()
    cli.main()


if __name__ == "__main__":
    main()
