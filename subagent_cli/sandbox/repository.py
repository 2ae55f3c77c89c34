"""What a confined program gets of git. Nothing that it can write is ever read by a git outside as its own set-up."""

import os
from contextlib import suppress

from ..store.files import read_file, replace_file
from ..system.git import Git, config_matching, config_text
from .view import View

# A repository's other settings may hold a token, in a remote's address or a header.
SHOWN_SETTINGS = (
    r"core\.(repositoryformatversion|filemode|symlinks|ignorecase|autocrlf|eol|sparse.*)|extensions\.objectformat"
)


def identity(git: Git) -> bytes:
    """The user's own configuration, as far as it is shown."""
    users = config_matching(git, r"user\.(name|email)")
    return b"[user]\nname = subagent\nemail = subagent@localhost\n" + config_text(users)


def write_once(path: str, content: bytes) -> None:
    """Another sandbox may have it mounted."""
    if not os.path.exists(path):
        replace_file(path, content)


def show_objects(view: View, folder: str) -> None:
    """Show a folder of objects, and the folders that it borrows from, as a clone made with `--reference` does."""
    view.show(folder)
    with suppress(OSError):
        for line in os.fsdecode(read_file(f"{folder}/info/alternates")).splitlines():
            path = os.path.normpath(os.path.join(os.path.realpath(folder), line))
            if os.path.isdir(f"{path}/pack"):
                view.show(path)
