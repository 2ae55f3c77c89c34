"""The AGENTS.md files that Pi would read. It follows any link, so for a sandbox they are read here."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress

from ..core.paths import is_within
from ..store.files import MIB
from ..system.git import Git, root_of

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


def leading_out(git: Git) -> list[str]:
    """The context files that the project tracks as links to anything but its own Markdown files."""
    parts = git.folder.split("/")
    paths = (f"{'/'.join(parts[:end])}/{name}" for end in range(1, len(parts) + 1) for name in _NAMES)
    if not ((links := [*filter(os.path.islink, paths)]) and (root := root_of(git))):
        return []
    tracked = {f"{root}/{path}" for path in git.at(root).paths("ls-files")}
    targets = {link: os.path.realpath(link) for link in links if link in tracked}
    return [
        link for link, target in targets.items() if not (is_within(target, root) and target.lower().endswith(".md"))
    ]
