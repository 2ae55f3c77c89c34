"""One budget for a session. Each scripted reply costs a cent."""

import subprocess

import pytest
from support.model import bash, say
from support.world import until

MODEL = {"AI_AGENT": "pi", "SUBAGENT_SESSION": None, "PI_SESSION_ID": "night"}


@pytest.fixture(autouse=True)
def night(world):
    world.env |= {"SUBAGENT_SESSION": "night", "SUBAGENT_PARALLEL": "1"}


def test_work_stops_at_the_budget_and_carries_on_with_a_higher_one(world, inproc, model):
    tasks = '[[task]]\nname = "%s"\nprompt = "job %s."\n%s\n'
    text = "".join(tasks % (name, name, more) for name, more in (("a", ""), ("b", ""), ("c", ""), ("d", 'after = "b"')))
    plan = world.write("plan.toml", f"budget = 0.03\n{text}")
    model.script("job b.", bash("true"), bash("true"), say("b is done"))
    world.run("batch", plan, "--wait", status=1)
    found = [(each["state"], each["outcome"], each["pending"]) for each in world.runs()]
    assert found == [("idle", "completed", 0), ("idle", "over_limit", 0), ("failed", None, 1), ("failed", None, 1)]
    assert "subagent budget" in inproc.run("resume", "b", "c", status=2).stderr
    assert (len(model.requests), inproc.out("budget")) == (3, "budget: $0.0300\nspent: $0.0300")
    assert [(need["cause"], len(need["runs"])) for need in inproc.json("report")["needs"]] == [
        ("budget", 2),
        ("held_back", 1),
    ]
    world.run("budget", "0.04")
    world.run("batch", plan, "--wait", status=1)
    assert len(model.requests) == 4
    inproc.run("budget", "1")
    world.run("resume", "--all")
    world.run("wait", "--all")
    assert "b is done" in model.asked("job d.")[0].prompts[0]
    assert inproc.json("budget") == {"session": "night", "budget": 1, "spent": 0.06, "warnings": []}


def test_it_counts_removed_runs_compaction_and_what_a_killed_worker_never_recorded_once(world, inproc, model):
    inproc.run("rm", inproc.stored("gone"))
    handle, reply = world.busy()
    server = (worker := world.worker(handle)).parent()
    server.suspend()  # tmux wakes a pane's program that has stopped.
    worker.suspend()
    reply.release()
    until(lambda: any(entry.get("message", {}).get("role") == "assistant" for entry in world.transcript(handle)))
    worker.kill()
    server.resume()
    world.reaches(handle, state="interrupted")
    assert (world.status(handle)["usage"]["cost"], inproc.json("budget")["spent"]) == (0, 0.02)
    world.pi_settings(compaction={"reserveTokens": 19_999_950, "keepRecentTokens": 1})
    world.run("resume", handle)
    world.run("send", handle, "more", "--wait")
    until(lambda: world.events(handle, "spent"))
    world.run("stop", handle)
    assert inproc.json("budget")["spent"] == (1 + len(model.requests)) / 100
    world.run("rm", handle)
    assert inproc.json("budget")["spent"] == (1 + len(model.requests)) / 100


def test_waiting_messages_are_kept_and_come_after_the_turn_that_was_cut(world, inproc, model):
    inproc.run("budget", "0.01")
    first = model.script("task", say("", calls=[("bash", {"command": "true"})], held=True), say("finished"))
    handle = world.spawn("task")
    first.wait()
    world.run("send", handle, "--follow-up", "afterwards")
    first.release()
    world.reaches(handle, state="failed", outcome="over_limit", pending=1)
    inproc.run("budget", "1")
    world.run("resume", "--all")
    assert (world.out("wait", handle), world.out("wait", handle, "--turn", "2")) == ("re: afterwards", "finished")


def test_a_model_cannot_raise_clear_or_step_around_it(world, inproc, model):
    inproc.run("budget", "0.03")
    for arguments in (["1"], ["--clear"]):
        assert "cannot raise or clear" in inproc.run("budget", *arguments, env=MODEL, status=2).stderr
    inproc.run("budget", "0.02", env=MODEL)
    world.run("spawn", "--wait", "--rm", "one", "--session", "other", env=MODEL)
    # The agent was started in the session, and its shell names another.
    command = f"AI_AGENT=x SUBAGENT_SESSION=third {world.command} spawn --wait two; exit $?"
    subprocess.run(["sh", "-c", command], env=world.env, cwd=world.project, check=True, capture_output=True)
    result = world.run("--session", "other", "spawn", "--wait", "three", env={"AI_AGENT": "x"}, status=1)
    assert "is spent, in the session night" in result.stderr
    assert (len(model.requests), inproc.json("budget")["spent"]) == (2, 0.02)
    assert inproc.json("budget", "--clear")["budget"] is None


def test_a_model_gives_no_work_to_a_run_that_its_budget_does_not_cover(world, inproc):
    free = inproc.stored("free", "--session", "other")
    inproc.run("budget", "1")
    for command in (["send", free, "more"], ["resume", free]):
        assert "does not cover" in inproc.run(*command, env=MODEL, status=2).stderr
    assert world.out("send", free, "--wait", "a person may") == "re: a person may"


def test_a_nested_run_counts(world, inproc, model):
    world.config("[limits]\ndepth = 2")
    inproc.run("budget", "0.02")
    model.script("outer", bash("subagent budget 0.01; subagent spawn --wait inner"))
    assert world.json("spawn", "outer", "--wait", status=1)["outcome"] == "over_limit"
    assert (len(model.requests), inproc.json("budget")["budget"]) == (2, 0.02)


def test_a_model_with_no_price_is_warned_of(world, inproc, model):
    provider = model.provider()
    world.providers(scripted=provider | {"models": [{"id": "one"}]})
    inproc.run("budget", "$5")
    assert "no price for scripted/one" in world.run("spawn", "--wait", "task").stderr
    assert "no price for scripted/one" in world.json("budget")["warnings"][0]
