"""A run's journal: append-only, and the source of truth."""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Concatenate, ParamSpec

from ..core import events as ev
from ..core.state import State, apply
from . import codec
from .files import read_file, replace_file, storing
from .formats import needed_by_event
from .locks import is_held
from .paths import RunFolder
from .settings import damaged, load_settings, raise_format

_Facts = ParamSpec("_Facts")

# These are worked out again after a power cut, so they do not wait for the disk.
_RECOVERABLE = (
    *(ev.Admitted, ev.Active, ev.Blocked, ev.Taken, ev.Typed, ev.Replied, ev.Spent),
    *(ev.PiStarted, ev.PiReady, ev.PiEnded, ev.Collected, ev.Told),
)


class Journal:
    """A reader's position in the journal, with the state up to there. One thread uses it at a time.

    Readers take no lock, and hold back a last line that is unfinished. The next writer cuts such a line off.
    """

    def __init__(self, run: RunFolder, *, from_start: bool = False) -> None:
        self.run = run
        self._descriptor: int | None = None
        try:
            cached = None if from_start else codec.decode_state(read_file(run.cache))
        except OSError:
            cached = None
        self.state, self.offset = cached or (State(), 0)

    def advance(self) -> Iterator[ev.Record]:
        """Fold what is new, one record at a time."""
        try:
            size = os.stat(self.run.journal).st_size
        except OSError as error:
            raise damaged(self.run, self.run.journal, error.strerror) from error
        if size < self.offset:
            self.state, self.offset = State(), 0
        if size > self.offset:
            for record, end in self._read(self.offset):
                try:
                    self.state, self.offset = apply(self.state, record), end
                except TypeError as error:
                    raise damaged(self.run, self.run.journal, f"wrong value at byte {record.offset}") from error
                yield record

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

    def event_at(self, offset: int) -> ev.Event:
        return next(self.records(offset)).event

    @contextmanager
    def locked(self) -> Iterator[State]:
        """Keep other writers out, to decide on the newest state and append as one step. It may be nested."""
        if self._descriptor is not None:
            yield self.state
            return
        try:
            descriptor = self._descriptor = os.open(self.run.journal, os.O_WRONLY | os.O_APPEND)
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

    def append(self, *events: ev.Event) -> None:
        """Store events, or raise and store none of them."""
        if not events:
            return
        with self.locked(), storing(self.run.journal):
            assert self._descriptor is not None
            if (version := max(map(needed_by_event, events))) > 1:
                raise_format(self.run, version)
            at = time.time()
            lines = [codec.encode_event(event, at) for event in events]
            try:
                if os.fstat(self._descriptor).st_size > self.offset:
                    os.ftruncate(self._descriptor, self.offset)
                unwritten = memoryview(b"".join(lines))
                while unwritten:
                    unwritten = unwritten[os.write(self._descriptor, unwritten) :]
                if not all(isinstance(event, _RECOVERABLE) for event in events):
                    os.fsync(self._descriptor)
            except OSError:
                os.ftruncate(self._descriptor, self.offset)
                raise
            for event, line in zip(events, lines, strict=True):
                self.state = apply(self.state, ev.Record(event, at, self.offset))
                self.offset += len(line)
            with suppress(OSError):
                replace_file(self.run.cache, codec.encode_state(self.state, self.offset), durable=False)

    def _read(self, offset: int) -> Iterator[tuple[ev.Record, int]]:
        try:
            with open(self.run.journal, "rb") as file:
                file.seek(offset)
                for line in file:
                    if not line.endswith(b"\n"):
                        return
                    yield codec.decode_record(line, offset), offset + len(line)
                    offset += len(line)
        except OSError as error:
            raise damaged(self.run, self.run.journal, error.strerror) from error
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            load_settings(self.run)  # A later release may have taken the run up since it was opened.
            raise damaged(self.run, self.run.journal, f"unreadable line at byte {offset}") from error
