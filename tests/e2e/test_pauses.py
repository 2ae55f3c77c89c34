"""A provider's limit is a pause, or a move to another model."""

import json
import time
from datetime import datetime

import pytest
from support.installation import Installation
from support.model import ANTHROPIC, CODEX, bash, fail, hold, limited, say
from support.parent import pi_version
from support.world import World, until

from subagent_cli.store.paths import Home
from subagent_cli.store.pauses import changing_pauses


@pytest.fixture(autouse=True)
def night(world):
    world.env["SUBAGENT_SESSION"] = "night"


@pytest.fixture(scope="module")
def pi():
    with World() as world:
        return pi_version(world)


@pytest.fixture
def retry_after(pi):
    if pi < (1, 7):
        pytest.skip("an older Pi hides the headers of a failed request")


def seconds_to(moment):
    return datetime.fromisoformat(moment).timestamp() - time.time()


def paused(world, handle):
    return until(lambda: (status := world.status(handle))["paused_until"] and status, f"the pause of {handle}")


def end_pauses(world):
    """As the clock would."""
    with changing_pauses(Home(str(world.state)).session("night")) as pauses:
        pauses |= {model: pause._replace(until=time.time()) for model, pause in pauses.items()}


@pytest.mark.parametrize("api", ["openai-completions", ANTHROPIC])
@pytest.mark.usefixtures("retry_after")
def test_without_the_option_the_turn_fails_and_says_when_to_try_again(world, model, api):
    world.speak(api)
    model.default = lambda _: limited(3600)
    result = world.run("spawn", "task", "--name", "mine", "--wait", "--json", status=1)
    turn = json.loads(result.stdout)
    assert (turn["outcome"], turn["error_kind"], turn["model"]) == ("error", "limit", "scripted/one")
    assert 3500 < seconds_to(turn["retry_at"]) <= 3601
    assert all(words in result.stderr for words in (f"mine {turn['handle']}: turn 1", turn["retry_at"], "--retry-for"))
    assert "--outcome" in world.run("list", "--state", "failed").stderr
    assert [len(world.runs("--outcome", each)) for each in ("error", "completed")] == [1, 0]
    world.run("resume", "--all", "--retry-for", "8h")
    assert paused(world, "mine")["state"] == "queued"


@pytest.mark.usefixtures("retry_after")
def test_a_pause_is_the_sessions_survives_a_kill_and_one_run_tries_first(world, model):
    world.env["SUBAGENT_PARALLEL"] = "2"
    world.config('sleep_after = "0.1s"\n[limits]\nretry_for = "8h"')
    model.script("first", bash("echo once >> log"), limited(3600))
    first = world.spawn("first", "--max-time", "30s")
    status = paused(world, first)
    assert (status["state"], "usage limit reached" in status["pause_reason"]) == ("queued", True)
    assert 3500 < seconds_to(status["paused_until"]) <= 3601
    others = [world.spawn("second"), world.spawn("third", "--model", "scripted/one")]
    for handle in (first, *others):
        paused(world, handle)
        world.reaches(handle, asleep=True)
    assert not world.events(others[1], "pi_started")
    assert world.out("spawn", "--wait", "elsewhere", "--model", "scripted/two") == "re: elsewhere"
    world.run("send", first, "and this")
    world.worker(first).kill()
    world.reaches(first, state="interrupted")
    assert world.out("resume", "--all") == f"{first} resumed"
    assert paused(world, first)["state"] == "queued"
    assert [request.model for request in model.requests] == ["one", "one", "two"]

    trial = hold("it works")
    replies = [trial]
    model.default = lambda _: replies.pop() if replies else say("so does this")
    end_pauses(world)
    trial.wait()
    until(lambda: sorted(each["state"] for each in world.runs()) == ["busy", "idle", "queued", "queued"])
    # Each of the others has seen that the time has come, and still waits.
    until(lambda: all(seconds_to(each["paused_until"] or "2000-01-01T00:00Z") <= 0 for each in world.runs()))
    assert len(model.requests) == 4
    trial.release()
    world.run("wait", "--all")
    assert (world.json("wait", first)["turn"], world.delivered(first)) == (1, ["first", "and this"])
    assert (world.project / "log").read_text() == "once\n"


def test_it_goes_on_at_the_stated_time_and_gives_up_when_its_time_is_spent(world, model):
    world.speak(CODEX)
    model.script("brief", limited(2))
    assert world.json("spawn", "brief", "--wait", "--retry-for", "1h")["outcome"] == "completed"
    assert model.requests[1].at - model.requests[0].at >= 2
    model.default = lambda _: fail(503, "down")
    turn = world.json("spawn", "long", "--wait", "--retry-for", "1s", status=1)
    assert (turn["outcome"], turn["error_kind"], turn["retry_at"]) == ("error", "outage", None)
    model.default = lambda _: fail(400, "bad")
    turn = world.json("spawn", "wrong", "--wait", "--retry-for", "1h", "--model", "scripted/two", status=1)
    assert turn["error_kind"] == "request"


@pytest.mark.usefixtures("retry_after")
def test_a_paused_run_can_be_moved_aborted_and_gives_up_with_its_task_kept(world, model):
    model.script("first", limited(3600))
    first = paused(world, world.spawn("first", "--retry-for", "8h"))["handle"]
    late = world.spawn("late", "--retry-for", "1s")
    assert "usage limit reached" in world.reaches(late, state="failed", pending=1)["error"]
    world.run("abort", first)
    assert world.reaches(first, state="idle", outcome="aborted")["paused_until"] is None
    world.run("send", first, "again")
    paused(world, first)
    world.run("resume", "--all", "--model", "scripted/two")
    assert [json.loads(line)["model"] for line in world.out("wait", "--all", "--json").splitlines()] == [
        "scripted/two"
    ] * 2


@pytest.mark.usefixtures("retry_after")
def test_a_fallback_finishes_the_turn_and_the_next_starts_on_the_first_that_is_free(world, model):
    # While the gate is there, a worker that has ended a turn stands still, so the next message comes within that step.
    gate, step = world.root / "gate", "        self._renew_slot()\n"
    stand = f"        while os.path.exists('{gate}') and not self._journal.state.is_active: time.sleep(0.01)\n"
    Installation(world).put_todays_with("runtime/worker/worker.py", step, stand + step)
    world.providers(scripted=model.provider(), other=model.provider(api=ANTHROPIC, models=["spare"]))
    model.script("task", bash("echo once >> log"), limited(3600))
    fallbacks = ["--fallback-model", "keyless/x", "--fallback-model", "spare"]
    handle = world.spawn("task", "--retry-for", "8h", *fallbacks)
    turn = world.json("wait", handle)
    assert (turn["turn"], turn["model"], (world.project / "log").read_text()) == (1, "other/spare", "once\n")
    assert "keyless/x" in world.status(handle)["notice"]
    assert world.json("send", handle, "second", "--wait")["model"] == "other/spare"
    model.script("third", limited(7200))
    world.run("send", handle, "third")
    assert "scripted/one" in paused(world, handle)["pause_reason"]
    world.worker(handle).kill()
    world.reaches(handle, state="interrupted")
    world.run("resume", handle)
    gate.touch()
    end_pauses(world)
    assert until(lambda: world.events(handle, "turn_ended")[2:])[0]["outcome"] == "completed"
    world.run("send", handle, "fourth")
    gate.unlink()
    assert world.json("wait", handle)["model"] == "scripted/one"
    assert [each.model for each in model.requests] == ["one", "one", *["spare"] * 4, "one"]
    assert world.json("wait", handle, "--turn", "1")["model"] == "other/spare"


@pytest.mark.usefixtures("retry_after")
def test_a_fallback_takes_over_after_a_bad_key_but_not_after_a_bad_request(world, model):
    fallback = ["--wait", "--fallback-model", "scripted/two"]
    model.script("key", fail(401, "bad key"))
    turn = world.json("spawn", "key", *fallback)
    assert (turn["model"], "bad key" in turn["warnings"][0]) == ("scripted/two", True)
    model.script("request", fail(400))
    assert world.json("spawn", "request", *fallback, status=1)["model"] == "scripted/one"
    model.default = lambda _: limited(3600)
    turn = world.json("spawn", "both", *fallback, status=1)
    assert (turn["model"], turn["error_kind"], bool(turn["retry_at"])) == ("scripted/two", "limit", True)


@pytest.mark.usefixtures("retry_after")
def test_a_mended_key_is_tried_while_the_fallback_is_paused_and_a_move_takes_what_waits(world, inproc, model):
    model.script("first", fail(401, "bad key"), limited(3600))
    first = world.spawn("first", "--retry-for", "8h", "--fallback-model", "scripted/two", "--fallback-model", "a/typo")
    paused(world, first)
    [need] = inproc.json("report")["needs"]
    assert (need["cause"], "a/typo is unknown" in need["message"]) == ("account", True)
    world.run("resume", "--all")
    assert world.json("wait", first)["model"] == "scripted/one"
    held = world.spawn("held", "--retry-for", "8h", "--model", "scripted/two")
    later = world.spawn("later", "--retry-for", "8h", "--model", "scripted/two", "--after", held)
    paused(world, held)
    world.run("resume", "--all", "--model", "scripted/one")
    assert world.json("wait", later)["model"] == "scripted/one"
