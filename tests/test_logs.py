import json
import re

import pytest
from model import bash, say
from world import until


def test_logs_tell_the_conversation(world, model):
    model.script("task", bash("seq 10"), say("ten \x1b[2J lines"))
    handle = world.idle("task")
    world.run("send", handle, "--wait", "more")
    assert re.sub(r"\d+\.\ds", "Ts", world.out("logs", handle)).splitlines() == [
        *("> task", "● bash: seq 10", "  1", "  2", "  3", "  … 7 more lines", "ten ␛[2J lines"),
        *("── turn 1 completed (Ts, 220 tokens, $0.0200)", ""),
        *("> more", "re: more", "── turn 2 completed (Ts, 110 tokens, $0.0100)"),
    ]
    events = [json.loads(line) for line in world.out("logs", handle, "--json", "--tail", "2").splitlines()]
    assert [(each["event"], each["turn"], each["text"]) for each in events] == [
        ("text", 2, "re: more"),
        ("turn", 2, "re: more"),
    ]


def test_following_shows_text_as_it_streams_and_only_once(world):
    handle, reply = world.busy()
    terminal = world.terminal(world.command, "logs", "-f", handle)
    terminal.shows("working on task")
    reply.release()
    world.run("send", handle, "--follow-up", "--wait", "more")
    world.run("stop", handle)
    screen = terminal.shows("[exit 0]")
    assert (screen.count("working on task"), screen.count("re: more"), screen.count("completed")) == (1, 1, 2)


@pytest.mark.parametrize(("width", "height"), [(80, 24), (200, 50)])
def test_top_shows_runs_and_acts_on_them(world, model, width, height):
    first = world.idle("first", "--name", "[bold]one")
    second, _ = world.busy()
    top = world.terminal(world.command, "top", width=width, height=height)
    screen = top.shows("re: first")
    assert all(word in screen for word in ("[bold]one", "COST", "$0.0100", "110 tokens", "1 busy"))
    top.press("s")
    top.shows(f"Send to {first}")
    top.enter("hello")
    top.shows("re: hello")
    top.press("Down")
    top.shows("working on task")
    top.press("a")
    top.shows("to detach")
    top.press("C-b", "d")
    top.shows("HANDLE")
    for key, question, wanted in (("b", "Abort", {"outcome": "aborted"}), ("x", "Stop", {"state": "stopped"})):
        top.press(key)
        top.shows(f"{question} {second}?")
        top.press("Enter")
        world.reaches(second, **wanted)
    world.run("rm", first, second)
    until(lambda: "no subagents" in top.text())
    top.press("q")
    top.shows("[exit 0]")
