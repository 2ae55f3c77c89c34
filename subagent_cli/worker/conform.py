"""Prints how an answer breaks a schema. It is a process of its own, which keeps the worker small and responsive."""

import json
import sys

from ..schemas import violations

if __name__ == "__main__":
    found = violations(*json.load(sys.stdin))
    sys.stdout.buffer.write("\n".join(found).encode(errors="replace"))
    sys.exit(1 if found else 0)
