"""Checking a JSON Schema at the spawn. No reference is ever fetched."""

import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

from jsonschema import SchemaError
from jsonschema_specifications import REGISTRY  # type: ignore[import-untyped]
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from ..core.calls import one_line
from ..core.errors import InputError
from ..store.files import check_depth, read_text, too_deep
from ..system.caller import Caller
from ..system.validator import draft_of, unwrapped

_MOST_CHECKS = 100_000
_ANNOTATIONS = {"$schema", "$id", "id", "$comment", "title", "description", "default", "examples"}
_EXACT = ("const", "enum", "not", "if", "uniqueItems", "contains")  # Even `true` or an empty value may say something.
# The keywords that hold schemas: those that apply to the same value, and the others.
_IN_PLACE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "extends", "dependentSchemas", "dependencies")
_WITHIN = (
    *("properties", "patternProperties", "additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "$defs", "definitions"),
)
_BY_NAME = ("dependentSchemas", "dependencies", "properties", "patternProperties", "$defs", "definitions")


def load_schema(caller: Caller, source: Any) -> str:
    """The schema of a file, a mapping or a pydantic model, as JSON text."""
    is_file = isinstance(source, str | os.PathLike)
    what = caller.reach(source) if is_file else "the schema"
    try:
        if is_file:
            schema = json.loads(read_text(what))
        else:
            schema = source.model_json_schema() if hasattr(source, "model_json_schema") else source
        if not isinstance(schema, Mapping | bool):
            raise InputError(f"{what} is not a JSON Schema: it must be an object")
        text = json.dumps(unwrapped(schema if isinstance(schema, bool) else dict(schema)), allow_nan=False)
        check_depth(schema := json.loads(text), what)
    except (ValueError, TypeError) as error:
        raise InputError(f"{what} is not valid JSON: {error}") from None
    except RecursionError:
        raise too_deep(what) from None
    try:
        _check(schema, what)
    except SchemaError as error:
        raise InputError(f"{what} is not a JSON Schema: {error.json_path}: {one_line(error.message)}") from None
    except Unresolvable as error:
        raise InputError(
            f"{what} refers to {error.ref}, which it does not contain; "
            "other files and URLs are never fetched, so copy that part in"
        ) from None
    except RecursionError:
        raise InputError(f"{what} refers to itself without end") from None
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{what} is not a JSON Schema: {error}") from None
    return text


def is_same_schema(one: str, other: str | None) -> bool:
    return other is not None and bool(unwrapped(json.loads(one)) == unwrapped(json.loads(other)))


def _check(schema: Any, what: str) -> None:
    draft = draft_of(schema)
    if isinstance(schema, bool):
        return
    keywords = draft.VALIDATORS.keys() - {"format"} | {"dependencies"}
    checks = [
        key for key in schema.keys() & keywords if key in _EXACT or not (schema[key] is True or schema[key] in ([], {}))
    ]
    if isinstance(schema.get("schema"), dict):
        raise InputError(f"{what} has a top-level `schema` key that would be ignored; give only that key's value")
    others = sorted(key for key in schema.keys() - keywords if key not in _ANNOTATIONS or isinstance(schema[key], dict))
    if not checks and others:
        raise InputError(
            f"{what} would accept any answer: it has {one_line(', '.join(others))} at its top, "
            "and no keyword that checks anything, such as `type`"
        )
    specification = specification_with(draft.ID_OF(draft.META_SCHEMA))
    counts: dict[int, int] = {}
    due = [(schema, REGISTRY.resolver_with_root(specification.create_resource(schema)))]

    def parts(schema: dict[str, Any], resolver: Any, keywords: tuple[str, ...]) -> Iterator[tuple[Any, Any]]:
        for keyword in (each for each in keywords if each in schema):
            value = schema[keyword]
            many = value.values() if keyword in _BY_NAME and isinstance(value, dict) else value
            for part in [value] if many is value and not isinstance(value, list) else many:
                if isinstance(part, dict):
                    yield part, resolver.in_subresource(specification.create_resource(part))

    def count(schema: Any, resolver: Any) -> int:
        """How many schemas apply to one value through this one. A cycle among those never returns."""
        if not isinstance(schema, dict):
            return 1
        if id(schema) not in counts:
            targets = [resolver.lookup(schema[key]) for key in ("$ref", "$dynamicRef") if key in schema]
            for target in (each for each in targets if id(each.contents) not in counts):
                # It may stand where the check of the whole did not look.
                draft_of(part := target.contents, None if isinstance(part, bool) or "$schema" in part else draft)
            applied = [*parts(schema, resolver, _IN_PLACE), *((each.contents, each.resolver) for each in targets)]
            counts[id(schema)] = 1 + sum(count(*each) for each in applied)
            due.extend(parts(schema, resolver, _WITHIN))
        return counts[id(schema)]

    while due:
        if count(*due.pop()) > _MOST_CHECKS:
            raise InputError(f"{what} has references that expand past the limit of {_MOST_CHECKS:,} checks per value")
