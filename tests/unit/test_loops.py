import itertools
import json

import pytest

from subagent_cli.core.entries import Call, Delivered, Reply, Result
from subagent_cli.core.failures import Response, fault_of
from subagent_cli.core.loops import Loops
from subagent_cli.pi.transcript import Transcript


def play(steps, seconds=0.0, was_cut=False, most=200):
    """The numbers of the steps at which the child is told, and then of that at which its turn ends."""
    loops, marks = Loops(), []
    for number, step in enumerate(itertools.islice(steps, most), 1):
        if isinstance(step, Delivered):
            loops.add(step)
            continue
        loops.add(Reply("", "midway", [Call("bash", {"command": step[0]})]))
        loops.add(Result("bash", step[1], False))
        if loop := loops.step(seconds, was_cut=was_cut):
            marks.append(number)
            if loop.is_too_many:
                break
    return marks


def test_the_same_calls_with_the_same_results_are_told_of_at_five_and_end_at_ten():
    assert play(itertools.repeat(("ls", "a"))) == [5, 10]
    assert play(itertools.cycle([("ls", "a"), ("cat a", ""), ("ls", "a")])) == [15, 30]
    assert play(("pytest", f"1 failed in 0.{each}s") for each in itertools.count()) == [5, 10]


def test_progress_is_no_loop():
    assert play(("status", f"{each}%") for each in itertools.count()) == []
    assert play(("./bench", f"query took {each}.5 ms") for each in itertools.count()) == []
    assert play(step for each in itertools.count() for step in [(f"edit {each}", "ok"), ("pytest", "1 failed")]) == []
    assert play(itertools.cycle([*[("ls", "a")] * 4, Delivered("id", "Look again")])) == []
    assert play([*[("ls", "a")] * 9, ("other", ""), *[("ls", "a")] * 5]) == [5, 15]


def test_a_picture_that_changes_is_progress(tmp_path):
    def ends(pictures):
        results = (
            {"role": "toolResult", "toolName": "read", "content": [{"type": "image", "data": each}]}
            for each in pictures
        )
        lines = (json.dumps({"type": "message", "message": each}) + "\n" for each in results)
        (path := tmp_path / "transcript.jsonl").write_text("".join(lines))
        loops = Loops()
        for _, result in Transcript(str(path)).read(0):
            loops.add(Reply("", "midway", [Call("read", {"path": "shot.png"})]))
            loops.add(result)
            loop = loops.step(0.0)
        return bool(loop and loop.is_too_many)

    assert (ends("aaaaaaaaaa"), ends("abcdefghij")) == (True, False)


def test_calls_that_wait_are_given_longer_unless_they_hang():
    assert play(itertools.repeat(("sleep 1; status", "busy")), seconds=1) == [50, 100]
    assert play(itertools.repeat(("gh pr checks", "pending")), seconds=120) == [15, 30]
    assert play(itertools.repeat(("npm start", "")), seconds=600, was_cut=True) == [5, 10]


@pytest.mark.parametrize(
    ("message", "response", "kind"),
    [
        ("Provider stopped with: MALFORMED_RESPONSE", Response(is_retried=True), "outage"),
        ("Provider stopped with: MALFORMED_RESPONSE", Response(), "request"),
        ("429 slow down", Response(is_retried=True), "limit"),
        ("400 Invalid schema for timeout", Response(is_retried=True), "request"),
        ("OAuth refresh failed for anthropic: The operation was aborted due to timeout", Response(), "outage"),
        ("OAuth refresh failed for anthropic: invalid_grant", Response(), "account"),
        ("402 insufficient credits", Response(402, {"retry-after": "5"}), "limit"),
        ("402 insufficient credits", Response(402), "account"),
        ("400 messages.502.content.0: text must be non-empty", Response(400, is_retried=True), "request"),
        ("API error (422): at most 500 characters", Response(is_retried=True), "request"),
        ("400 the upstream said 503", Response(400, is_retried=True), "outage"),
        ("400 schema_enforcement_failed", Response(400, is_retried=True), "outage"),
        ("429 This model is not available on the Google AI Ultra plan", Response(429), "account"),
    ],
)
def test_what_passes(message, response, kind):
    assert fault_of(message, response, 1000.0).kind == kind
