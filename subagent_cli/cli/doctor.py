"""`subagent doctor`."""

from ..core.display import inert
from ..verbs.doctor import diagnose
from . import output
from .parameters import Json, SessionName


def doctor_command(as_json: Json = False, session: SessionName = None) -> int:
    """Check the installation, and say how to fix each failure.

    It looks at tmux, git, Node, Pi, its models, the config and the state folder.

    \b
    Example:
      subagent doctor
    """
    checks = diagnose()
    status = 0 if all(check.ok for check in checks if check.required) else 1
    if as_json:
        output.emit(checks)
        return status
    for check in checks:
        failed = ("FAIL", "red") if check.required else ("warn", "yellow")
        mark, colour = ("ok", "green") if check.ok else failed
        print(output.paint(f"{mark:4}", colour), f"{check.name:9}", inert(check.detail))
        if check.fix:
            print(f"{'fix:':>14} {check.fix}")
    return status
