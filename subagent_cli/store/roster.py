"""All of a user's runs with their settings. Each is read once, however often a command asks about the others."""

import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, cached_property

from ..core.errors import SubagentError
from ..core.settings import Settings
from .files import read_file
from .paths import Home, RunFolder, SessionFolder, is_handle
from .settings import parse_settings


class _Entry:
    def __init__(self, run: RunFolder, inode: int) -> None:
        self.run, self.inode, self.data = run, inode, read_file(run.settings)

    @cached_property
    def settings(self) -> Settings | None:
        """None if it is damaged."""
        with suppress(SubagentError):
            return parse_settings(self.run, self.data)
        return None


class Roster:
    """It notices runs that come and go. Ask it only for settings that are fixed at the spawn."""

    def __init__(self, home: Home) -> None:
        self._home, self._lock = home, threading.Lock()
        self._entries: dict[SessionFolder, dict[str, _Entry]] = {}

    def all(self) -> list[tuple[RunFolder, Settings]]:
        return _readable(self._everyone())

    def of(self, session: SessionFolder) -> list[tuple[RunFolder, Settings]]:
        return _readable(self._current(session))

    def naming(self, word: str) -> list[tuple[RunFolder, Settings]]:
        """The runs whose settings hold this ASCII word, such as a handle or a field's name. No other is decoded."""
        wanted = word.encode()
        return _readable(entry for entry in self._everyone() if wanted in entry.data)

    def any_naming(self, word: str, test: Callable[[Settings], bool]) -> bool:
        """Whether one of those passes the test. Of a plan's many runs, the first that is tried will as a rule."""
        wanted = word.encode()
        with self._lock:
            for known in self._entries.values():
                while known:
                    entry = known[handle := next(reversed(known))]
                    if os.path.isdir(entry.run.path):
                        if wanted in entry.data and entry.settings and test(entry.settings):
                            return True
                        break
                    del known[handle]
        return any(test(settings) for _, settings in self.naming(word))

    def _everyone(self) -> list[_Entry]:
        return [entry for session in self._home.sessions() for entry in self._current(session)]

    def _current(self, session: SessionFolder) -> list[_Entry]:
        with self._lock:
            folders: dict[str, int] = {}
            with suppress(FileNotFoundError, NotADirectoryError), os.scandir(session.path) as found:
                folders = {each.name: each.inode() for each in found}
            before = self._entries.get(session, {})
            known = {name: each for name, each in before.items() if folders.get(name) == each.inode}
            for handle in filter(is_handle, folders.keys() - known.keys()):
                with suppress(OSError):
                    known[handle] = _Entry(session.run(handle), folders[handle])
            self._entries[session] = known
            return list(known.values())


def _readable(entries: Iterable[_Entry]) -> list[tuple[RunFolder, Settings]]:
    return [(entry.run, entry.settings) for entry in entries if entry.settings and os.path.isdir(entry.run.path)]


roster_of = cache(Roster)
