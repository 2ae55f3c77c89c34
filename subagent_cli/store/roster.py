"""All of a user's runs with their settings. Each is read once, however often a command asks about the others."""

import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, cached_property

from ..core.errors import SubagentError
from ..core.settings import Settings
from .files import read_file
from .paths import Home, RunFolder, SessionFolder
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
        self._entries: dict[str, _Entry] = {}

    def all(self) -> list[tuple[RunFolder, Settings]]:
        return _readable(self._current())

    def of(self, session: SessionFolder) -> list[tuple[RunFolder, Settings]]:
        return _readable(entry for entry in self._current() if entry.run.session == session)

    def naming(self, word: str) -> list[tuple[RunFolder, Settings]]:
        """The runs whose settings hold this ASCII word, such as a handle or a field's name. No other is decoded."""
        wanted = word.encode()
        return _readable(entry for entry in self._current() if wanted in entry.data)

    def any_naming(self, word: str, test: Callable[[Settings], bool]) -> bool:
        """Whether one of those passes the test. Of a plan's many runs, the first that is tried will as a rule."""
        wanted = word.encode()
        with self._lock:
            while self._entries:
                entry = self._entries[handle := next(reversed(self._entries))]
                if os.path.isdir(entry.run.path):
                    if wanted in entry.data and entry.settings and test(entry.settings):
                        return True
                    break
                del self._entries[handle]
        return any(test(settings) for _, settings in self.naming(word))

    def _current(self) -> list[_Entry]:
        """A run's link is made before the run, and deleted after it."""
        with self._lock:
            links: dict[str, int] = {}
            with suppress(FileNotFoundError), os.scandir(self._home.handles) as found:
                links = {link.name: link.inode() for link in found}
            self._entries = {name: each for name, each in self._entries.items() if links.get(name) == each.inode}
            for handle in links.keys() - self._entries.keys():
                with suppress(OSError):
                    if run := self._home.find(handle):
                        self._entries[handle] = _Entry(run, links[handle])
            return list(self._entries.values())


def _readable(entries: Iterable[_Entry]) -> list[tuple[RunFolder, Settings]]:
    return [(entry.run, entry.settings) for entry in entries if entry.settings and os.path.isdir(entry.run.path)]


roster_of = cache(Roster)
