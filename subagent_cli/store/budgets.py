"""A session's budget, and what counts against it beside its own runs: those that are gone, and those of its guests."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from ..core.errors import StorageError
from .files import entries, flush, make_folder, open_private, read_file, remove, replace_file, storing, sync
from .locks import locked
from .paths import RunFolder, SessionFolder
from .settings import readable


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


def add_guest(session: SessionFolder, handle: str) -> None:
    """A run of another session counts against this one's budget."""
    make_folder(session.guests)
    replace_file(f"{session.guests}/{handle}", b"")
    sync(session.guests)


def payers_of(run: RunFolder) -> Sequence[str]:
    """The other sessions whose budgets the run counts against. A damaged run has none."""
    return [name for _, settings in readable([run]) for name in settings.family.payers]


def guests_of(session: SessionFolder) -> list[RunFolder]:
    found = filter(None, map(session.home.find, entries(session.guests)))
    return [run for run in found if session in map(session.home.session, payers_of(run))]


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


class Subtotal(NamedTuple):
    """What the session's runs and guests have cost, except those whose handles it `lacks`."""

    dollars: float
    lacks: Sequence[str]


@contextmanager
def subtotal_lock(session: SessionFolder) -> Iterator[None]:
    with storing(session.subtotal):
        make_folder(session.path)
        with locked(f"{session.subtotal}.lock"):
            yield


def read_subtotal(session: SessionFolder) -> Subtotal | None:
    with suppress(FileNotFoundError, ValueError, TypeError):
        return Subtotal(*json.loads(read_file(session.subtotal)))
    return None


def write_subtotal(session: SessionFolder, subtotal: Subtotal) -> None:
    """An older one must not come back after a power cut."""
    replace_file(session.subtotal, json.dumps(subtotal).encode())
    sync(session.path)


def forget_subtotal(session: SessionFolder) -> None:
    if os.path.exists(session.subtotal):
        remove(session.subtotal)
        sync(session.path)
