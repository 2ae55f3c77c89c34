"""Whether an extension is all there. Pi passes over a package's missing entry without a word."""

import glob
import json
import os


def missing_part(path: str) -> str | None:
    try:
        with open(f"{path}/package.json", "rb") as file:
            entries = [each for each in json.load(file)["pi"]["extensions"] if each[0] not in "!+-"]
    except (OSError, ValueError, LookupError, TypeError):
        return None if os.path.exists(path) else path
    return next(
        (os.path.join(path, each) for each in entries if not glob.glob(each, root_dir=path, recursive=True)), None
    )
