"""A run's journal: append-only, and the source of truth."""

import fcntl
import os
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Concatenate, ParamSpec

from ..core import events as ev
from ..core.errors import SubagentError
from ..core.fold import apply
from ..core.state import State, is_behind
from . import codec
from .files import flush, read_file, replace_file, storing
from .locks import is_held
from .paths import RunFolder
from .settings import damaged, refuse_newer

_Facts = ParamSpec("_Facts")

# These are worked out again after a power cut, so they do not wait for the disk.
_RECOVERABLE = (
    *(ev.Admitted, ev.Active, ev.Blocked, ev.Taken, ev.Typed, ev.Replied, ev.Spent, ev.CheckPassed),
    *(ev.WorkerStarted, ev.PiStarted, ev.PiReady, ev.PiEnded, ev.Collected, ev.Told),
)


_ENDING = 64


class Journal:
    """A reader's position in the journal, with the state up to there. One thread uses it at a time.

    Readers take no lock, and hold back a bad tail: a line that is unfinished, or the zeros that a power cut leaves.
    The next writer cuts it off.
    """

    def __init__(self, run: RunFolder, *, from_start: bool = False) -> None:
        self.run = run
        self._descriptor: int | None = None
        self.state, self.offset, self._ending = State(), 0, 0
        with suppress(OSError):
            if not from_start and (cached := codec.decode_cache(read_file(run.cache))):
                now = os.stat(run.journal)
                if now.st_size > cached.offset or now.st_mtime_ns == cached.written_at:
                    self.state, self.offset, self._ending = cached.state, cached.offset, cached.checksum

    def advance(self) -> Iterator[ev.Record]:
        """Fold what is new, one record at a time. If what was read before has changed, start again."""
        try:
            descriptor = os.open(self.run.journal, os.O_RDONLY)
            try:
                known = min(self.offset, _ENDING)
                found = os.pread(descriptor, known + 1, self.offset - known)
            finally:
                os.close(descriptor)
        except OSError as error:
            raise damaged(self.run, self.run.journal, error.strerror) from error
        if zlib.crc32(found[:known]) != self._ending:
            self.state, self.offset, self._ending = State(), 0, 0
        elif len(found) == known:
            return
        ending = found[:known] if self.offset else b""
        for record, line in self._read(self.offset):
            try:
                self.state = apply(self.state, record)
            except (TypeError, AttributeError) as error:
                raise self._damaged_at(record.offset) from error
            ending = (ending + line[-_ENDING:])[-_ENDING:]
            self.offset, self._ending = record.offset + len(line), zlib.crc32(ending)
            yield record
        self._check_against_cache()

    def refresh(self) -> State:
        for _ in self.advance():
            pass
        return self.state

    def snapshot(self) -> tuple[State, bool]:
        """The state, and whether the run had a worker in that state."""
        while True:
            state = self.refresh()
            has_worker = is_held(self.run.worker_lock)
            if has_worker or not state.unfinished or self.refresh() is state:
                return state, has_worker

    def records(self, offset: int = 0) -> Iterator[ev.Record]:
        """Read from any offset, without folding."""
        return (record for record, _ in self._read(offset))

    def has_message(self, id: str) -> bool:
        return any(isinstance(event, ev.Accepted | ev.Taken) and event.id == id for event, *_ in self.records())

    def event_at(self, offset: int) -> ev.Event:
        for record in self.records(offset):
            return record.event
        raise self._damaged_at(offset)

    @contextmanager
    def locked(self) -> Iterator[State]:
        """Keep other writers out, to decide on the newest state and append as one step. It may be nested."""
        if self._descriptor is not None:
            yield self.state
            return
        try:
            descriptor = self._descriptor = os.open(self.run.journal, os.O_RDWR | os.O_APPEND)
        except OSError as error:
            raise damaged(self.run, self.run.journal, error.strerror) from error
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield self.refresh()
        finally:
            self._descriptor = None
            os.close(descriptor)

    def decide(
        self, rule: Callable[Concatenate[State, _Facts], list[ev.Event]], *facts: _Facts.args, **more: _Facts.kwargs
    ) -> list[ev.Event]:
        """Run a rule of `core.decisions` on the newest state, and append its events as one step."""
        with self.locked() as state:
            events = rule(state, *facts, **more)
            self.append(*events)
        return events

    def append(self, *events: ev.Event, durable: bool = True) -> None:
        """Store events, or raise and store none of them."""
        if not events:
            return
        with self.locked(), storing(self.run.journal):
            assert self._descriptor is not None
            at = time.time()
            lines = [codec.encode_event(event, at) for event in events]
            try:
                if os.fstat(self._descriptor).st_size > self.offset:
                    os.ftruncate(self._descriptor, self.offset)
                unwritten = memoryview(b"".join(lines))
                while unwritten:
                    unwritten = unwritten[os.write(self._descriptor, unwritten) :]
                if durable and not all(isinstance(event, _RECOVERABLE) for event in events):
                    flush(self._descriptor)
            except OSError:
                os.ftruncate(self._descriptor, self.offset)
                raise
            for event, line in zip(events, lines, strict=True):
                self.state = apply(self.state, ev.Record(event, at, self.offset))
                self.offset += len(line)
            self._ending = zlib.crc32(os.pread(self._descriptor, _ENDING, max(0, self.offset - _ENDING)))
            with suppress(OSError):
                cached = codec.Cached(self.state, self.offset, os.fstat(self._descriptor).st_mtime_ns, self._ending)
                replace_file(self.run.cache, codec.encode_cache(cached), durable=False)

    def _read(self, offset: int) -> Iterator[tuple[ev.Record, bytes]]:
        try:
            with open(self.run.journal, "rb") as file:
                file.seek(offset)
                for line in file:
                    if not line.endswith(b"\n"):
                        return
                    if not (record := codec.decode_record(line, offset)):
                        if b"\0" in line and _never_reached_the_disk(line + file.read()):
                            return
                        raise self._damaged_at(offset)
                    yield record, line
                    offset += len(line)
        except OSError as error:
            raise damaged(self.run, self.run.journal, error.strerror) from error

    def _check_against_cache(self) -> None:
        """Zeros may stand where whole turns did. Read as a bad tail, they would make an old answer the last."""
        with suppress(OSError), open(self.run.journal, "rb") as file:
            file.seek(self.offset)
            cached = codec.decode_cache(read_file(self.run.cache)) if b"\0" in file.readline() else None
            if cached and cached.offset > self.offset and is_behind(self.state, cached.state):
                raise self._damaged_at(self.offset)

    def _damaged_at(self, offset: int) -> SubagentError:
        refuse_newer(self.run)  # A later release may have taken the run up since it was opened.
        number = read_file(self.run.journal).count(b"\n", 0, offset) + 1
        return damaged(self.run, self.run.journal, f"line {number} cannot be read")


def _never_reached_the_disk(tail: bytes) -> bool:
    """Zeros before an event that was synced are damage, and not just a write that a power cut caught."""
    return all(isinstance(event, _RECOVERABLE) for event in codec.legible(tail))
