"""Running another agent's own command."""

import subprocess

from ..core.errors import InputError, RunError
from ..system.caller import Caller

_TIMEOUT = 60
_HOMES = ("CODEX_HOME", "CLAUDE_CONFIG_DIR")


def run_agent(caller: Caller, program: str, *arguments: str) -> str:
    """What it prints. It runs in `/`, where no project's settings can change the answer."""
    if not (path := caller.which(program)):
        raise InputError(f"{program} was not found on PATH; install it first")
    shown = " ".join([program, *arguments[:2]])
    homes = {name: caller.locate(caller.env[name]) for name in _HOMES if caller.env.get(name)}
    try:
        result = subprocess.run(
            [path, *arguments],
            env={**caller.env, **homes},
            cwd="/",
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_TIMEOUT,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise RunError(f"`{shown}` failed: {error}") from error
    if result.returncode:
        raise RunError(f"`{shown}` failed: {' '.join(result.stderr.split())[-400:]}")
    return result.stdout
