"""`subagent doctor`."""

from ..core.display import inert
from ..verbs.doctor import diagnose
from . import output
from .parameters import Json, SessionName


def doctor_command(as_json: Json = False, session: SessionName = None) -> int:
    """Check the installation, and say how to fix each failure.

    It looks at tmux, Node, Pi, its models, the config and the state folder.

    \b
    Example:
      subagent doctor
    """
    checks = diagnose()
    if as_json:
        output.emit(checks)
    for check in () if as_json else checks:
        mark, colour = ("ok", "green") if check.ok else ("FAIL", "red") if check.required else ("warn", "yellow")
        print(output.paint(f"{mark:4}", colour), f"{check.name:9}", inert(check.detail))
        if check.fix:
            print(f"{'fix:':>14} {check.fix}")
    return 0 if all(check.ok for check in checks if check.required) else 1
