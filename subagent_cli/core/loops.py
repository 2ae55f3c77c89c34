"""Noticing that a child makes the same calls again and again, with the same results."""

import json
import re
import zlib
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from .calls import listed, summarize_call
from .entries import Call, Delivered, Entry, Reply, Result, Typed

_LONGEST_CYCLE = 6
_TOLD_AT, _ENDED_AT = 5, 10
_SECONDS_A_ROUND = 360.0  # For a cycle that waits, this long counts as one round,
_ROUNDS_A_ROUND = 10  # and so do this many.
_WAITS = re.compile(r"\b(sleep|wait|watch)\b")
_SLOW = 2.0
_OUTPUT_FILE = re.compile(r"pi-[\w-]+-[0-9a-f]{16}")
_TIMING = re.compile(r"\b\d+\.\d+ ?(s|ms|seconds)\b|\(\d+ ?ms\)|duration_ms:? [\d.]+")
_TEST_OR_BUILD = re.compile(r"\b(pass(ed|ing)?|fail(ed|ing)?|ok|tests?|done|finished|built|compiled)\b", re.IGNORECASE)


class _Step(NamedTuple):
    digest: int
    call: str
    seconds: float
    waits: bool


class Loop(NamedTuple):
    """These calls have come `rounds` times in a row. If that `is_too_many`, the turn is to end."""

    calls: Sequence[str]
    rounds: int
    is_too_many: bool

    def __str__(self) -> str:
        what = "call" if len(self.calls) == 1 else "calls"
        return f"the same {what} {self.rounds} times in a row, with the same results: {listed(self.calls)}"


class Loops:
    """It is given a conversation's entries as they come."""

    def __init__(self) -> None:
        self._steps = deque[_Step](maxlen=_LONGEST_CYCLE * (_ENDED_AT * _ROUNDS_A_ROUND + 1))
        self._open = deque[Call]()
        self._results: list[tuple[Call, Result]] = []
        self._is_told = False

    def add(self, entry: Entry) -> None:
        match entry:
            case Reply():
                self._open = deque(entry.calls)
            case Result() if self._open:
                self._results.append((self._open.popleft(), entry))
            case Typed() | Delivered(id=str()):
                self._steps.clear()
                self._results.clear()

    def step(self, seconds: float, *, was_cut: bool = False) -> Loop | None:
        """The calls of one reply have ended, and took this long. Returns a loop when it is time to tell, or to end."""
        results, self._results = self._results, []
        for call, result in results:
            facts = json.dumps([*call, _without_noise(result), result.failed, result.images], sort_keys=True)
            each = seconds / len(results)
            waits = not was_cut and (each >= _SLOW or bool(_WAITS.search(str(call.input.get("command", "")))))
            self._steps.append(_Step(zlib.crc32(facts.encode()), summarize_call(*call), each, waits))
        steps = list(self._steps)
        length, rounds = max(
            ((each, _rounds(steps, each)) for each in range(1, _LONGEST_CYCLE + 1)), key=lambda it: it[1]
        )
        repeated, weight = steps[len(steps) - length * rounds :], float(rounds)
        if any(each.waits for each in repeated[-length:]):
            weight = min(
                weight, max(rounds / _ROUNDS_A_ROUND, sum(each.seconds for each in repeated) / _SECONDS_A_ROUND)
            )
        was_told, self._is_told = self._is_told, weight >= _TOLD_AT
        if not self._is_told or (was_told and weight < _ENDED_AT):
            return None
        return Loop([each.call for each in repeated[-length:]], rounds, was_told)


def _without_noise(result: Result) -> str:
    """How long a test or a build took is no part of its result. For anything else, that may be the very result."""
    text = _OUTPUT_FILE.sub("", result.text)
    return _TIMING.sub("", text) if result.failed or _TEST_OR_BUILD.search(text) else text


def _rounds(steps: Sequence[_Step], length: int) -> int:
    """How often the last steps of this length have come in a row."""
    same = 0
    while same + length < len(steps) and steps[-1 - same].digest == steps[-1 - same - length].digest:
        same += 1
    return (same + length) // length if len(steps) >= length else 0
