"""The files that a confined program sees. It starts with none."""

import os
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from ..core.paths import is_within

_MOST_LINKS = 40


class _Kind(IntEnum):
    """A kind of mount. Of two mounts at one path, the higher holds."""

    EMPTY = 0
    SHOWN = 1
    SCRATCH = 2
    WRITABLE = 3
    PINNED = 4
    PROTECTED = 5
    HIDDEN = 6


class _Mount(NamedTuple):
    kind: _Kind
    source: str


class View:
    """A link in a `writable` folder, or in one that is otherwise `untrusted`, never decides what is seen."""

    def __init__(self, writable: Sequence[str], untrusted: Sequence[str]) -> None:
        self._writable = [path for path in writable if os.path.realpath(path) == path and os.path.exists(path)]
        self._untrusted = [*self._writable, *untrusted]
        self._mounts = {"/tmp": _Mount(_Kind.SCRATCH, "")}
        self._links: dict[str, str] = {}
        self._folders: list[str] = []
        for path in self._writable:
            self._add(path, _Kind.WRITABLE)

    def is_untrusted(self, path: str) -> bool:
        """Whether it is in such a folder, or is reached through one."""
        steps = (*_links_on(path), os.path.realpath(path))
        return any(is_within(step, folder) for step in steps for folder in self._untrusted)

    def show(self, path: str) -> None:
        """Read-only, unless it is writable anyway."""
        links = list(_links_on(path))
        if os.path.exists(path) and not any(is_within(link, each) for link in links for each in self._untrusted):
            self._links |= {link: os.readlink(link) for link in links}
            self._add(os.path.realpath(path), _Kind.SHOWN)

    def put(self, source: str, path: str, *, writable: bool = False) -> None:
        self._add(path, _Kind.PINNED if writable else _Kind.PROTECTED, source)

    def protect(self, path: str) -> None:
        """Read-only within a writable folder. No folder on the way to it can be renamed, since each is a mount."""
        self._add(path, _Kind.PROTECTED)
        while self.is_writable(path := os.path.dirname(path)):
            self._add(path, _Kind.PINNED)

    def empty(self, path: str) -> None:
        """A read-only folder with only what is shown in it, so that no write there seems to succeed."""
        self._links |= {link: os.readlink(link) for link in _links_on(path)}
        if (real := os.path.realpath(path)) != "/":
            self._add(real, _Kind.EMPTY)

    def scratch(self, path: str) -> None:
        """Writable, in memory, and gone with the sandbox."""
        self._mounts[path] = _Mount(_Kind.SCRATCH, "")

    def hide(self, path: str) -> None:
        if os.path.exists(path):
            self._add(os.path.realpath(path), _Kind.HIDDEN)

    def make_folder(self, path: str) -> None:
        self._folders.append(path)

    def protected(self) -> list[str]:
        """The paths within writable folders that are read-only or hidden."""
        guarded = (path for path, mount in self._mounts.items() if mount.kind >= _Kind.PROTECTED)
        return [path for path in guarded if self.is_writable(path)]

    def is_writable(self, path: str) -> bool:
        return any(is_within(path, folder) for folder in self._writable)

    def can_write(self, path: str) -> bool:
        """Whether it is in a writable folder, and is not protected already."""
        mount = self._nearest(path, self._mounts)[1]
        return self.is_writable(path) and not (mount and mount.kind == _Kind.PROTECTED)

    def sees(self, path: str) -> bool:
        """Whether this real path is the same file inside."""
        place, mount = self._nearest(path, self._mounts)
        return bool(mount and mount.kind not in (_Kind.EMPTY, _Kind.SCRATCH, _Kind.HIDDEN) and mount.source == place)

    def is_private(self, path: str) -> bool:
        """Whether the sandbox has a file system of its own there."""
        place, mount = self._nearest(path, self._mounts)
        is_own = mount and (mount.kind == _Kind.SCRATCH or mount.source != place)
        return bool(is_own) or path.startswith(("/dev/", "/proc/"))

    def arguments(self) -> list[str]:
        words, closing, made = ["--dev", "/dev", "--proc", "/proc"], ["--remount-ro", "/"], dict[str, _Mount]()
        for path, mount in sorted(self._mounts.items(), key=lambda item: item[0].rstrip("/").count("/")):
            kind, above = mount.kind, self._nearest(path, made)[1]
            is_seen = bool(above and above.kind not in (_Kind.EMPTY, _Kind.SCRATCH, _Kind.HIDDEN))
            if (kind == _Kind.SHOWN and is_seen) or (kind == _Kind.EMPTY and is_seen and self.is_writable(path)):
                continue
            if kind == _Kind.WRITABLE and above and above.kind in (_Kind.WRITABLE, _Kind.PINNED):
                continue
            made[path] = mount
            if kind == _Kind.HIDDEN and not os.path.isdir(path):
                if is_seen:
                    words += ["--ro-bind", os.devnull, path]
            elif kind in (_Kind.EMPTY, _Kind.SCRATCH, _Kind.HIDDEN):
                words += ["--tmpfs", path]
                if kind != _Kind.SCRATCH:
                    closing += ["--remount-ro", path]
            else:
                words += ["--bind" if kind in (_Kind.WRITABLE, _Kind.PINNED) else "--ro-bind", mount.source, path]
        for link, target in self._links.items():
            if not self.sees(link):
                words += ["--symlink", target, link]
        for folder in self._folders:
            if not self.sees(folder):
                words += ["--dir", folder]
        return words + closing

    def _add(self, path: str, kind: _Kind, source: str | None = None) -> None:
        self._mounts[path] = max(mount := _Mount(kind, source or path), self._mounts.get(path, mount))

    def _nearest(self, path: str, mounts: dict[str, _Mount]) -> tuple[str, _Mount | None]:
        while path not in mounts and path != "/":
            path = os.path.dirname(path)
        return path, mounts.get(path)


def _links_on(path: str) -> Iterator[str]:
    """Each link that is followed on the way to a path, by its own real place."""
    here, left, followed = "/", path.split("/")[::-1], 0
    while left and followed < _MOST_LINKS:
        if os.path.islink(step := os.path.normpath(os.path.join(here, left.pop()))):
            yield step
            target, followed = os.readlink(step), followed + 1
            here, left = "/" if os.path.isabs(target) else here, left + target.split("/")[::-1]
        else:
            here = step
