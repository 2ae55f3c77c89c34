"""A session's budget, and what counts against it beside its own runs: those that are gone, and those of its guests."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress

from ..core.errors import StorageError
from .files import entries, flush, make_folder, open_private, read_file, remove, replace_file, storing, sync
from .paths import RunFolder, SessionFolder


def read_budget(session: SessionFolder) -> float | None:
    try:
        if 0 < (dollars := float(read_file(session.budget))) < float("inf"):
            return dollars
    except FileNotFoundError:
        return None
    except (OSError, ValueError):
        pass
    raise StorageError(f"{session.budget} cannot be read; set the budget again with `subagent budget DOLLARS`")


def write_budget(session: SessionFolder, dollars: float | None) -> None:
    """The caller holds the lock `budgets`."""
    with storing(session.budget):
        make_folder(folder := os.path.dirname(session.budget))
        if dollars is None:
            remove(session.budget)
        else:
            replace_file(session.budget, f"{dollars!r}\n".encode(), draft=f"{folder}/.new")
        sync(folder)


def save_payers(draft: RunFolder, names: Sequence[str]) -> None:
    """The other sessions whose budgets a run counts against. An older release may ignore them, as it does budgets."""
    for session in map(draft.session.home.session, names):
        make_folder(session.guests)
        replace_file(f"{session.guests}/{draft.handle}", b"")
        sync(session.guests)
    if names:
        replace_file(draft.payers, json.dumps(names).encode())


def load_payers(run: RunFolder) -> list[str]:
    with suppress(FileNotFoundError, ValueError):
        return list(json.loads(read_file(run.payers)))
    return []


def guests_of(session: SessionFolder) -> list[RunFolder]:
    found = filter(None, map(session.home.find, entries(session.guests)))
    return [run for run in found if session in map(session.home.session, load_payers(run))]


def note_removed(session: SessionFolder, key: str, cost: float) -> None:
    """The same key may be noted twice. A line begins with its line break, so that a torn one spoils no other."""
    with storing(session.removed), open(open_private(session.removed, os.O_WRONLY | os.O_APPEND), "wb") as file:
        file.write(b"\n" + json.dumps([key, cost]).encode())
        file.flush()
        flush(file.fileno())


def read_removed(session: SessionFolder) -> dict[str, float]:
    costs: dict[str, float] = {}
    with suppress(FileNotFoundError):
        for line in read_file(session.removed).split(b"\n"):
            with suppress(ValueError, TypeError):
                key, cost = json.loads(line)
                costs[key] = float(cost)
    return costs
