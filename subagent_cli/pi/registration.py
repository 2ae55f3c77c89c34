"""Registering the parent extension with the user's Pi, and installing the skill for other agents.

Pi finds a folder in its `extensions` by itself, so no setting of the user's is touched. The folder holds a small
loader and a link to the command; the extension itself stays in the package, and is upgraded with it.
"""

import json
import os
import shutil
from contextlib import suppress

from ..core.errors import InputError
from ..store.files import read_file, remove, replace_file, storing
from ..system.caller import Caller
from .command import SKILL, agent_folder

_HERE = os.path.dirname(os.path.abspath(__file__))
EXTENSION = f"{_HERE}/parent/extension.ts"
PACKAGE_LISTER = f"{_HERE}/package-lister.ts"
MARK = b"Written by `subagent setup`"


def registered_folder(caller: Caller) -> str:
    return f"{agent_folder(caller)}/extensions/subagent-cli"


def register(caller: Caller, command: str) -> str:
    folder = registered_folder(caller)
    link = f"{folder}/bin/subagent"
    write_ours(f"{folder}/index.ts", _loader())
    if command == link:
        command = os.readlink(link)
    with storing(folder):
        os.makedirs(os.path.dirname(link), exist_ok=True)
        draft = f"{link}.{os.getpid()}"
        os.symlink(command, draft)
        os.replace(draft, link)
    return folder


def unregister(caller: Caller) -> str:
    folder = registered_folder(caller)
    if is_ours(f"{folder}/index.ts"):
        shutil.rmtree(folder)
    return folder


def registration_problem(caller: Caller) -> str | None:
    folder = registered_folder(caller)
    if not os.path.exists(f"{folder}/index.ts"):
        return "not registered with Pi, so your own Pi does not show its subagents or get their answers automatically"
    if read_file(f"{folder}/index.ts") != _loader() or not os.access(f"{folder}/bin/subagent", os.X_OK):
        return f"{folder} belongs to another installation or version"
    return None


def is_our_package(folder: str) -> bool:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return bool(json.loads(read_file(f"{folder}/package.json"))["name"] == "pi-subagent-cli")
    return False


def install_skill(caller: Caller, skills: str) -> str:
    path = _skill_path(caller, skills)
    write_ours(path, skill_text())
    return path


def skill_text() -> bytes:
    return read_file(SKILL) + b"\n<!-- " + MARK + b". -->\n"


def remove_skill(caller: Caller, skills: str) -> str:
    if is_ours(path := _skill_path(caller, skills)):
        remove(path)
        with suppress(OSError):
            os.rmdir(os.path.dirname(path))
    return path


def _skill_path(caller: Caller, skills: str) -> str:
    return f"{caller.locate(skills)}/subagent/SKILL.md"


def _loader() -> bytes:
    return read_file(f"{_HERE}/parent/loader.ts").replace(b'"EXTENSION"', json.dumps(EXTENSION).encode())


def is_ours(path: str) -> bool:
    """False if there is no such file. Someone else's is an error."""
    if os.path.exists(path) and MARK not in read_file(path):
        raise InputError(f"{path} was not written by `subagent setup`; move it away first")
    return os.path.exists(path)


def write_ours(path: str, content: bytes) -> None:
    is_ours(path)
    with storing(path):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        replace_file(path, content)
