"""Run persistent Pi coding agents as children, each in a detached tmux session.

`__all__` is the public surface. Every module, and every name that starts with an underscore, is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .api.aio import AsyncReceipt, AsyncRun, AsyncSession
    from .api.run import Receipt, Run
    from .api.session import Session
    from .core.errors import (
        InputError,
        Question,
        QuestionError,
        RunError,
        StorageError,
        SubagentError,
        UnknownRunError,
        WaitTimeoutError,
    )
    from .results.log_events import Event, Message, Text, ToolCall, ToolResult
    from .results.records import Acceptance, Applied, Branch, Budget, Grant, Landing, Need, Removal, Report, Row
    from .results.turn import Turn
    from .results.types import Request, Status, Usage
    from .roles.role import Role
    from .verbs.doctor import Finding, diagnose
    from .verbs.watch import Watch

__all__ = [
    "Acceptance", "Applied", "AsyncReceipt", "AsyncRun", "AsyncSession", "Branch", "Budget", "Event", "Finding",
    "Grant", "InputError", "Landing", "Message", "Need", "Question", "QuestionError", "Receipt", "Removal", "Report",
    "Request", "Role", "Row", "Run", "RunError", "Session", "Status", "StorageError", "SubagentError", "Text",
    "ToolCall", "ToolResult", "Turn", "UnknownRunError", "Usage", "WaitTimeoutError", "Watch", "diagnose",
]  # fmt: skip

# The worker and each command import this package, and load only what they use.
_MODULES = (
    "core.errors", "results.types", "results.turn", "results.records", "results.log_events", "api.run", "api.session",
    "verbs.watch", "verbs.doctor", "roles.role", "api.aio",
)  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in __all__:
            for module in _MODULES:
                if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                    return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
