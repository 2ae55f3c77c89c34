"""The tool calls that a person has allowed for a whole session: a file each, which can be deleted."""

import os

from .files import make_folder, open_private, storing
from .paths import SessionFolder


def _path(session: SessionFolder, scope: str) -> str:
    import hashlib  # It would add OpenSSL to the memory of every worker.

    return f"{session.path}/grants/{hashlib.sha256(scope.encode()).hexdigest()}"


def is_granted(session: SessionFolder, scope: str) -> bool:
    return os.path.exists(_path(session, scope))


def grant(session: SessionFolder, scope: str) -> None:
    with storing(path := _path(session, scope)):
        make_folder(os.path.dirname(path))
        with open(open_private(path), "w") as file:
            file.write(f"{scope}\n")
