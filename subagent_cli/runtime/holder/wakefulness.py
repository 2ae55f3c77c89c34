"""Keeping the machine from idle sleep."""

import os
import subprocess
from collections.abc import Mapping
from contextlib import suppress

# Each holds for as long as its command runs, and that ends with its input, and so with the holder.
_COMMANDS = (
    ("caffeinate", "-i", "cat"),
    ("systemd-inhibit", "--what=idle", "--who=subagent", "--why=A plan is running", "cat"),
)


class Wakefulness:
    def __init__(self) -> None:
        self._is_on = False
        self._process: subprocess.Popen[bytes] | None = None

    def keep(self, environment: Mapping[str, str] | None) -> None:
        """With the environment of a run that has work, or with None, let the machine sleep."""
        if environment is not None and not self._is_on:
            options = {"PATH": environment.get("PATH", os.defpath)}
            for command in _COMMANDS:
                with suppress(OSError):
                    self._process = subprocess.Popen(
                        command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, env=options
                    )
                    break
        elif environment is None and (process := self._process) and process.stdin:
            process.stdin.close()
            self._process = None
        self._is_on = environment is not None
