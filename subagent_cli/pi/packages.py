"""Where extensions are, and whether one is all there. Pi passes over a package's missing entry without a word."""

import glob
import json
import os
from collections.abc import Callable
from contextlib import suppress

from ..store.files import read_file


def missing_part(path: str) -> str | None:
    try:
        with open(f"{path}/package.json", "rb") as file:
            entries = [each for each in json.load(file)["pi"]["extensions"] if each[0] not in "!+-"]
    except (OSError, ValueError, LookupError, TypeError):
        return None if os.path.exists(path) else path
    return next(
        (os.path.join(path, each) for each in entries if not glob.glob(each, root_dir=path, recursive=True)), None
    )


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
