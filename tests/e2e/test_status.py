import json
import os

from support.model import say


def test_status_and_list(world):
    one = world.idle("x", "--name", "same", env={"PI_SESSION_ID": "a"})
    two = world.idle("x", "--name", "same", "--session", "b", env={"SUBAGENT_SESSION": "a"})
    result = world.run("status", one)
    lines = dict(line.split(": ", 1) for line in result.stdout.splitlines())
    assert list(lines)[:8] == ["handle", "name", "state", "age", "cwd", "model", "thinking", "pending"]
    assert [lines[key] for key in ("state", "cwd", "model")] == ["idle", str(world.project), "scripted/one"]
    assert f"subagent stop {one}" in result.stderr
    status = world.status(one)
    wanted = {"session": "a", "turns": 1, "outcome": "completed", "asleep": False, "activity": None, "error": None}
    assert status.items() >= wanted.items()
    assert os.path.exists(status["transcript"])

    header, *rows = [line.split() for line in world.out("list").splitlines()]
    assert header == ["HANDLE", "NAME", "STATE", "AGE", "CWD", "MODEL", "OUTCOME", "COST"]
    assert [row[0] for row in rows] == [one, two]
    assert [run["handle"] for run in world.json("list", "--session", "b")] == [two]
    assert len(world.json("list", "--session", "b", "--all-sessions")) == 2
    assert world.json("--session", "b", "status", "same")["handle"] == two
    assert "no subagent has" in world.run("status", "nowhere", status=2).stderr
    assert "only another session" in world.run("status", "same", status=2).stderr
    assert "completed" in world.terminal("subagent", "list", width=80).shows("[exit 0]")


def test_names(world):
    one, two = world.spawn("x", "--name", "twin"), world.spawn("x", "--name", "twin")
    assert f"{min(one, two)}, {max(one, two)}" in world.run("status", "twin", status=2).stderr
    assert world.out("rename", two, one) == f"{two} renamed {one}"
    assert world.status(one)["handle"] == world.status("twin")["handle"] == one
    world.pane(two).shows(f"subagent {one} {two}")
    completion = {"_SUBAGENT_COMPLETE": "complete_bash", "COMP_WORDS": f"subagent wait {two[:5]}", "COMP_CWORD": "2"}
    assert world.out(env=completion) == two


def test_a_damaged_or_newer_run_is_named_and_hides_no_other(world, model):
    model.script("good", say("kept"))
    good, damaged, newer = (world.idle(task) for task in ("good", "damaged", "newer"))
    world.run("stop", good, damaged, newer)
    (world.folder(good) / "state.json").write_text("{")
    with (world.folder(damaged) / "journal.jsonl").open("a") as journal:
        journal.write("not json\n")
    settings = world.folder(newer) / "run.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"format": 99}))

    result = world.run("list", "--json")
    assert [run["handle"] for run in json.loads(result.stdout)] == [good]
    assert f"{damaged} is damaged" in result.stderr
    assert f"{newer} is stored in format version 99" in result.stderr
    assert world.out("wait", good) == "kept"
    world.run("rm", damaged, status=1)
    world.run("rm", damaged, "--force")
    assert damaged not in world.run("list").stderr
