"""A worktree's own Python: a virtual environment that is layered on the user's, and imports the worktree's code.

It has all the user's packages, and what is installed into it stays there.
"""

import glob
import json
import os
import re
import shlex
import subprocess
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from ..store.files import entries, make_folder, read_file, remove, remove_folder, replace_file, storing
from ..system.git import Git

_HOOK = read_file(os.path.join(os.path.dirname(__file__), "python_hook.py")).decode()
# The user's own Python runs this. Its folder comes off the path first, since a project may have a `json.py`.
_MAKE = """import sys
sys.path[:] = [entry for entry in sys.path if entry]
import json, site, sysconfig, venv
venv.create(sys.argv[1], symlinks=True)
sites = [entry for entry in sys.path if entry in site.getsitepackages() + [site.USER_SITE]]
print(json.dumps([sites, sysconfig.get_path("scripts"), sys.executable, sys.prefix != sys.base_prefix]))
"""
# The first line of a script cannot hold a space or be long, so pip has a second form, which the shell and Python read.
_FIRST_LINES = rb"""#!(?:/bin/sh\n'''exec' (["']?)(.+?)\1( -\w+)? "\$0" "\$@"\n' '''|(/.+?)( -\w+)?)\n"""
_PATIENCE = 60.0
ENVIRONMENTS = (".venv", "venv")


class Layer(NamedTuple):
    over: str
    """The folder on PATH that has the user's Python."""
    is_environment: bool
    """That Python is a virtual environment's."""


def layer_folder(support: str) -> str:
    return f"{support}/python"


def hook_folder(support: str) -> str:
    return f"{support}/python-hook"


def read_layer(support: str) -> Layer | None:
    with suppress(FileNotFoundError, TypeError):
        return Layer(*json.loads(read_file(f"{support}/layer.json")))
    return None


def make_layer(support: str, checkout: str, worktree: str, folder: str, env: Mapping[str, str]) -> str | None:
    """Once, on the Python that the user gets in this folder. Returns a warning if a virtual environment's fails."""
    if os.path.exists(note := f"{support}/layer.json"):
        return None
    pythons = (f"{entry}/{name}" for entry in os.get_exec_path(env) for name in ("python3", "python"))
    python = next((each for each in pythons if os.path.isabs(each) and os.access(each, os.X_OK)), None)
    layer, warning = None, None
    with storing(support):
        remove_folder(prefix := layer_folder(support))
        try:
            if python:
                command = [python, "-E", "-c", _MAKE, prefix]
                made = subprocess.run(command, cwd=folder, env=env, input=b"", capture_output=True, timeout=_PATIENCE)
                sites, scripts, executable, is_environment = json.loads(made.stdout.splitlines()[-1])
                _redirect(prefix, checkout, worktree, sites)
                _add_scripts(prefix, scripts, executable, all_of_them=is_environment)
                layer = Layer(os.path.dirname(python), is_environment)
        except (subprocess.TimeoutExpired, ValueError, IndexError, FileNotFoundError):
            if python and os.path.exists(f"{os.path.dirname(os.path.dirname(python))}/pyvenv.cfg"):
                warning = f"`{python} -m venv` fails, so the child's tools use that environment itself"
        replace_file(note, json.dumps(layer).encode())
    return warning


def drop_layer(support: str) -> None:
    """The next `make_layer` makes it anew."""
    remove(f"{support}/layer.json")


def note_tracked(support: str, git: Git, spared: Callable[[str], bool] = lambda _: False) -> None:
    """A folder that comes with the project is never made active, since its programs would stand in for the user's."""
    patterns = (f":(glob,icase)**/{name}{rest}" for name in ENVIRONMENTS for rest in ("", "/**"))
    names = "|".join(map(re.escape, ENVIRONMENTS))
    paths = (f"/{path.lower()}/" for path in git.paths("ls-files", "--", *patterns))
    folders = {path[: found.end()] for path in paths for found in re.finditer(f"/({names})(?=/)", path)}
    tracked = [folder for folder in sorted(folders) if not spared(folder[1:])]
    replace_file(f"{support}/tracked.json", json.dumps(tracked).encode(), durable=False)


def is_tracked(support: str, worktree: str, folder: str) -> bool:
    with suppress(FileNotFoundError, ValueError):
        return folder.removeprefix(worktree).lower() in json.loads(read_file(f"{support}/tracked.json"))
    return True


def write_hook(support: str, checkout: str, worktree: str) -> str:
    """A folder for PYTHONPATH. It is for any other Python that a command names, such as by its full path."""
    path, source = f"{hook_folder(support)}/sitecustomize.py", _source("as_sitecustomize", checkout, worktree)
    if not (os.path.exists(path) and read_file(path) == source):
        with storing(path):
            make_folder(os.path.dirname(path))
            replace_file(path, source, durable=False, draft=f"{path}.{os.getpid()}")
    return os.path.dirname(path)


def rehome(original: str, copy: str, checkout: str, worktree: str) -> None:
    """A copied virtual environment names the place where it was made. Its `pip` would change that one."""
    old, new = os.fsencode(original), os.fsencode(copy)
    for name in entries(f"{copy}/bin"):
        if os.path.islink(path := f"{copy}/bin/{name}") or not os.path.isfile(path):
            continue
        text = before = read_file(path)
        if (found := re.match(_FIRST_LINES, text)) and (python := found[2] or found[4]).startswith(old + b"/"):
            command = os.fsencode(shlex.quote(os.fsdecode(python.replace(old, new, 1)))) + (found[3] or found[5] or b"")
            text = b"""#!/bin/sh\n'''exec' %s "$0" "$@"\n' '''\n%s""" % (command, text[found.end() :])
        elif name.startswith("activate"):
            bare, in_quotes = rb"(?<![\"'])%s(?=[\s)])" % re.escape(old), os.fsencode(shlex.quote(copy))
            text = new.join(re.sub(bare, lambda _: b"\0", text).split(old)).replace(b"\0", in_quotes)
        elif text.startswith(b"#!"):
            text = text.replace(old, new)
        if text != before:
            mode = os.stat(path).st_mode
            replace_file(path, text, durable=False)
            os.chmod(path, mode)
    _redirect(copy, checkout, worktree, [])


def _redirect(prefix: str, checkout: str, worktree: str, sites: Sequence[str]) -> None:
    """Even `python -I` reads a `.pth` file. It reads them in the order of their names, and ours must be the last."""
    module = f"_subagent_{zlib.crc32(os.fsencode(worktree)):08x}"
    for folder in glob.glob(f"{glob.escape(prefix)}/lib/*/site-packages"):
        if os.path.realpath(folder) == folder:  # A link may lead back to the user's.
            replace_file(f"{folder}/{module}.py", _source("as_layer", checkout, worktree, list(sites)), durable=False)
            replace_file(f"{folder}/zzz{module}.pth", f"import {module}\n".encode(), durable=False)


def _source(function: str, *arguments: object) -> bytes:
    return f"{_HOOK}\n\n{function}({', '.join(map(ascii, arguments))})\n".encode()


def _add_scripts(prefix: str, scripts: str, executable: str, *, all_of_them: bool) -> None:
    """Each of the user's Python scripts, such as `pip`, is to run with the layer's Python."""
    home = os.path.dirname(executable)
    for path in _programs(dict.fromkeys([scripts, home])):
        with open(path, "rb") as file:
            found = re.match(_FIRST_LINES, file.read(2000))
        folder, name = os.path.split(os.fsdecode(found[2] or found[4])) if found else ("", "")
        is_python = name.startswith("python") and os.path.realpath(folder) == os.path.realpath(home)
        new = f"{prefix}/bin/{os.path.basename(path)}"
        if (is_python or all_of_them) and not os.path.lexists(new):
            command = shlex.join([f"{prefix}/bin/python", path] if is_python else [path])
            with open(os.open(new, os.O_WRONLY | os.O_CREAT, 0o700), "wb") as file:
                file.write(os.fsencode(f'#!/bin/sh\nexec {command} "$@"\n'))


def _programs(folders: Mapping[str, None]) -> Iterator[str]:
    for path in (f"{folder}/{name}" for folder in folders for name in entries(folder)):
        if os.path.isfile(path) and os.access(path, os.R_OK | os.X_OK):
            yield path
