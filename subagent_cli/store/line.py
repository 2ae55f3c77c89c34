"""A session's line for slots. A place counts only while its run has a process, so a killed holder frees its slot.

Whoever changes the line admits for everyone, and wakes those admitted.
"""

import json
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager

from ..core.admission import Place, to_admit, waiting
from .files import make_folder, read_file, replace_file, storing
from .locks import is_held, locked
from .paths import RunFolder, SessionFolder
from .sockets import poke


def stand(run: RunFolder, place: Place) -> int:
    """Join the line, or keep a place in it. Returns the position among those waiting, or 0 for a slot."""
    with _changing(run.session, run.handle) as line:
        before = line.get(run.handle)
        keeps = before is not None and before.holding and before.turns == place.turns
        line[run.handle] = place._replace(holding=place.holding or keeps)
    return 0 if line[run.handle].holding else waiting(list(line.values())).index(line[run.handle]) + 1


def join(session: SessionFolder, places: Sequence[Place]) -> set[str]:
    """Add runs that are new to the line. Returns those that got no slot."""
    with _changing(session) as line:
        line |= {place.handle: place for place in places}
    return {place.handle for place in places if not line[place.handle].holding}


def leave(run: RunFolder) -> None:
    if run.handle in _read(run.session):
        with _changing(run.session) as line:
            line.pop(run.handle, None)


def drop_waiting(session: SessionFolder, handles: Container[str]) -> None:
    """For many runs that are about to leave. Each would otherwise write the whole line again."""
    with _changing(session) as line:
        for handle in [handle for handle, place in line.items() if handle in handles and not place.holding]:
            del line[handle]


def tidy(session: SessionFolder) -> dict[str, Place]:
    """Give away the slots of runs that were killed. Returns the line."""
    with _changing(session) as line:
        return line


def anyone_waits(session: SessionFolder) -> bool:
    return any(not place.holding and _is_live(session, place) for place in _read(session).values())


@contextmanager
def filling(session: SessionFolder) -> Iterator[None]:
    """While many runs are given work, a moment at which none has any is not the end."""
    with storing(session.path):
        make_folder(session.path)
    with locked(session.filling, shared=True):
        yield


@contextmanager
def _changing(session: SessionFolder, awake: str | None = None) -> Iterator[dict[str, Place]]:
    with storing(session.line), locked(f"{session.line}.lock"):
        before = _read(session)
        line = {handle: place for handle, place in before.items() if not place.holding or _is_live(session, place)}
        yield line
        while True:
            admitted = to_admit(list(line.values()))
            if all(_is_live(session, place) for place in admitted):
                break
            for place in [each for each in line.values() if not _is_live(session, each)]:  # A holder leaves many.
                del line[place.handle]
        line |= {place.handle: place._replace(holding=True) for place in admitted}
        if line != before:
            replace_file(session.line, json.dumps(list(line.values())).encode(), durable=False)
    for place in admitted:
        if place.handle != awake:
            poke(session.run(place.handle))


def _read(session: SessionFolder) -> dict[str, Place]:
    """Only a power cut can damage the file, and then nobody is in line."""
    try:
        return {fields[0]: Place(*fields) for fields in json.loads(read_file(session.line))}
    except (FileNotFoundError, ValueError):
        return {}


def _is_live(session: SessionFolder, place: Place) -> bool:
    """A Pi that has outlived its worker may still be at the model."""
    run = session.run(place.handle)
    return is_held(run.worker_lock) or (place.holding and is_held(run.pi_lock))
