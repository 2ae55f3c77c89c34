import os

import pytest

pytestmark = pytest.mark.installed


def test_status_and_list(world, inproc):
    one = world.idle("x", "--name", "same", env={"PI_SESSION_ID": "a"})
    two = inproc.stored("x", "--name", "same", "--session", "b", env={"SUBAGENT_SESSION": "a"})
    result = world.run("status", one)
    lines = dict(line.split(": ", 1) for line in result.stdout.splitlines())
    assert list(lines)[:8] == ["handle", "name", "state", "age", "cwd", "model", "thinking", "pending"]
    assert [lines[key] for key in ("state", "cwd", "model")] == ["idle", str(world.project), "scripted/one"]
    assert f"subagent stop {one}" in result.stderr
    status = world.json("status", one)
    assert status.keys() == world.status(one).keys()
    wanted = {"session": "a", "turns": 1, "outcome": "completed", "asleep": False, "activity": None, "error": None}
    assert status.items() >= wanted.items()
    assert os.path.exists(status["transcript"])

    header, *rows = [line.split() for line in world.out("list").splitlines()]
    assert header == ["HANDLE", "NAME", "STATE", "AGE", "CWD", "MODEL", "OUTCOME", "COST", "SESSION"]
    assert [row[0] for row in rows] == [one, two]
    assert [run["handle"] for run in world.runs("--session", "b")] == [two]
    assert len(world.runs("--session", "b", "--all-sessions")) == 2
    assert world.json("--session", "b", "status", "same")["handle"] == two
    assert "no subagent has" in inproc.run("status", "nowhere", status=2).stderr
    assert "only another session" in inproc.run("status", "same", status=2).stderr
    assert "completed" in world.terminal("subagent", "list", width=80).shows("[exit 0]")


def test_names(world, inproc):
    one, two = inproc.stored("x", "--name", "twin"), world.spawn("x", "--name", "twin")
    assert f"{min(one, two)}, {max(one, two)}" in inproc.run("status", "twin", status=2).stderr
    assert world.out("rename", two, one) == f"{two} renamed {one}"
    assert world.status(one)["handle"] == world.status("twin")["handle"] == one
    world.pane(two).shows(f"subagent {one} {two}")
    completion = {"_SUBAGENT_COMPLETE": "complete_bash", "COMP_WORDS": f"subagent wait {two[:5]}", "COMP_CWORD": "2"}
    assert world.out(env=completion) == two
