from support.model import call, say
from support.world import until


def test_each_limit_ends_the_turn_and_a_higher_one_carries_on(world, inproc, model):
    # At its limit of steps, the child gets one more request for a last word.
    limits = [("--max-steps", "1", "9"), ("--max-total-tokens", "300", "9999"), ("--max-cost", "0.035", "1")]
    model.script("task", *(call("bash", f"step {step}", command="true") for step in (1, 2, 3, 4)), say("the end"))
    handle = world.spawn("task", *(f"{flag}={limit}" for flag, limit, _ in limits))
    for step, (flag, limit, higher) in enumerate(limits, 2):
        turn = world.json("wait", handle, status=1)
        assert (turn["outcome"], turn["text"], len(model.requests)) == ("over_limit", f"step {step}", step)
        assert f"{flag} {limit}" in turn["error"]
        assert flag in inproc.run("resume", handle, status=2).stderr
        world.run("resume", handle, flag, higher)
    assert world.out("wait", handle) == "the end"


def test_a_spent_run_never_calls_the_model_again(world, inproc, model):
    handle = inproc.stored("task", "--max-cost", "0.01")
    assert world.json("send", handle, "--wait", "more", status=1)["outcome"] == "over_limit"
    assert not model.requests


def test_time_ends_a_reply_midway_and_cancels_what_waits(world, model):
    world.config("[limits]\nparallel = 1")
    _, reply = world.busy("first")
    model.hold("task", "partial")
    handle = world.spawn("task", "--max-time", "4s")
    follow_up = world.waiting("send", handle, "--follow-up", "--wait", "later", handle=handle)
    until(lambda: world.status(handle)["activity_seconds"] > 4)
    assert world.status(handle)["state"] == "queued"
    reply.release()
    turn = world.json("wait", handle, status=1)
    assert (turn["outcome"], turn["text"]) == ("over_limit", "partial")
    assert turn["seconds"] >= 4
    assert "cancelled" in world.finish(follow_up, 1).stderr
