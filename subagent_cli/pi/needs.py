"""What rests on each thing that the bridge needs of Pi beyond its published interface."""

from collections.abc import Sequence

from ..core.settings import Settings
from .command import INSTALL_PI

_TYPED = "what is typed in the pane during a turn may be lost, or sent twice"
_LOSSES = {
    "SettingsManager.drainErrors": "a child could run without your settings",
    "ChildProcess.spawn": "the child's shell keeps your editor, and your paths even in a worktree",
    "Node": "a sandbox cannot run its tools",
    "credentials.modify": "stopping a child while it renews your login may log you out",
    "Agent.steer": _TYPED,
    "Agent.followUp": _TYPED,
    "Agent.clearAllQueues": _TYPED,
    "InteractiveMode.queueCompactionMessage": _TYPED,
}
ALWAYS_NEEDED = ("SettingsManager.drainErrors",)


def needed_by(settings: Settings) -> list[str]:
    """The run is refused without these."""
    if settings.sandbox:
        return [*ALWAYS_NEEDED, "Node"]
    return [*ALWAYS_NEEDED, "ChildProcess.spawn"] if settings.worktree else [*ALWAYS_NEEDED]


def explained(lacks: Sequence[str]) -> str:
    return "; ".join(f"this Pi has no {name}, so {_LOSSES[name]}" for name in lacks)


def fix_for(lacks: Sequence[str]) -> str:
    if "Node" in lacks:
        return f"use Pi's npm package in place of its compiled binary: `{INSTALL_PI}`"
    return "upgrade subagent, or use the version of Pi that its README names"
