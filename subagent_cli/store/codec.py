"""Events, states and settings as JSON. Their annotations say how each field is read back."""

import json
import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Any, NamedTuple, TypeVar, Union, get_args, get_origin

from ..core import events as ev
from ..core.fact import Fact
from ..core.fold import FOLD_VERSION
from ..core.state import State
from . import upgrade

FORMAT = 3
"""The one that this release writes, and the newest that it reads."""

_Record = TypeVar("_Record")
_Decoder = Callable[[Any], Any]


@cache
def _name_of(kind: str) -> str:
    """An event is stored under the name of its class, as in `turn_ended`."""
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in kind)[1:]


@cache
def _kinds() -> dict[str, type[ev.Event]]:
    return {_name_of(kind.__name__): kind for kind in get_args(ev.Event)}


def encoded(value: Any, *, with_defaults: bool = True) -> Any:
    """The value as JSON holds it."""
    if hasattr(value, "_asdict"):
        defaults = {} if with_defaults else value._field_defaults
        value = value._asdict()
        for name in [name for name, default in defaults.items() if encoded(value[name]) == encoded(default)]:
            del value[name]
    if isinstance(value, dict):
        return {key: encoded(each, with_defaults=with_defaults) for key, each in value.items()}
    return [encoded(each, with_defaults=with_defaults) for each in value] if isinstance(value, list | tuple) else value


def decoded(kind: type[_Record], stored: Any) -> _Record:
    """Build a record from its fields, by name or in order. Raises `TypeError` or `ValueError` if they do not fit."""
    fields = dict(stored) if isinstance(stored, dict) else dict(zip(kind._fields, stored, strict=True))  # type: ignore[attr-defined]
    for name, decode in _decoders(kind):  # type: ignore[arg-type]
        if fields.get(name) is not None:
            fields[name] = decode(fields[name])
    return kind(**fields)


@cache
def _decoders(kind: type) -> list[tuple[str, _Decoder]]:
    return [(name, decode) for name, hint in kind.__annotations__.items() if (decode := _decoder(hint))]


def _decoder(hint: Any) -> _Decoder | None:
    """None where JSON's own value will do."""
    origin, arguments = get_origin(hint), [each for each in get_args(hint) if each not in (NoneType, ...)]
    if hasattr(hint, "_fields"):
        return lambda stored: decoded(hint, stored)
    if origin in (Union, UnionType):
        return _decoder(arguments[0])
    inner = _decoder(arguments[-1]) if origin and arguments else None
    if origin is tuple:
        return (lambda stored: tuple(map(inner, stored))) if inner else tuple
    if inner and origin in (Mapping, dict):
        return lambda stored: {key: inner(each) for key, each in stored.items()}
    return inner and (lambda stored: list(map(inner, stored)))


def _dump(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), default=Fact._asdict).encode()


def encode_event(event: ev.Event, at: float) -> bytes:
    """A switch that is off is left out."""
    defaults = event._field_defaults
    fields = {name: value for name, value in encoded(event).items() if not (value is defaults.get(name) is False)}
    return _dump({"event": _name_of(type(event).__name__), "at": at, **fields}) + b"\n"


def decode_record(line: bytes, offset: int) -> ev.Record | None:
    """None if the line is damaged."""
    try:
        fields = upgrade.event(json.loads(line.decode()))
        kind, at = _kinds()[fields.pop("event")], fields.pop("at")
        return ev.Record(decoded(kind, fields), at, offset)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def legible(data: bytes) -> Iterator[ev.Event]:
    """Every event that can still be read in a damaged journal, even behind zeros in its own line."""
    records = (decode_record(line.rpartition(b"\0")[2], 0) for line in data.split(b"\n")[:-1])
    return (record.event for record in records if record)


class Cached(NamedTuple):
    """A state, and what ties it to its journal."""

    state: State
    offset: int
    """How far the journal is folded."""
    written_at: int
    checksum: int
    """A checksum of the journal's last bytes before that offset."""


def encode_cache(cached: Cached) -> bytes:
    return _sealed(_dump(cached))


def decode_cache(data: bytes) -> Cached | None:
    """None if it is damaged, or was written for another shape of state."""
    body = data.partition(b'"fold":')[2][:-1]
    return decoded(Cached, json.loads(body.decode())) if _sealed(body) == data else None


def _sealed(body: bytes) -> bytes:
    return b'{"crc":"%08x","fold":%s}' % (zlib.crc32(body, _seed()), body)


@cache
def _seed() -> int:
    def shape(hint: Any) -> list[Any]:
        if hasattr(hint, "_fields"):
            return [hint._fields, *map(shape, hint.__annotations__.values())]
        return [*map(shape, getattr(hint, "__args__", ()))]

    return FOLD_VERSION + zlib.crc32(str(shape(Cached)).encode())
