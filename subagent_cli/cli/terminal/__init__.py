"""What is drawn with Rich, on a terminal. Rich is slow to load, so each module is imported at its first use."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import activity, bar, call, markdown, patch, runs, story, tables

__all__ = ["activity", "bar", "call", "markdown", "patch", "runs", "story", "tables"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return import_module(f"{__name__}.{name}")
