"""A worker's tracebacks, which would otherwise go with its pane. This imports nothing of ours, which may be broken."""

import os
from contextlib import suppress


def keep_tracebacks(folder: str) -> None:
    with suppress(OSError):
        log = os.open(f"{folder}/worker.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        os.dup2(log, 2)
        os.close(log)
