"""`models.json`: what a run's bare model name may fall back to.

It stands apart from `run.json` because an older release may ignore it, and ask Pi for the name as it is.
"""

import json
from collections.abc import Sequence
from contextlib import suppress

from ..core.models import Choice
from .files import read_file, remove, replace_file, storing
from .paths import RunFolder


def save_choices(run: RunFolder, choices: Sequence[Choice]) -> None:
    with storing(path := f"{run.path}/models.json"):
        if choices[0].kind == "exact":
            remove(path)
        else:
            replace_file(path, json.dumps(choices).encode())


def load_choices(run: RunFolder) -> list[Choice]:
    """Empty where the model is exact."""
    with suppress(FileNotFoundError, ValueError):
        return [Choice(*fields) for fields in json.loads(read_file(f"{run.path}/models.json"))]
    return []
