"""A module for each thing that a user can do. One is imported when it is first used, which keeps `status` quick."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import abort, accept, apply, approve, attach, batch, budget, diff, finding, fresh, goal, grants  # noqa: I001
    from . import land, logs, prune, pull_request, rename, report, resume, rm, roles, search, send, spawn, stop, wait
    from . import status, wait_landing, watch

__all__ = [
    "abort", "accept", "apply", "approve", "attach", "batch", "budget", "diff", "finding", "fresh", "goal", "grants",
    "land", "logs", "prune", "pull_request", "rename", "report", "resume", "rm", "roles", "search", "send", "spawn",
    "status", "stop", "wait", "wait_landing", "watch",
]  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module(f"{__name__}.{name}")
