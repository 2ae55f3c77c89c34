"""A child asks, and waits for the answer."""

import json

import pytest
from support.model import ANTHROPIC, RESPONSES, Reply, bash, call, calls, say
from support.world import until

from subagent_cli import Question, QuestionError, Session


def ask(question="Drop 3.8?"):
    return call("subagent_ask", question=question)


@pytest.fixture(autouse=True)
def night(world):
    world.env |= {"SUBAGENT_SESSION": "night", "SUBAGENT_PARALLEL": "1"}


def test_a_question_holds_no_slot_outlasts_a_kill_and_is_answered_once(world, inproc, model):
    world.speak(ANTHROPIC)
    world.config('sleep_after = "0.1s"')
    model.script("migrate", calls(ask(), bash("echo beside")), say("dropped"))
    asker = world.spawn("migrate", "--name", "asker", "--can-ask", "--tools", "bash", "--check", "true")
    later, other = world.spawn("later", "--after", asker), world.spawn("other")
    result = world.run("wait", later, other, status=3)
    assert result.stdout == f"## {other}\nre: other\n\n## {asker} asker asks\nDrop 3.8?\n"
    assert f"subagent send {asker}" in result.stderr
    world.reaches(asker, state="blocked", question="Drop 3.8?", asleep=True, turns=0)
    assert world.out("send", asker, "--follow-up", "afterwards") == f"{asker} follow-up queued"
    world.worker(asker).kill()
    world.reaches(asker, state="interrupted")
    assert inproc.json("report")["needs"][0]["command"].startswith(f"subagent resume {asker} && subagent send")
    world.run("resume", "--all")
    assert world.json("wait", asker, status=3) == {"handle": asker, "name": "asker", "question": "Drop 3.8?"}
    assert world.out("send", asker, "Yes") == f"{asker} answered"
    assert (world.out("wait", asker, "--turn", "1"), world.out("wait", later)[:9]) == ("dropped", "re: later")
    assert world.delivered(asker) == ["migrate", "Yes", "afterwards"]
    assert [each.prompts for each in model.asked("migrate")[:2]] == [["migrate"], ["migrate", "Yes"]]


def test_a_message_sent_before_the_question_is_not_its_answer(world, model):
    first = model.script("task", Reply(calls=ask().calls, finish="tool_calls", held=True), ask("Still?"), say("done"))
    handle = world.spawn("task", "--can-ask")
    first.wait()
    assert world.out("send", handle, "unrelated") == f"{handle} steered"
    first.release()
    assert world.json("wait", handle, status=3)["question"] == "Still?"
    assert "A new message has come" in model.requests[1].results[0]
    assert world.out("send", handle, "--wait", "Yes") == "done"


def test_a_question_outlasts_a_stop(world, inproc, model):
    model.script("task", ask(), say("dropped"))
    model.script("other", ask())
    tasks = '[defaults]\ncan_ask = true\n[[task]]\nname = "a"\nprompt = "task"\n[[task]]\nname = "b"\nprompt = "other"'
    batch = ("batch", world.write("plan.toml", tasks), "--wait", "--stop-on-exit")
    for _ in range(2):
        assert world.out(*batch, status=3).count("asks\nDrop 3.8?") == 2
    assert [(need["cause"], need["message"]) for need in inproc.json("report")["needs"]] == [
        ("question", "Drop 3.8?")
    ] * 2
    assert "Drop 3.8?" in world.run("wait", "a", status=1).stderr
    assert "is stopped" in world.run("send", "a", "Yes").stderr
    assert "\ndropped\n" in world.out(*batch, status=3)
    assert [each.prompts for each in model.asked("task")] == [["task"], ["task", "Yes"]]
    world.run("rm", "b")


def test_python_gets_the_answers_so_far_and_the_questions(world, model):
    model.script("asker", ask())
    with world.entered():
        session = Session()
        runs = [session.spawn("asker", can_ask=True), session.spawn("plain")]
        with pytest.raises(QuestionError) as raised:
            session.wait(runs)
        assert raised.value.questions == [Question(runs[0].handle, None, "Drop 3.8?")]
        assert [turn.text for turn in raised.value.turns] == ["re: plain"]
        with pytest.raises(QuestionError):
            list(runs[0].events())
        runs[0].abort()
        assert (runs[0].wait().outcome, runs[0].status().question) == ("aborted", None)
    assert "subagent_ask" not in model.asked("plain")[0].tools


def test_a_person_answers_in_the_pane_of_a_sleeping_child(world, model):
    world.speak(RESPONSES)
    world.config('sleep_after = "0.1s"')
    model.script("task", ask("Which\x1b[2J one?"))
    plan = world.write("plan.toml", '[[task]]\nname = "a"\nprompt = "task"\ncan_ask = true')
    handle = json.loads(world.out("batch", plan, "--wait", "--json", status=3))["handle"]
    world.reaches(handle, asleep=True)
    pane = f"=pi-subagent-{handle}:"
    until(lambda: "asks: Which [2J one?" in world.tmux("capture-pane", "-p", "-t", pane))
    world.tmux("send-keys", "-t", pane, "x")
    until(lambda: "detach" in (screen := world.tmux("capture-pane", "-p", "-t", pane)) and "any key" not in screen)
    world.tmux("send-keys", "-t", pane, "the red one", "Enter")
    world.reaches(handle, state="idle")
    assert world.json("wait", handle).items() >= {"turn": 1, "text": "re: the red one"}.items()
