"""The owner of runs."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Unpack

from .core.errors import InputError, StorageError, UnknownRunError
from .results import Status
from .run import Run
from .store.journal import Journal
from .store.paths import Home

if TYPE_CHECKING:
    from .options import SpawnOptions
    from .watching import Watch


class Session:
    """A named group of runs. With no name: `SUBAGENT_SESSION`, else `PI_SESSION_ID`, else `shell`."""

    def __init__(self, name: str | None = None) -> None:
        if name == "":
            raise InputError("the session's name is empty")
        given = name or os.environ.get("SUBAGENT_SESSION") or os.environ.get("PI_SESSION_ID")
        self.name = given or "shell"
        self.is_named = bool(given)
        """False where `shell` is only the default, which all terminals and cron jobs share."""
        self._folder = Home.current().session(self.name)

    def __repr__(self) -> str:
        return f"Session({self.name!r})"

    def spawn(self, *prompts: str, **options: Unpack[SpawnOptions]) -> Run:
        """Start a child. This returns once its task is stored and its tmux session exists."""
        from .spawning import spawn

        return Run(spawn(self._folder, self.name, prompts, options), self.name)

    def get(self, run: str) -> Run:
        """The run with this handle, in any session; or else the one run of this session with this name."""
        if folder := self._folder.home.find(run):
            return Run(folder, self.name)
        named = []
        for folder in self._folder.runs():
            with suppress(StorageError, UnknownRunError):
                if Journal(folder).refresh().name == run:
                    named.append(folder)
        if len(named) > 1:
            handles = ", ".join(sorted(folder.handle for folder in named))
            raise InputError(f"{len(named)} runs are named {run!r}; use a handle: {handles}")
        if not named:
            raise UnknownRunError(f"no subagent has the handle or name {run!r}; see `subagent list`")
        return Run(named[0], self.name)

    def statuses(
        self, *, all_sessions: bool = False, on_damaged: Callable[[StorageError], None] | None = None
    ) -> list[Status]:
        """The status of each run, oldest first. One that cannot be read goes to `on_damaged`, or is passed over."""
        found = []
        for folder in self._folder.home.runs() if all_sessions else self._folder.runs():
            try:
                found.append(Run(folder, self.name).status())
            except UnknownRunError:
                continue
            except StorageError as error:
                if on_damaged:
                    on_damaged(error)
        return sorted(found, key=lambda status: status.created_at)

    def runs(self) -> list[Run]:
        """This session's runs, oldest first."""
        return [Run(self._folder.run(status.handle), self.name) for status in self.statuses()]

    def watch(
        self,
        runs: Sequence[Run] = (),
        *,
        all_sessions: bool = False,
        on_damaged: Callable[[StorageError], None] | None = None,
    ) -> Watch:
        """Follow these runs, or with none given, all of this session. Use the result in a `with` block."""
        from .watching import Watch

        home = self._folder.home
        return Watch(home, [run._folder for run in runs] or (home if all_sessions else self._folder), on_damaged)
