"""Only a finished answer is `completed`, whatever the provider's wire format."""

import json

import pytest
from support.model import ANTHROPIC, CODEX, RESPONSES, bash, call, fail, hold, say
from support.world import until

OVERFLOW = "prompt is too long: 300000 tokens > 200000 maximum"


@pytest.mark.parametrize("api", [ANTHROPIC, RESPONSES, CODEX])
def test_a_reply_that_is_no_answer_is_followed_up_within_the_turn(world, model, api):
    world.speak(api)
    paused = [say("Tests next.", finish="pause")] if api != RESPONSES else [say("Tests next.", phase="commentary")]
    narration = call("bash", "Let me run the tests.", command="true")
    model.script("first", *paused, narration, say(""), say("a fragm", broken=True), say("the answer"))
    handle = world.spawn("first")
    assert world.json("wait", handle).items() >= {"turn": 1, "text": "the answer"}.items()
    for key, replies, cause in (("mute", [narration, say(""), say("")], "no answer"), ("idle", paused * 3, "3 times")):
        model.script(key, *replies)
        turn = world.json("send", handle, "--wait", key, status=1)
        assert (turn["outcome"], cause in turn["error"]) == ("error", True)
    assert len(model.requests) == 11


def test_commentary_is_no_part_of_the_answer_and_other_blocks_stay_apart(world, model):
    world.providers(openai2=model.provider(api=RESPONSES), claude=model.provider(api=ANTHROPIC))
    model.script("phases", say('{"a": 1}', phase="final_answer", before=[("I have what I need.", "commentary")]))
    schema = world.write("schema.json", {"type": "object"})
    handle = world.spawn("phases", "--model", "openai2/one", "--schema", schema, "--max-fixes", "0")
    assert world.out("wait", handle) == '{"a": 1}'
    assert "I have what I need." in world.out("logs", handle)
    reply = model.hold("blocks", "Two.", before=[("One.", None)])
    handle = world.spawn("blocks", "--model", "claude/one")
    follower = world.start("logs", "-f", "--json", handle)
    events, streamed = map(json.loads, follower.stdout), ""
    while (event := next(events))["event"] != "turn":
        streamed += event["text"] * (event["event"] == "text")
        if "Two." in streamed:
            reply.release()
    assert streamed == event["text"] == "One.\n\nTwo."


@pytest.mark.parametrize("api", [ANTHROPIC, RESPONSES])
def test_steering_recovery_and_forking_make_requests_that_the_provider_takes(world, model, api):
    world.speak(api)
    reply = model.script("task", hold("half"), bash("touch started; sleep 600"))
    handle = world.spawn("task", "--tools", "bash")
    reply.wait()
    world.run("abort", handle)
    world.run("send", handle, "again")
    until((world.project / "started").exists)
    world.run("send", handle, "steer")
    world.pi(handle).kill()
    assert world.out("wait", handle).endswith("re: steer")
    fork = world.idle("forked", "--fork", env={"PI_SESSION_FILE": world.status(handle)["transcript"]})
    assert world.out("wait", fork) == "re: forked"
    assert {"task", "steer"} < set(model.requests[-1].prompts)
    assert model.requests[-1].tools == ["bash", "edit", "read", "write"]


def test_a_cut_reply_that_pi_asks_for_again_is_not_in_the_answer(world, model):
    world.pi_settings(compaction={"keepRecentTokens": 1})
    handle, summary = world.idle(), model.hold("<conversation>")
    model.script("second", say("a fragm", finish="length"), say("the answer"))
    world.run("send", handle, "second")
    summary.wait()
    world.pi(handle).kill()
    assert world.out("wait", handle) == "the answer"


@pytest.mark.parametrize("then", ["pi.sendUserMessage('go on')", "0"], ids=["it continues", "we continue"])
def test_an_extensions_compaction_does_not_end_the_turn(world, model, then):
    world.pi_settings(compaction={"keepRecentTokens": 1})
    world.extension(
        f'export default (pi) => pi.on("tool_result", (_, ctx) => ctx.compact({{onComplete: () => {then}}}))'
    )
    model.script("task", bash("true"))
    model.default = lambda request: say("a summary" if not request.tools else "the answer")
    handle = world.spawn("task")
    assert world.json("wait", handle).items() >= {"turn": 1, "text": "the answer"}.items()
    assert any(entry["type"] == "compaction" for entry in world.transcript(handle))
    assert not world.events(handle, "turn_ended")[0].get("by_person")


@pytest.mark.parametrize(
    ("action", "outcome", "cause"),
    [("abort", "aborted", "extensions aborted"), ("compact", "error", "kept interrupting")],
)
def test_an_extension_that_never_lets_it_work_is_named(world, action, outcome, cause):
    world.extension(f'export default (pi) => pi.on("turn_start", (_, ctx) => ctx.{action}())')
    turn = world.json("spawn", "task", "--wait", status=1)
    assert (turn["outcome"], cause in turn["error"]) == (outcome, True)


def test_compactions_do_not_keep_a_silent_model_going(world, model):
    world.pi_settings(compaction={"keepRecentTokens": 1})
    world.extension('export default (pi) => pi.on("turn_end", (_, ctx) => ctx.compact())')
    model.default = lambda request: say("" if request.tools else "a summary")
    assert "no answer" in world.json("spawn", "task", "--wait", status=1)["error"]
    assert sum(bool(request.tools) for request in model.requests) == 2


def test_a_failed_overflow_recovery_shows_its_error_and_the_next_message_tries_another(world, model):
    world.pi_settings(compaction={"keepRecentTokens": 1})
    handle, replies = world.idle(), iter([fail(400, OVERFLOW), fail(400, OVERFLOW), say("the answer")])
    model.default = lambda request: next(replies) if request.tools else fail(400, "no summary today")
    assert "no summary today" in world.json("send", handle, "--wait", "second", status=1)["error"]
    model.default = lambda request: next(replies) if request.tools else say("a summary")
    assert world.out("send", handle, "--wait", "third") == "the answer"


def test_a_late_goal_costs_one_miss_of_the_prompt_cache(world, model):
    def blocks(request):
        content = (block for message in request.body["messages"] for block in request.wire.blocks(message))
        parts = [*request.body["tools"], *request.body["system"], *content]
        return [{key: value for key, value in part.items() if key != "cache_control"} for part in parts]

    world.speak(ANTHROPIC)
    first = say("", calls=[("bash", {"command": "true"})], held=True)
    model.script("task", first, *[bash("true")] * 4, call("subagent_goal", done=True, note="met"), say("done"))
    handle = world.spawn("task")
    first.wait()
    world.run("goal", handle, "Reach the moon")
    first.release()
    world.run("wait", handle)
    requests = [blocks(request) for request in model.requests]
    assert all("Reach the moon" in str(each) for each in requests[1:])
    assert sum(later[: len(each)] != each for each, later in zip(requests, requests[1:], strict=False)) <= 1  # noqa: RUF007
