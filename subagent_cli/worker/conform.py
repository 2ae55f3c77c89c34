"""Prints how an answer breaks a schema. It is a process of its own, which keeps the worker small and responsive.

A worker reads this file as it starts and runs that text, so it imports nothing of the package. Workers of the first
release run it as a module.
"""

import json
import sys
from itertools import islice

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry

_VIOLATIONS_TOLD, _WIDTH = 20, 300


def violations(schema_text: str, answer: str) -> list[str]:
    schema = json.loads(schema_text)
    validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    errors = (best_match([each]) for each in islice(validator.iter_errors(json.loads(answer)), _VIOLATIONS_TOLD))
    return [f"{error.json_path}: {' '.join(error.message[:_WIDTH].split())}" for error in errors]


if __name__ == "__main__":
    found = violations(*json.load(sys.stdin))
    sys.stdout.buffer.write("\n".join(found).encode(errors="replace"))
    sys.exit(1 if found else 0)
