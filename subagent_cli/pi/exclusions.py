"""Leaving extensions out. Pi has no flag for that, so it is asked what it would load, and then given the rest."""

import json
import os
import re
import subprocess
from collections.abc import Sequence

from ..core.errors import RunError
from ..core.paths import is_within
from ..core.settings import Settings
from ..store.paths import RunFolder
from ..system.programs import Program, start

_MARK = b"subagent-extensions:"
_TIMEOUT = 60.0


def without_excluded(run: RunFolder, settings: Settings, like: Program, bridge: str) -> Settings:
    """Settings under which Pi discovers no extension, and is given each that survives."""
    listing = _listing(run, settings, like, bridge)
    kept: list[str] = []
    for source, entries in listing.items():
        survivors = [path for path in entries if not _is_excluded(path, settings.all_excluded)]
        # A package that loses nothing is passed whole, with its skills and prompts.
        kept += [source] if source and survivors == entries else survivors
    return settings._replace(resources=settings.resources._replace(extensions=kept, no_extensions=True))


def _listing(run: RunFolder, settings: Settings, like: Program, bridge: str) -> dict[str, list[str]]:
    """The extensions of each source that was named, and under "", those that Pi would discover."""
    question = {
        "sources": settings.resources.extensions,
        "discover": not settings.resources.no_extensions,
        "mcp": not settings.resources.no_mcp,
    }
    arguments = [settings.pi, "--print", "--no-session", "--no-extensions", "-e", f"{bridge}/lister.ts"]
    lister = Program(arguments, like.folder, {**like.environment, "SUBAGENT_LISTING": json.dumps(question)})
    with start(run, lister, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            output, errors = process.communicate(timeout=_TIMEOUT)
        except subprocess.TimeoutExpired:
            process.kill()
            raise RunError(f"Pi did not list its extensions within {_TIMEOUT:g}s") from None
    if _MARK not in output:
        raise RunError(f"Pi could not list its extensions: {errors.decode(errors='replace').strip()[-500:]}")
    listing: dict[str, list[str]] = json.loads(output.rpartition(_MARK)[2])
    return listing


def _is_excluded(path: str, excluded: Sequence[str]) -> bool:
    """A path covers all that is under it. A role may also name an extension's file, folder or package."""
    real = os.path.realpath(path)
    for each in excluded:
        if not os.path.isabs(each):
            name = re.sub(r"^(npm:|git:|https://)|(?<=.)@[^/]*$", "", each)
            if any(f"/{name}/" in f"/{found}/" for found in (path, real, os.path.splitext(path)[0])):
                return True
        elif any(is_within(found, os.path.realpath(each)) for found in (real, path)):
            return True
    return False
