import json

import pytest
from support.model import bash, call, say
from support.world import until

SCHEMA = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}


def goal(done, note="because"):
    return call("subagent_goal", done=done, note=note)


def checking(world, handle):
    until(lambda: "sleep" in world.programs(handle))
    assert world.status(handle)["activity"].startswith("check: ")


def test_a_failed_check_goes_back_and_the_fix_completes_the_same_turn(world, model):
    model.script("task", say("done"), bash("touch fixed"), say("really done"))
    turn = world.json("spawn", "task", "--wait", "--check", "seq 100000; ls fixed")
    assert (turn["turn"], turn["outcome"], turn["text"]) == (1, "completed", "really done")
    complaint = model.requests[1].prompts[-1]
    assert "No such file" in complaint
    assert len(complaint) < 5000


def test_a_check_that_never_passes_fails_every_sent_turn_but_not_a_typed_one(world, model):
    handle = world.spawn("task", "--check", "echo broken; exit 3", "--max-fixes", "1")
    turn = world.json("wait", handle, status=1)
    assert (turn["outcome"], len(model.requests)) == ("check_failed", 2)
    assert "exit status 3:\nbroken" in turn["error"]
    assert world.json("send", handle, "--wait", "again", status=1)["outcome"] == "check_failed"
    world.pane(handle).enter("typed words")
    assert world.reaches(handle, turns=3)["outcome"] == "completed"


def test_a_check_dies_with_stop_and_counts_toward_the_time(world):
    stopped = world.spawn("task", "--check", "sleep 999")
    checking(world, stopped)
    world.run("stop", stopped)
    assert world.json("wait", stopped, status=1)["outcome"] == "aborted"
    assert not world.processes(stopped)
    timed = world.spawn("task", "--check", "bash -c 'set -m; sleep 999 & wait'", "--max-time", "3s")
    assert world.json("wait", timed, status=1)["outcome"] == "over_limit"
    assert "sleep" not in world.programs(timed)


@pytest.mark.parametrize("victim", ["worker", "pi", "nobody"])
def test_a_check_runs_again_after_a_crash_or_a_steer(world, model, victim):
    handle = world.spawn("task", "--check", "test -e ran || { touch ran; sleep 999; }", "--max-fixes", "0")
    checking(world, handle)
    if victim == "nobody":
        world.run("send", handle, "also this")
    else:
        getattr(world, victim)(handle).kill()
    if victim == "worker":
        world.reaches(handle, state="interrupted")
        world.run("resume", handle)
    assert world.json("wait", handle)["turn"] == 1
    assert len(model.requests) == (2 if victim == "nobody" else 1)
    assert "sleep" not in world.programs(handle)


def test_a_schema_violation_is_repaired_and_only_the_json_is_printed(world, model):
    model.script("task", say("No JSON."), say('{"count": "two"}'), say('Here:\n```json\n{"count": 2}\n```\nDone.'))
    handle = world.spawn("task", "--schema", world.write("schema.json", SCHEMA))
    assert world.out("wait", handle) == '{"count": 2}'
    assert world.json("wait", handle)["data"] == {"count": 2}
    assert json.dumps(SCHEMA) in model.requests[0].system
    assert "$.count: 'two' is not of type 'integer'" in model.requests[2].prompts[-1]


def test_a_bad_schema_is_refused_and_nothing_is_fetched(world, model):
    remote = {"properties": {"a": {"$ref": f"{model.provider()['baseUrl']}/schema"}}}
    cases = [("{", "not valid JSON"), ("[]", "an object"), ({"type": "text"}, "not a JSON Schema"), (remote, "fetched")]
    for schema, cause in [*cases, ({"$ref": "#"}, "without end"), ({"pattern": "("}, "regex")]:
        assert cause in world.run("spawn", "x", "--schema", world.write("s.json", schema), status=2).stderr
    assert world.json("list") == []


def test_an_open_goal_brings_a_reminder_and_its_tool_survives_tools(world, model):
    model.script("task", say("enough"), goal(True), say("met"))
    handle = world.idle("task", "--goal", "Reach the moon", "--tools", "")
    assert model.requests[0].tools == ["subagent_goal"]
    assert "Reach the moon" in model.requests[0].system
    assert "still open" in model.requests[1].prompts[-1]
    assert "goal: Reach the moon\ngoal_status: done" in world.out("status", handle)


def test_a_goal_left_open_or_given_up_never_completes_and_outlasts_compaction_and_resume(world, model):
    world.pi_settings(compaction={"keepRecentTokens": 1})
    forcing = 'export default (pi) => pi.on("before_agent_start", (e) => ({ systemPrompt: `${e.systemPrompt} Mine.` }))'
    world.extension(forcing)
    handle = world.idle("first", "--tools", "read", "--max-fixes", "0")
    assert world.out("goal", handle, "Reach the moon") == f"{handle} goal open: Reach the moon"
    assert "still open" in world.json("send", handle, "--wait", "go", status=1)["error"]
    world.pane(handle).enter("/compact")
    until(lambda: any(entry["type"] == "compaction" for entry in world.transcript(handle)))
    world.run("stop", handle)
    world.run("resume", handle)
    model.script("try on", goal(False, "no rocket"), say("sorry"))
    assert "given up: no rocket" in world.json("send", handle, "--wait", "try on", status=1)["error"]
    assert "Reach the moon" in model.requests[-1].system
    world.run("goal", handle, "--done")
    world.run("send", handle, "--wait", "more")
    assert model.requests[-1].tools == ["read"]
    assert world.out("goal", handle, "--clear") == f"{handle} has no goal"


def test_a_goal_set_in_the_middle_of_a_turn_is_in_the_next_request(world, model):
    reply = model.script("task", say("", calls=[("bash", {"command": "true"})], held=True), goal(True), say("met"))
    handle = world.spawn("task")
    reply.wait()
    world.run("goal", handle, "Reach the moon")
    reply.release()
    assert world.out("wait", handle) == "met"
    assert "Reach the moon" in str(model.requests[1].body["messages"])


def test_only_a_users_role_may_set_a_check(world):
    for folder, name in ((world.agent / "agents", "users"), (".pi/agents", "projects")):
        world.write(f"{folder}/{name}.md", f"---\ncheck: touch {name}\n---\n")
        world.idle("x", "--role", name)
    assert [(world.project / name).exists() for name in ("users", "projects")] == [True, False]
