"""Workers of the first release that are still running check an answer with `python -m subagent_cli.worker.conform`."""

from ..supervision.validator import main

if __name__ == "__main__":
    main()
