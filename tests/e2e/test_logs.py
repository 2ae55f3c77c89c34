import json
import re

import pytest
from support.model import bash, hold, say

pytestmark = pytest.mark.installed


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


def test_a_failed_check_comes_before_the_reply_that_streams_after_it(world, model):
    model.script("task", say("first try"), fixing := hold("second try"))
    handle = world.spawn("task", "--check", "false", "--max-fixes", "1")
    fixing.wait()
    terminal = world.terminal(world.command, "logs", "-f", handle)
    assert re.search(r"(?s)first try\n.*Not done yet.*\nsecond try", terminal.shows("second try"))
    fixing.release()
    assert terminal.shows("check_failed").count("second try") == 1


def test_a_terminal_gets_markdown_and_a_running_tools_output(world, model):
    work = "echo $((6*7))nd; while [ ! -e go ]; do sleep 0.05; done; seq 100"
    model.script("task", bash(work), say("# Result\n\nIt is **bold**."))
    handle = world.spawn("task")
    piped = world.start("logs", "-f", handle)
    terminal = world.terminal(world.command, "logs", "-f", handle)
    terminal.shows("42nd")
    world.write("go", "")
    screen = terminal.shows("completed")
    assert (screen.count("42nd"), screen.count("It is bold."), "  100\n" in screen) == (1, 1, True)
    world.run("stop", handle)
    assert "  42nd\n  1\n  2\n  … 98 more lines\n# Result\n\nIt is **bold**.\n" in world.finish(piped).stdout
    for verb, flags, wanted in (
        ("wait", [], "bold."),
        ("wait", ["--raw"], "**bold**."),
        ("logs", ["--raw"], "**bold**."),
    ):
        assert f"It is {wanted}" in world.terminal(world.command, verb, handle, *flags).shows("[exit 0]")
