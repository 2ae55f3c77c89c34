"""What stays read-only within a writable folder, since the user's own git, shell or agent would run it."""

import glob
import os
from collections.abc import Iterator

from ..core.errors import RunError
from ..core.paths import is_within
from ..core.permissions import AGENTS_SETTINGS
from ..pi.packages import loaded_paths
from ..store import placeholders
from ..store.files import entries
from ..system.git import Git, nearest_dot_git, root_of
from .view import View


class Protection:
    def __init__(self, view: View, aside: str, held: dict[str, int]) -> None:
        self._view, self._aside, self._held = view, aside, held

    def add(self, path: str, *, is_file: bool = False) -> None:
        """Make a path read-only. A missing path gets a placeholder, until what is `held` is let go."""
        if self._view.can_write(path := os.path.realpath(path)):
            if path not in self._held and (descriptor := placeholders.hold(path, self._aside, is_file=is_file)):
                self._held[path] = descriptor
            self._view.protect(path)

    def add_own_folder(self, folder: str) -> None:
        """Where git and agents look for their settings. `.git` is hidden too, since it may hold a token."""
        for name in (".git", *AGENTS_SETTINGS):
            if os.path.islink(path := f"{folder}/{name}"):
                raise RunError(
                    f"{path} is a symbolic link, and a sandbox cannot stop the child from replacing it; "
                    "make the folder a git repository, so that the child gets a worktree"
                )
            self.add(path, is_file=name.endswith(".json"))
        inner = (f"{glob.escape(folder)}/{name}/{'*/' * depth}*" for name in AGENTS_SETTINGS for depth in range(3))
        links = (path for pattern in inner for path in glob.glob(pattern) if os.path.islink(path))
        for path in (*links, *loaded_paths(f"{folder}/.pi", os.path.normpath)):
            if os.path.exists(path) or os.path.islink(path):
                self.add(path)
        if os.path.exists(f"{folder}/.git/HEAD"):
            self._view.hide(f"{folder}/.git")

    def add_projects(self, folder: str) -> None:
        """The repositories and agents' settings that exist at the top of a folder, and just below it."""
        levels = (f"{glob.escape(folder)}/{'*/' * depth}" for depth in range(3))
        for path in (each for level in levels for each in glob.glob(f"{level}.*")):
            parent, name = os.path.split(path)
            if name in (".git", *AGENTS_SETTINGS) and os.path.realpath(parent) == parent:
                self.add(path)

    def add_programs(self, folder: str, search_path: str) -> None:
        """A program named `git` there would be the user's next."""
        for entry in filter(os.path.isabs, search_path.split(os.pathsep)):
            if os.path.realpath(entry).startswith(f"{folder}/"):
                self.add(entry)

    def add_settings(self, git: Git, home: str) -> None:
        """The files from which git takes settings, hooks or commands, if the folder is within a repository."""
        if not (root := root_of(git)):
            return
        git = git.at(root)
        for folder in (folders := _hook_folders(git)):
            self.add(folder)
        hooks = (f"{folder}/{name}" for folder in folders for name in entries(folder))  # Each may be a link.
        for path in (*hooks, *_named_in_settings(git, home)):
            self.add(path, is_file=True)


def guarded_around(git: Git) -> str | None:
    """The protected folder that git's folder is in, if any. Protection covers only what is below a child's folder."""
    folder, top = git.folder, nearest_dot_git(git.folder)
    guarded = [f"{top}/.git"] if top else []
    if top and root_of(git):
        guarded += [git.at(top).common_folder(), *_hook_folders(git.at(top))]
    path = folder
    while path != "/":
        is_settings = os.path.basename(path) in AGENTS_SETTINGS and not (top and is_within(top, path))
        if is_settings or _looks_like_repository(path):
            guarded.append(path)
        path = os.path.dirname(path)
    return next((each for each in guarded if is_within(folder, os.path.realpath(each))), None)


def _hook_folders(git: Git) -> list[str]:
    named = git("config", "--null", "--type=path", "--get-all", "core.hooksPath").split("\0")[:-1]
    return [f"{git.common_folder()}/hooks", *(os.path.join(git.folder, each) for each in named)]


def _looks_like_repository(folder: str) -> bool:
    has = [os.path.lexists(f"{folder}/{name}") for name in ("HEAD", "objects", "commondir")]
    return has[0] and any(has[1:]) and not os.path.exists(f"{folder}/.git/HEAD")


def disarm(folder: str) -> str | None:
    """git takes any folder with these for a repository, and obeys its `config`. No mount can forbid a mere name."""
    if not _looks_like_repository(folder):
        return None
    name = f"HEAD.{os.urandom(3).hex()}"
    os.rename(f"{folder}/HEAD", f"{folder}/{name}")
    return f"the sandbox renamed HEAD to {name}, since git would have taken {folder} for a repository"


def _named_in_settings(git: Git, home: str) -> Iterator[str]:
    def located(path: str, folder: str) -> str:
        return os.path.join(folder, home + path[1:] if path.startswith("~/") else path)

    fields = git("config", "--null", "--show-origin", "--list").split("\0")[:-1]
    for origin, entry in zip(fields[::2], fields[1::2], strict=True):
        key, _, value = entry.partition("\n")
        source = os.path.join(git.folder, origin.removeprefix("file:"))
        if origin.startswith("file:"):
            yield source
        if key.startswith("include") and key.endswith(".path"):
            yield located(value, os.path.dirname(source))
        elif key == "core.fsmonitor" or key.startswith(("filter.", "diff.", "merge.")):
            yield from filter(os.path.isfile, (located(word.strip("'\""), git.folder) for word in value.split()))
