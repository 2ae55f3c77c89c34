"""Checking a JSON Schema at the spawn. No reference is ever fetched.

jsonschema is imported where it is used, since most runs have no schema.
"""

import json
import os
from collections.abc import Mapping
from typing import Any

from ..core.calls import one_line
from ..core.errors import InputError
from ..store.files import read_text
from ..system.caller import Caller


def load_schema(caller: Caller, source: Any) -> str:
    """The schema of a file, a mapping or a pydantic model, as JSON text."""
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for
    from referencing import Registry, Resource
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    is_file = isinstance(source, str | os.PathLike)
    what = caller.reach(source) if is_file else "the schema"
    try:
        if is_file:
            schema = json.loads(read_text(what))
        else:
            schema = source.model_json_schema() if hasattr(source, "model_json_schema") else source
        if not isinstance(schema, Mapping | bool):
            raise InputError(f"{what} is not a JSON Schema: it must be an object")
        text = json.dumps(schema if isinstance(schema, bool) else dict(schema), allow_nan=False)
        schema = json.loads(text)
        validator = validator_for(schema, Draft202012Validator)
        validator.check_schema(schema)
        root = Resource.from_contents(schema, DRAFT202012)
        _resolve_all(root, Registry().resolver_with_root(root))
        validator(schema, registry=Registry()).is_valid(None)
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{what} is not valid JSON: {error}") from None
    except SchemaError as error:
        raise InputError(f"{what} is not a JSON Schema: {error.json_path}: {one_line(error.message)}") from None
    except Unresolvable as error:
        raise InputError(f"{what} refers to {error.ref}, which is not in it; nothing is ever fetched") from None
    except RecursionError:
        raise InputError(f"{what} refers to itself without end") from None
    return text


def _resolve_all(resource: Any, resolver: Any) -> None:
    for keyword in ("$ref", "$dynamicRef") if isinstance(resource.contents, dict) else ():
        if keyword in resource.contents:
            resolver.lookup(resource.contents[keyword])
    for each in resource.subresources():
        _resolve_all(each, resolver.in_subresource(each))
