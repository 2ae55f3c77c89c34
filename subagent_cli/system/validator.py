"""Checking an answer against a JSON Schema, in a process of its own, which keeps the worker small and responsive.

A worker reads this file as it starts and runs that text, so it imports nothing of the package.
"""

import json
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from functools import cache, partial
from itertools import islice
from typing import Any

import jsonschema
import regress
from jsonschema.exceptions import ValidationError, best_match
from referencing import Registry

DRAFTS: dict[str, Any] = {
    "2020-12": jsonschema.Draft202012Validator,
    "2019-09": jsonschema.Draft201909Validator,
    "draft-07": jsonschema.Draft7Validator,
    "draft-06": jsonschema.Draft6Validator,
    "draft-04": jsonschema.Draft4Validator,
    "draft-03": jsonschema.Draft3Validator,
}
_DOES_NOT_FIT = 3  # Python itself exits with 1 and 2.
_VIOLATIONS_TOLD, _WIDTH, _SECONDS = 20, 300, 60
_WRAPPERS = ("response_format", "format", "json_schema", "schema")
_BESIDE_A_SCHEMA = {"name", "description", "strict", "type"}


def unwrapped(schema: Any) -> Any:
    """The schema within OpenAI's `{"name", "strict", "schema"}`, and the objects around that."""
    while isinstance(schema, dict) and schema.get("type", "json_schema") == "json_schema":
        inner = [key for key in schema if key not in _BESIDE_A_SCHEMA]
        if len(inner) != 1 or inner[0] not in _WRAPPERS or not isinstance(schema[inner[0]], dict):
            break
        schema = schema[inner[0]]
    return schema


@cache
def pattern(text: str) -> Any:
    """A function that searches. Patterns are JavaScript's, or where only Python can read one, Python's."""
    # JavaScript's Unicode mode refuses a needless escape, such as `\_`.
    plain = re.sub(r"\\([ -/:-@\[-`{-~])", lambda found: f"\\x{ord(found[1]):02x}", text)
    with suppress(regress.RegressError):
        return regress.Regex(plain, "u").find
    with suppress(re.error):
        return re.compile(text).search
    if re.search(r"\\[pP]\{", plain):  # Outside that mode it would stand for the letter.
        raise regress.RegressError(text)
    return regress.Regex(text).find


def _is_draft_4(schema: dict[str, Any]) -> bool:
    text = json.dumps(schema)
    return bool(re.search(r'"id": "', text) and re.search(r'"\$ref": "(?!#/|#")', text)) and '"$id"' not in text


def draft_of(schema: Any, like: Any = None) -> Any:
    """The draft that it names, or else the newest in which it is valid. A part must be `like` its whole."""
    top = schema if isinstance(schema, dict) else {}
    named = str(top.get("$schema", ""))
    formats = jsonschema.FormatChecker(())
    formats.checks("regex", regress.RegressError)(lambda text: not isinstance(text, str) or bool(pattern(text)))
    errors = []
    # Draft 3 takes any word for a type, so it must be named. Only draft 4 has references follow an `id`.
    unnamed = list(DRAFTS.values())[:-1]
    if _is_draft_4(top):
        unnamed.insert(0, DRAFTS["draft-04"])
    for draft in [like] if like else [each for name, each in DRAFTS.items() if name in named] or unnamed:
        try:
            draft.check_schema(schema, format_checker=formats)
        except jsonschema.SchemaError as error:
            errors.append(error)
        else:
            return draft
    raise errors[0]


def _multiple_of(validator: Any, step: float, value: Any, _: Any) -> Iterator[ValidationError]:
    """In decimals, as they were written: in binary, 0.07 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(repr(value)) % Fraction(repr(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step!r}")


def _unique_items(validator: Any, wanted: bool, value: Any, _: Any) -> Iterator[ValidationError]:
    """jsonschema's own compares every pair."""

    def key(each: Any) -> Any:
        if isinstance(each, dict):
            return frozenset((name, key(inner)) for name, inner in each.items())
        return tuple(map(key, each)) if isinstance(each, list) else (isinstance(each, bool), None, each)

    if wanted and isinstance(value, list) and len(set(map(key, value))) < len(value):
        yield ValidationError("it has the same item twice")


def _additional(check: Any, validator: Any, additional: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
    """jsonschema joins the patterns of properties into one, and takes `items: true` for a list."""
    patterns = schema.get("patternProperties", ())
    if isinstance(value, dict) and patterns:
        value = {name: each for name, each in value.items() if not any(_search(text, name) for text in patterns)}
    if not (isinstance(value, list) and isinstance(schema.get("items"), bool)):
        yield from check(validator, additional, value, {k: v for k, v in schema.items() if k != "patternProperties"})


def _search(text: str, within: str) -> Any:
    return pattern(text)(within.encode(errors="replace").decode())


@cache
def _correct_jsonschema() -> None:
    """For the whole process, since a `$ref` may lead to any draft's own validator."""
    for each in DRAFTS.values():
        each.VALIDATORS |= dict.fromkeys({"multipleOf", "divisibleBy"} & each.VALIDATORS.keys(), _multiple_of)
        each.VALIDATORS["uniqueItems"] = _unique_items
        for name in {"additionalProperties", "additionalItems"} & each.VALIDATORS.keys():
            each.VALIDATORS[name] = partial(_additional, each.VALIDATORS[name])
        each.VALIDATORS.setdefault("dependencies", jsonschema.Draft7Validator.VALIDATORS["dependencies"])
    for name in ("_keywords", "_legacy_keywords", "_utils"):  # It has no setting for another kind of pattern.
        sys.modules[f"jsonschema.{name}"].re = type("Patterns", (), {"search": _search})  # type: ignore[attr-defined]


def violations(schema: Any, answer: str) -> list[str]:
    draft = draft_of(schema)
    _correct_jsonschema()
    try:
        errors = list(islice(draft(schema, registry=Registry()).iter_errors(json.loads(answer)), _VIOLATIONS_TOLD))
    except RecursionError:
        return ["$: it is nested too deeply to be checked"]
    best = errors if draft is DRAFTS["draft-03"] else [best_match([each]) for each in errors]  # That breaks on draft 3.
    return [f"{error.json_path}: {' '.join(error.message[:_WIDTH].split())}" for error in best]


def main() -> None:
    signal.alarm(_SECONDS)
    schema, answer = json.load(sys.stdin)
    found = violations(unwrapped(json.loads(schema)), answer)
    sys.stdout.buffer.write("\n".join(found).encode(errors="replace"))
    sys.exit(_DOES_NOT_FIT if found else 0)


if __name__ == "__main__":
    main()
