"""A state folder of each earlier format opens, and its runs go on."""

import json

import pytest
from support.paths import STORED
from support.stored import unpack_state

from subagent_cli.store.codec import FORMAT


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_each_format_opens_whole_and_carries_on(world, inproc, model, version):
    unpack_state(world.state, world.root, version)
    world.env["SUBAGENT_SESSION"] = "Old Session"
    expected = json.loads((STORED / f"format-{version}/expected.json").read_text())
    for status, wanted in zip(world.runs(), expected, strict=True):
        assert status.items() >= wanted["status"].items()
        for turn in wanted["turns"]:
            assert inproc.json("wait", status["name"], "--turn", str(turn["turn"]), status=None).items() >= turn.items()
        assert inproc.out("logs", status["name"]).startswith(wanted["log"].replace("worker> ", "note> "))
    assert world.out("send", "answered", "--wait", "more") == "re: more"
    assert model.requests[-1].prompts == ["first", "second", "more"]
    world.run("resume", "interrupted")
    world.run("resume", "ordered")
    assert world.out("wait", "ordered").startswith("re: afterwards")
    assert world.delivered(expected[-2]["status"]["handle"]) == ["long task", "a follow-up"]
