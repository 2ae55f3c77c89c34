"""Schemas as tools write them."""

import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
from support.model import DEADLINE

from subagent_cli import InputError
from subagent_cli.request.schemas import load_schema
from subagent_cli.system import validator
from subagent_cli.system.caller import PROCESS

TEXT = {"type": "string"}
DRAFT_4, DRAFT_7 = ({"$schema": f"http://json-schema.org/draft-0{number}/schema#"} for number in (4, 7))
DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)} | {"d40": TEXT}


@pytest.fixture(scope="module")
def fits():
    """The validator changes jsonschema for its whole process, so it gets another."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:

        def fits(schema, answer):
            loaded = validator.unwrapped(json.loads(load_schema(PROCESS, schema)))
            return not pool.submit(validator.violations, loaded, json.dumps(answer)).result(DEADLINE)

        yield fits


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"name": "answer", "strict": True, "schema": TEXT}, "x", 1),
        ({"type": "json_schema", "json_schema": {"name": "answer", "schema": TEXT}}, "x", 1),
        ({"multipleOf": 0.01}, 0.07, 0.075),
        ({"pattern": r"^[\p{L}\_]+$"}, "é_", "1"),
        ({"pattern": r"^(?<twice>a)\k<twice>\d$"}, "aa1", "aa١"),
        ({"pattern": r"^[\w-.]+$"}, "a-.", "a\n"),
        ({"pattern": r"(?P<python>a)\Z"}, "a", "aZ"),
        ({"patternProperties": {r"^\p{Lu}": TEXT}, "additionalProperties": False}, {"É": "x"}, {"é": "x"}),
        (DRAFT_7 | {"items": {"$ref": "#"}, "multipleOf": 0.01}, [0.07], [0.075]),
        (
            DRAFT_4 | {"properties": {"a": {"minimum": 1, "exclusiveMinimum": True}}, "additionalProperties": False},
            {},
            {"a": 1},
        ),
        ({"$schema": "https://json-schema.org/draft-07/schema", "items": [TEXT]}, ["x", 1], [1]),
        ({"items": [TEXT], "additionalItems": False}, ["x"], ["x", "y"]),
        ({"uniqueItems": True}, [*({"a": n} for n in range(20_000)), 1, True], [{"a": [1]}, {"a": [1.0]}]),
        (DRAFT_7 | {"type": "array", "items": True, "additionalItems": False}, [1], 1),
        (
            {"patternProperties": {r"^\p{Lu}": TEXT, r"^[\w-.]+$": TEXT}, "additionalProperties": False},
            {"É": ""},
            {"é": ""},
        ),
        ({"definitions": {"a": {"id": "#a", **TEXT}}, "items": {"$ref": "#a"}}, ["x"], [1]),
        ({"if": True, "then": TEXT}, "x", 1),
        ({"dependencies": {"a": ["b"]}}, {"a": 1, "b": 1}, {"a": 1}),
        ({"$ref": "http://json-schema.org/draft-07/schema#"}, TEXT, {"type": 3}),
        ({"$schema": "http://json-schema.org/draft-03/schema#", "extends": TEXT}, "x", 1),
    ],
)
def test_a_schema_means_what_its_author_meant(fits, schema, good, bad):
    assert (fits(schema, good), fits(schema, bad)) == (True, False)


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"name": "tool", "parameters": TEXT}, "any answer"),
        ({"$defs": {"answer": TEXT}}, "any answer"),
        ({"id": {"type": "integer"}}, "any answer"),
        ({"$defs": {"answer": TEXT}, "additionalProperties": True}, "any answer"),
        ({"name": "x", "type": "object", "schema": TEXT}, "would be ignored"),
        (DRAFT_7 | {"$ref": "#/components/a", "components": {"a": {"type": "strng"}}}, "not a JSON Schema"),
        ({"count": {"type": "integer"}}, "any answer"),
        ({"openapi": "3.1.0", "components": {"schemas": {"answer": TEXT}}}, "any answer"),
        ({"properties": {"a": {"$ref": "#/$defs/d0"}}, "$defs": DOUBLING}, "limit of 100,000"),
        ({"properties": {"a": {"$ref": "#/properties/a"}}}, "without end"),
        (json.loads('{"not": ' * 200 + "{}" + "}" * 200), "limit of 100 levels"),
    ],
)
def test_a_schema_that_would_check_nothing_or_never_end_is_refused(schema, cause):
    with pytest.raises(InputError, match=cause):
        load_schema(PROCESS, schema)
