"""One plan on many machines, and a message over a link that may break."""


def test_shards_share_the_tasks_and_the_budget_and_a_retry_repeats_nothing(world, inproc, model):
    plan = world.write("plan.toml", 'budget = 6\n[[task]]\nname = "t"\nfor_each = ["a", "b", "c"]\nprompt = "{item}"')
    for shard in (1, 2, 1):
        world.run("batch", plan, "--shard", f"{shard}/2", "--session", f"s{shard}", "--wait")
        assert inproc.json("budget", "--session", f"s{shard}")["budget"] == 3
    assert sorted(request.prompts[0] for request in model.requests) == ["a", "b", "c"]
    assert "has no task" in world.run("batch", plan, "--shard", "1/999", "--session", "s3", "--wait").stderr


def test_a_send_with_a_key_arrives_once_and_every_try_gets_its_answer(world, inproc):
    handle, keyed = inproc.stored(), ["--idempotency-key", "k"]
    tries = [world.start("send", handle, "once", "--wait", *keyed) for _ in range(3)]
    assert [world.finish(each).stdout for each in tries] == ["re: once\n"] * 3
    world.run("send", handle, "--wait", "later")
    world.run("stop", handle)
    assert world.out("send", handle, "once", "--wait", *keyed) == "re: once"
    assert "another message" in inproc.run("send", handle, "other", *keyed, status=2).stderr
    assert world.delivered(handle) == ["first", "once", "later"]


def test_a_retry_of_a_cancelled_message_is_no_success(world):
    handle, _ = world.busy()
    command = ["send", handle, "next", "--follow-up", "--idempotency-key", "k"]
    assert world.json(*command) == world.json(*command)
    world.run("abort", handle)
    assert "was cancelled" in world.run(*command, status=1).stderr
