"""Events and states as JSON."""

import json
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..core import events as ev
from ..core.state import FOLD_VERSION, Detour, Ending, Goal, LastTurn, Message, OpenTurn, Setback, State
from ..core.usage import Tally
from .formats import EVENTS, LATER_FIELDS

_KINDS = {name: kind for kind, (name, _) in EVENTS.items()}
# The seed makes a cache that was written for another shape of state, or by another fold, fail its checksum.
_SHAPES = (State, OpenTurn, LastTurn, Detour, Message, Ending, Setback, Goal, Tally, ev.Asked, ev.Decided, ev.Paused)
_SEED = FOLD_VERSION + zlib.crc32(str([kind._fields for kind in _SHAPES]).encode())


def _dump(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def encode_event(event: ev.Event, at: float) -> bytes:
    fields = {name: value._asdict() if name == "usage" else value for name, value in event._asdict().items()}
    for name in LATER_FIELDS.get(type(event), ()):
        if fields[name] == event._field_defaults[name]:
            del fields[name]
    return _dump({"event": EVENTS[type(event)][0], "at": at, **fields}) + b"\n"


def decode_record(line: bytes, offset: int) -> ev.Record | None:
    """None if the line is damaged."""
    try:
        fields: dict[str, Any] = json.loads(line.decode())
        kind, at = _KINDS[fields.pop("event")], fields.pop("at")
        if "usage" in fields:
            fields["usage"] = Tally(**fields["usage"])
        return ev.Record(kind(**fields), at, offset)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def legible(data: bytes) -> Iterator[ev.Event]:
    """Every event that can still be read in a damaged journal, even behind zeros in its own line."""
    records = (decode_record(line.rpartition(b"\0")[2], 0) for line in data.split(b"\n")[:-1])
    return (record.event for record in records if record)


def _sealed(body: bytes) -> bytes:
    return b'{"crc":"%08x","fold":%s}' % (zlib.crc32(body, _SEED), body)


class Seal(NamedTuple):
    """What ties a cache to its journal: when that was last written, and a checksum of its last bytes."""

    written_at: int
    checksum: int


def encode_state(state: State, offset: int, seal: Seal | None = None) -> bytes:
    return _sealed(_dump([offset, state, seal]))


def decode_state(data: bytes) -> tuple[State, int, Seal | None] | None:
    """The cached state and the offset that it is folded up to, or None if the cache is damaged."""
    body = data.partition(b'"fold":')[2][:-1]
    if _sealed(body) != data:
        return None
    offset, values, seal = json.loads(body.decode())
    raw = State(*values)
    if turn := raw.turn and OpenTurn(*raw.turn):
        faults = tuple((model, kind) for model, kind in turn.faults)
        turn = turn._replace(usage=Tally._make(turn.usage), warnings=tuple(turn.warnings), faults=faults)
    return (
        raw._replace(
            pending=tuple(Message(*message) for message in raw.pending),
            setbacks=tuple(Setback(*setback) for setback in raw.setbacks),
            turn=turn,
            last=LastTurn(raw.last[0], tuple(raw.last[1]), raw.last[2]),
            pause=raw.pause and ev.Paused(*raw.pause),
            detour=raw.detour and Detour(*raw.detour),
            ending=raw.ending and Ending(*raw.ending),
            awaits=tuple(raw.awaits),
            inherited=tuple(raw.inherited),
            ignored_files=tuple(raw.ignored_files),
            unanswered=tuple((digest, call) for digest, call in raw.unanswered),
            ended_jobs=tuple(raw.ended_jobs),
            goal=raw.goal and Goal(*raw.goal),
            request=raw.request and ev.Asked(*raw.request),
            decision=raw.decision and ev.Decided(*raw.decision),
            usage=Tally._make(raw.usage),
        ),
        offset,
        seal and Seal(*seal),
    )
