"""Replacing the package under live runs."""

import json
import socket

import pytest
from support.installation import Installation
from support.model import bash, call, hold, say
from support.world import SUBAGENT, is_alive, until

pytestmark = pytest.mark.installed


def test_a_worker_runs_nothing_of_a_later_version(world, model):
    (installation := Installation(world)).put_todays()
    world.config('[permissions]\nreviewer = ["echo", "allow"]')
    reply = model.script("task", hold("", calls=[("write", {"path": "out", "content": "x"})]), say("[1]"))
    schema = world.write("schema.json", {"type": "array"})
    handle = world.spawn("task", "--schema", schema, "--check", "ls out", "--only-write", "out", "--ask", "write")
    reply.wait()
    for path in (*installation.package.rglob("*.py"), *installation.package.rglob("*.ts")):
        path.write_text("another version (")
    world.command, worker = SUBAGENT, world.worker(handle)
    reply.release()
    assert world.out("wait", handle) == "[1]"
    world.pi(handle).kill()
    world.reaches(handle, asleep=True)
    world.run("goal", handle, "Count")
    model.script("more", call("subagent_goal", done=True, note=""), say("[2]"))
    assert world.out("send", handle, "--wait", "more") == "[2]"
    assert world.worker(handle) == worker


def test_live_workers_of_the_release_take_todays_commands_and_lose_nothing(world, model):
    (installation := Installation(world)).put_released()
    plain, reply = world.busy("plain")
    answer = model.hold("verified", "[1]")
    verified = world.spawn("verified", "--schema", world.write("schema.json", {"type": "array"}))
    answer.wait()
    installation.put_todays()
    world.run("send", plain, "--follow-up", "more")
    reply.release()
    assert world.out("wait", plain) == "re: more"
    model.script("long", bash("touch started; sleep 600"))
    world.run("send", plain, "long")
    until((world.project / "started").exists)
    processes = [world.worker(plain), *world.processes(plain)]
    world.run("stop", plain)
    assert (world.status(plain)["outcome"], any(map(is_alive, processes))) == ("aborted", False)
    answer.release()
    world.run("wait", verified, status=None)
    world.run("resume", verified)
    assert (world.out("wait", verified), len(model.asked("verified"))) == ("[1]", 1)


def test_a_malformed_line_on_the_socket_fails_nothing(world):
    handle, reply = world.busy()
    lines = ["{}", "[]", "3", "null", "nonsense", '{"type": "follow"}', '{"type": []}', '{"type": "hello"}', "[" * 9999]
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(f"{world.state}/handles/{handle}/worker.sock")
        client.sendall("\n".join(lines).encode() + b'\n\xff\n{"type": "follow", "text": true}\n')
        assert any(json.loads(line)["type"] == "text" for line in client.makefile())
    reply.release()
    assert world.out("wait", handle) == "working on task"


def test_a_worker_that_fails_keeps_its_traceback(world):
    (installation := Installation(world)).put_todays()
    with (installation.package / "runtime/worker/conversation.py").open("a") as source:
        source.write("Conversation.wants_request = lambda self: 1 / 0\n")
    handle = world.spawn("task")
    log = world.folder(handle) / "worker.log"
    assert str(log) in world.run("wait", handle, status=1).stderr
    assert "ZeroDivisionError" in log.read_text().partition("Traceback")[2]
