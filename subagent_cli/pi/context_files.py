"""The AGENTS.md files that Pi would read. It follows any link, so for a sandbox they are read here."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress

from ..store.files import MIB

_NAMES = ("AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD")


def context_files(agent_folder: str, cwd: str, may_read: Callable[[str], bool]) -> Iterator[dict[str, str]]:
    """The user's own, and then one for each folder on the way down. A link there must lead to what it `may_read`."""
    parts = cwd.split("/")
    for folder in dict.fromkeys([agent_folder, *("/".join(parts[:end]) for end in range(1, len(parts) + 1))]):
        for path in (f"{folder}/{name}" for name in _NAMES):
            with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                real = os.readlink(f"/proc/self/fd/{file.fileno()}")
                is_allowed = folder == agent_folder or real == path or may_read(real)
                if is_allowed and stat.S_ISREG(os.fstat(file.fileno()).st_mode):
                    yield {"path": path, "content": file.read(MIB).decode("utf-8-sig", errors="replace")}
                    break
