"""What the entries of a turn add up to."""

import pytest

from subagent_cli.core.answers import json_in
from subagent_cli.core.entries import Call, Delivered, Dropped, Reply, Result, read_turn

ENTRIES = {
    "task": [Delivered("m", "task")],
    "note": [Delivered(None, "note")],
    "tool": [Reply("Let me look.", "midway", [Call("bash", {})]), Result("bash", "", False)],
    "answer": [Reply("the answer", "final")],
    "draft": [Reply("a draft", "final", id="c")],
    "silent": [Reply(" \n", "final")],
    "paused": [Reply("Tests next.", "paused")],
    "broken": [Reply("a fragm", "error", error="overloaded")],
    "cut": [Reply("half", "cut", id="c")],
    "dropped": [Dropped("c")],
}


@pytest.mark.parametrize(
    ("story", "outcome", "text"),
    [
        ("tool silent", "reminder", "Let me look."),
        ("tool silent note answer", "completed", "the answer"),
        ("tool silent note silent", "error", "Let me look."),
        ("answer task silent", "reminder", "the answer"),
        ("answer silent", "completed", "the answer"),
        ("paused note paused", "reminder", "Tests next."),
        ("paused note paused note paused", "error", "Tests next."),
        ("paused note paused note tool paused", "reminder", "Tests next."),
        ("paused note silent note paused note silent", "error", "Tests next."),
        ("paused note answer", "completed", "the answer"),
        ("broken answer", "completed", "the answer"),
        ("broken silent", "reminder", ""),
        ("broken", "error", "a fragm"),
        ("draft dropped answer", "completed", "the answer"),
        ("cut answer", "truncated", "half\n\nthe answer"),
        ("cut", "truncated", "half"),
        ("cut dropped", "truncated", "half"),
        ("cut dropped task answer", "completed", "the answer"),
        ("cut dropped answer", "completed", "the answer"),
        ("answer task cut dropped broken answer", "completed", "the answer\n\nthe answer"),
        ("cut task answer", "truncated", "half\n\nthe answer"),
    ],
)
def test_what_a_turn_adds_up_to(story, outcome, text):
    reading = read_turn(entry for word in ["task", *story.split()] for entry in ENTRIES[word])
    assert ("reminder" if reading.reminder else reading.outcome, reading.text) == (outcome, text)
    assert reading.answered == (outcome in ("completed", "truncated") and not story.endswith("dropped"))


@pytest.mark.parametrize(
    "reply",
    [
        "[1]",
        "Here:\n```json\n[1]\n```\nDone.",
        "~~~\r\n[1]\r\n~~~",
        "```\n[0]\n```\n```json\n[1]```",
        "So ```json[1]```.",
    ],
)
def test_json_is_found_in_a_reply(reply):
    assert json_in(reply) == "[1]"


def test_a_reply_of_nothing_but_fences_is_refused_like_any_other():
    with pytest.raises(ValueError, match="Expecting value"):
        json_in("```json\n" * 200_000)
