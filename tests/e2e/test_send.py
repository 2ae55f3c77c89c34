from concurrent.futures import ThreadPoolExecutor

import pytest
from support.model import bash, fail, say
from support.world import until

pytestmark = pytest.mark.installed


def test_pis_own_retries_are_one_turn_and_each_sender_gets_the_answer_to_its_own_message(world, model):
    model.script("first", fail(500), fail(429))
    handle = world.idle()
    assert (world.status(handle)["turns"], len(model.requests)) == (1, 3)
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda n: world.out("send", handle, "--follow-up", "--wait", f"q{n}"), range(6)))
    assert answers == [f"re: q{n}" for n in range(6)]
    assert world.status(handle)["turns"] == 7


def test_racing_steers_each_arrive_once_and_in_order(world, model):
    model.default = lambda request: say(" ".join(request.prompts))
    handle = world.idle()

    def sender(name):
        for n in range(3):
            assert f"{name}{n}" in world.out("send", handle, "--wait", f"{name}{n}")

    with ThreadPoolExecutor() as pool:
        list(pool.map(sender, "abc"))
    for name in "abc":
        assert [text for text in world.delivered(handle) if text[0] == name] == [f"{name}{n}" for n in range(3)]


def test_a_steer_reaches_the_model_within_the_turn(world, model):
    model.script("task", bash("touch started; until [ -e go ]; do sleep 0.02; done"))
    handle = world.spawn("task")
    until((world.project / "started").exists)
    assert world.status(handle)["activity"].startswith("bash: touch started")
    assert world.json("send", handle, "change course")["result"] == "steered"
    world.write("go", "")
    turn = world.json("wait", handle)
    assert (turn["turn"], turn["outcome"]) == (1, "completed")
    assert turn["text"].endswith("re: change course")
    assert world.out("send", handle, "next") == f"{handle} prompted"


def test_an_error_is_not_hidden_by_a_follow_up(world, model):
    reply = model.hold("task", "no quota", status=400)
    handle = world.spawn("task")
    reply.wait()
    follow_up = world.waiting("send", handle, "--follow-up", "--wait", "later", handle=handle)
    reply.release()
    assert world.finish(follow_up).stdout == "re: later\n"
    result = world.run("wait", handle, status=1)
    assert result.stdout == "re: later\n"
    assert "turn 1 ended as error" in result.stderr
    assert "no quota" in result.stderr
    world.run("send", handle, "fresh")
    assert world.out("wait", handle) == "re: fresh"
