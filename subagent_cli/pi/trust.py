"""Whether the user has told Pi to trust a project."""

import json
import os
from contextlib import suppress
from typing import Any

from ..core.errors import InputError
from ..store.files import read_text
from ..system.caller import Caller
from .command import agent_folder


def is_trusted(caller: Caller, folder: str) -> bool:
    """The decision for the nearest folder at or above this one holds, and without one, Pi's default."""
    decisions = _object_in(f"{agent_folder(caller)}/trust.json")
    while not isinstance(decisions.get(folder), bool):
        if folder == (folder := os.path.dirname(folder)):
            return _object_in(f"{agent_folder(caller)}/settings.json").get("defaultProjectTrust") == "always"
    return bool(decisions[folder])


def _object_in(path: str) -> dict[str, Any]:
    """Pi itself says what is wrong with a file that cannot be read."""
    with suppress(InputError, ValueError):
        if isinstance(found := json.loads(read_text(path)), dict):
            return found
    return {}
