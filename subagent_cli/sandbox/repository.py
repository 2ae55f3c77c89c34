"""What a confined program gets of git. Nothing that it can write is ever read by a git outside as its own set-up."""

import os
from contextlib import suppress

from ..store.files import read_file, replace_file
from ..workspace.git import Git, config_matching, config_text, root_of, submodules
from ..workspace.paths import is_within
from .protection import Protection
from .view import View

# A repository's other settings may hold a token, in a remote's address or a header.
SHOWN_SETTINGS = (
    r"core\.(repositoryformatversion|filemode|symlinks|ignorecase|autocrlf|eol|sparse.*)|extensions\.objectformat"
)
_LAYOUT = r"core\.(bare|worktree)|extensions\.(refstorage|worktreeconfig)"


def identity(git: Git) -> bytes:
    """The user's own configuration, as far as it is shown."""
    return b"[user]\nname = subagent\nemail = subagent@localhost\n" + _config(git, r"user\.(name|email)")


def write_once(path: str, content: bytes) -> None:
    """Another sandbox may have it mounted."""
    if not os.path.exists(path):
        replace_file(path, content)


def show_folder(view: View, git: Git, home: str, config: str, protection: Protection) -> None:
    """The user's own repository, read-only. `config` is a file of ours that can stand in for its settings."""
    if not (root := root_of(git)) or is_within(home, root):
        return
    git, common = git.at(root), git.common_folder()
    write_once(config, _config(git, f"{SHOWN_SETTINGS}|{_LAYOUT}"))
    write_once(f"{config}-inner", _config(git, SHOWN_SETTINGS))
    for path in (f"{root}/.git", common):
        view.show(path)
        protection.add(path)
    show_objects(view, f"{common}/objects")
    for folder, folders, files in os.walk(common):
        if "HEAD" in files:  # This is a git folder: the repository's, a submodule's or a worktree's.
            folders[:] = {*folders} & {"modules", "worktrees"}
            for name in {*files} & {"config", "config.worktree", "FETCH_HEAD"}:
                view.put(config if folder == common else f"{config}-inner", f"{folder}/{name}")
            view.hide(f"{folder}/git-crypt")
    for path in submodules(git):
        protection.add(f"{root}/{path}")
    protection.add_settings(git, home)


def show_objects(view: View, folder: str) -> None:
    """With those that it borrows in turn, as a clone made with `--reference` does."""
    view.show(folder)
    with suppress(OSError):
        for line in os.fsdecode(read_file(f"{folder}/info/alternates")).splitlines():
            path = os.path.normpath(os.path.join(os.path.realpath(folder), line))
            if os.path.isdir(f"{path}/pack"):
                view.show(path)


def _config(git: Git, keys: str) -> bytes:
    return config_text(config_matching(git, keys))
