"""Where extensions are, and whether one is all there. Pi passes over a package's missing entry without a word."""

import glob
import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress

from ..store.files import read_file


def first_missing(extensions: Iterable[str]) -> str | None:
    """The path of the first of these extensions that is missing, or of the first entry that a package lacks."""
    return next((part for path in extensions for part in _missing_parts(path)), None)


def _missing_parts(path: str) -> list[str]:
    try:
        entries = json.loads(read_file(f"{path}/package.json"))["pi"]["extensions"]
        entries = [each for each in entries if each[0] not in "!+-"]
    except (OSError, ValueError, LookupError, TypeError):
        return [] if os.path.exists(path) else [path]
    return [os.path.join(path, each) for each in entries if not glob.glob(each, root_dir=path, recursive=True)]


def loaded_paths(agent_folder: str, expand: Callable[[str], str]) -> list[str]:
    """What Pi loads by way of the user's own folder: its files, which may be links, and what its settings name."""
    top = glob.escape(agent_folder)
    paths = [path for pattern in ("*", "extensions/*", "extensions/*/*") for path in glob.glob(f"{top}/{pattern}")]
    with suppress(OSError, ValueError, AttributeError, TypeError, LookupError):  # Pi will say what is wrong with them.
        settings = json.loads(read_file(f"{agent_folder}/settings.json"))
        for entry in (*settings.get("extensions", ()), *settings.get("packages", ())):
            source = entry if isinstance(entry, str) else entry["source"]
            paths.append(os.path.join(agent_folder, expand(source.removeprefix("+"))))
    return paths
