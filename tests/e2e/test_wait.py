import signal

import pytest
from support.model import fail, say

pytestmark = pytest.mark.installed

DIALOG = """export default (pi) => pi.on("before_agent_start", async (_, ctx) => {
    await ctx.ui.confirm("Really go on?", "");
});"""


def test_an_answer_is_byte_for_byte_in_a_pipe_and_harmless_on_a_terminal(world, model):
    text = "  a\x1b]0;title\x07 [bold]b[/bold]\r\n\u2028é\n\n"
    model.script("task", say(text))
    handle = world.spawn("task", "--name", "n")
    assert world.run("wait", handle, text=False).stdout == text.encode() + b"\n"
    assert "a␛]0;title␇ [bold]b[/bold]␍" in world.terminal("subagent", "wait", handle).shows("[exit 0]")
    turn = world.json("wait", handle)
    usage = {"input": 100, "output": 10, "cache_read": 0, "cache_write": 0, "cost": 0.01}
    wanted = {"handle": handle, "name": "n", "turn": 1, "outcome": "completed", "text": text, "error": None}
    assert turn.items() >= (wanted | {"usage": usage}).items()
    assert turn["seconds"] > 0


def test_a_timeout_or_ctrl_c_leaves_the_child_working_and_gives_no_old_answer(world, inproc, model):
    handle = world.idle()
    reply = model.hold("second", "new answer")
    world.run("send", handle, "second")
    reply.wait()
    world.reaches(handle, activity="writing")
    result = world.run("wait", handle, "--timeout", "0.2", status=124)
    assert result.stdout == ""
    assert f"{handle} is still busy (writing for " in result.stderr
    waiter = world.waiting("wait", handle, handle=handle)
    waiter.send_signal(signal.SIGINT)
    world.finish(waiter, 130)
    terminal = world.terminal("subagent", "wait", handle)
    terminal.shows("busy  writing")
    reply.release()
    assert "new answer" in terminal.shows("[exit 0]")
    assert world.out("wait", handle, "--turn", "1") == "re: first"
    assert "no turn 3" in inproc.run("wait", handle, "--turn", "3", status=2).stderr


def test_failures_are_failures(world, model):
    model.script("cut", say("half of it", finish="length"))
    model.script("broken", *[say("some of it", broken=True) for _ in range(4)])
    model.script("refused", fail(401, "bad key"))
    handle = world.spawn("cut")
    result = world.run("wait", handle, status=1)
    assert (result.stdout, "truncated" in result.stderr) == ("half of it\n", True)
    pi = world.pi(handle)
    result = world.run("send", handle, "--wait", "broken", status=1)
    assert (result.stdout, "ended as error" in result.stderr) == ("some of it\n", True)
    assert world.pi(handle) == pi, "a truncated turn keeps its Pi"
    result = world.run("send", handle, "--wait", "refused", status=1)
    assert (result.stdout, "bad key" in result.stderr) == ("", True)
    assert "bad key" in world.status(handle)["error"]


def test_a_dialog_is_reported_once_and_the_wait_goes_on(world):
    handle = world.spawn("task", "-e", str(world.write("dialog.mjs", DIALOG)))
    assert world.reaches(handle, state="blocked")["activity"] == "Really go on?"
    waiter = world.start("wait", handle)
    assert waiter.stderr.readline() == f"{handle} is blocked: Really go on?\n"
    assert f"subagent attach {handle}" in waiter.stderr.readline()
    world.run("rename", handle, "still blocked")
    world.pane(handle).shows("Really go on?")
    world.pane(handle).press("Enter")
    result = world.finish(waiter)
    assert (result.stdout, "blocked" in result.stderr) == ("re: task\n", False)
