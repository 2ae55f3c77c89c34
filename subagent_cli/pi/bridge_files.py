"""A worker's own copy of the bridge, so that each Pi that it starts gets the version that it speaks."""

import os
import zlib
from contextlib import suppress

from ..store.files import make_folder, read_file, replace_file, storing
from ..store.locks import locked_folder
from ..store.paths import Home

_FOLDER = os.path.join(os.path.dirname(__file__), "bridge")
# Read as the worker starts: an upgrade may replace them at any time after that.
_FILES = {name: read_file(f"{_FOLDER}/{name}") for name in sorted(os.listdir(_FOLDER)) if name.endswith(".ts")}
EXAMINER = f"{_FOLDER}/examiner.ts"
_SERVER = read_file(f"{_FOLDER}/tools.mjs")


def lay_out(home: Home) -> str:
    """Returns the folder. All workers of one version share it, and so Pi compiles it once."""
    folder = f"{home.bridges}/{zlib.crc32(b''.join(_FILES.values())):08x}"
    with storing(folder):
        make_folder(folder)
        with locked_folder(folder):
            for name, content in _FILES.items():
                with suppress(FileNotFoundError):
                    if read_file(f"{folder}/{name}") == content:
                        continue
                replace_file(f"{folder}/{name}", content, durable=False)
    return folder


def lay_out_server(folder: str) -> str:
    """Returns the program that carries out Pi's tools in a sandbox."""
    with storing(path := f"{folder}/tools.mjs"):
        replace_file(path, _SERVER, durable=False)
    return path
