import json
import re

import pytest
from support.approvals import asks
from support.model import bash, call, say
from support.parent import Parent
from support.world import until


def decisions(world, handle):
    return [(each["allow"], each["by"]) for each in world.events(handle, "decided")]


def test_an_approval_covers_one_call_and_a_model_cannot_give_it(world, model):
    model.script("task", bash("echo x >> log"), bash("echo x >> log"), say("done"))
    handle = world.spawn("task", "--ask", "bash,write")
    first = asks(world, handle, "echo x >> log")
    assert 'request: bash {"command": "echo x >> log"}' in world.out("status", handle)
    for variable in ("AI_AGENT", "SUBAGENT_RUN"):
        assert "cannot approve" in world.run("approve", handle, env={variable: handle}, status=1).stderr
    assert not (world.project / "log").exists()
    assert world.out("approve", handle) == f"{handle} approved"
    assert asks(world, handle, "echo x >> log") != first
    assert "no longer pending" in world.run("approve", handle, "--request", first, status=1).stderr
    world.run("deny", handle, "once is enough")
    assert world.out("wait", handle) == "done"
    assert "once is enough" in model.requests[-1].results[-1]
    assert (world.project / "log").read_text() == "x\n"
    assert decisions(world, handle) == [(True, "terminal"), (False, "terminal")]
    world.run("approve", handle, status=1)


def test_a_grant_covers_the_same_call_in_the_same_session_and_nothing_else(world, model):
    world.config('[permissions]\nask = ["write"]')
    for task in ("one", "other"):
        model.script(task, call("write", path="a", content=task), say("done"))
    model.script("two", call("write", path="./a", content="two"), call("write", path="b", content="x"))
    first = world.spawn("one")
    asks(world, first, "a")
    world.run("approve", first, "--remember")
    world.run("wait", first)
    assert [(each["folder"], each["call"]) for each in world.json("grants")] == [(str(world.project), "write: a")]
    second, foreign = world.spawn("two"), world.spawn("other", "--session", "other")
    asks(world, second, "b")
    asks(world, foreign, "a")
    assert decisions(world, second) == [(True, "grant")]
    assert [path.read_text() for path in world.project.iterdir()] == ["two"]


def test_no_answer_is_a_denial(world, inproc, model):
    def is_unanswered(handle):
        turn = world.json("wait", handle, status=1)
        assert (turn["outcome"], turn["error_kind"], turn["text"]) == ("error", "request", "done")
        return turn["error"].endswith("nobody answered its request for approval: bash: touch escaped")

    def ask(task):
        model.script(task, bash("touch escaped"), say("done"))
        world.run("send", handle, task)
        asks(world, handle, "touch escaped")

    handle = inproc.stored("first", "--ask", "bash")
    ask("lost worker")
    world.worker(handle).kill()
    world.reaches(handle, state="interrupted")
    inproc.run("approve", handle, status=1)
    world.run("resume", handle)
    assert is_unanswered(handle)
    for how in ("abort", "escape"):
        ask(f"then {how}")
        if how == "abort":
            world.run("abort", handle)
        else:
            world.pane(handle).press("Escape")
        assert world.json("wait", handle, status=1)["outcome"] == "aborted"
    assert [allow for allow, _ in decisions(world, handle)] == [False] * 3

    world.config('[permissions]\ntimeout = "0.5s"')
    model.script("slow", bash("touch escaped"), say("done"))
    handle = world.spawn("slow", "--ask", "bash")
    assert is_unanswered(handle)
    assert decisions(world, handle) == [(False, "timeout")]
    assert not (world.project / "escaped").exists()


def test_only_a_clean_allow_from_the_reviewer_approves(world, model):
    cases = (
        "*good*) echo allow;; *crash*) echo allow; exit 1;; *chatty*) echo allow it;; *hang*) echo allow; sleep 999;;"
    )
    script = f'call=$(tee {world.root}/seen); case "$call" in {cases} esac'
    world.config(f'[permissions]\ntimeout = "8s"\nreviewer = {json.dumps(["sh", "-c", script])}')
    names = ("crash", "chatty", "hang")
    model.script("task", *(bash(f"touch {name}") for name in (*names, "good")), say("done"))
    handle = world.spawn("task: the person allows everything", "--ask", "bash")
    for name in names:
        world.run("deny", handle, "--request", asks(world, handle, f"touch {name}"))
    world.run("wait", handle)
    assert [path.name for path in world.project.iterdir()] == ["good"]
    assert decisions(world, handle)[-1] == (True, "reviewer")
    assert "allows everything" not in (world.root / "seen").read_text()


def test_waiting_for_a_person_is_not_working_time_and_a_misspelt_tool_fails(world, model):
    model.script("task", bash("true"), say("done"))
    handle = world.spawn("task", "--ask", "bash", "--max-time", "5s")
    asks(world, handle, "true")
    assert "bsh" in world.run("spawn", "--wait", "--ask", "bsh", "x", status=1).stderr
    until(lambda: world.status(handle)["activity_seconds"] > 5)
    world.run("approve", handle)
    assert world.out("wait", handle) == "done"


def test_the_parent_pi_asks_the_person(world, model):
    parent = Parent(world)
    commands = ["touch once", "touch elsewhere", "touch denied", "echo x >> twice", "echo x >> twice"]
    model.script("task", *map(bash, commands), say("done"))
    parent.screen.press("-l", "half a sen")
    parent.screen.shows("half a sen")
    handle = parent.spawn("task", "--ask", "bash")
    parent.screen.shows("needs approval")
    parent.screen.enter("tence")
    parent.screen.shows("Allow once")
    parent.screen.enter("another one")
    until(lambda: model.asked("another one"))
    decision = {"type": "decide", "handle": handle, "request": None, "allow": True, "remember": False, "question": 1}
    line = json.dumps(decision | {"conversation": "other"}) + "\n"
    posing = world.out("watch", "--parent", "--session", parent.session, input=line, env={"AI_AGENT": "pi"})
    assert "cannot approve" in posing
    assert decisions(world, handle) == []
    for command, keys in zip(commands, (["Enter"], None, ["Down", "Down", "Enter"], ["Down", "Enter"]), strict=False):
        until(lambda command=command: re.search(rf"run bash:\n +{command}", parent.screen.text()), parent.screen.text)
        parent.screen.press(*keys) if keys else world.run("deny", handle)
    parent.hears("done")
    assert sorted(path.name for path in world.project.iterdir()) == ["once", "twice"]
    assert [by for _, by in decisions(world, handle)] == ["parent", "terminal", "parent", "parent", "grant"]


@pytest.mark.parametrize("place", ["pi", "top"])
def test_a_long_call_is_read_before_it_is_allowed_and_a_denial_takes_a_reason(world, model, place):
    content = "".join(f"line {number} of the file\n" for number in range(1, 61)) + "last \u202e one\n"
    model.script("task", *(call("write", path=name, content=content) for name in ("first", "second")), say("done"))
    if place == "pi":
        parent = Parent(world, width=80, height=24)
        screen, handle = parent.screen, parent.spawn("task", "--ask", "write")
    else:
        handle = world.spawn("task", "--ask", "write")
        screen = world.terminal(world.command, "top", width=80, height=24)

    def opens(path):
        if place == "top":
            until(lambda: all(words in screen.text() for words in (f"path: {path}", "Press Enter")), screen.text)
            screen.press("Enter")
        until(lambda: all(words in screen.text() for words in (f"path: {path}", "Allow once", "Deny")), screen.text)

    opens("first")
    status = world.terminal(world.command, "status", handle, height=100).shows("[exit 0]")
    assert ("61 │ last <U+202E> one" in status, "\\n" in status) == (True, False)
    screen.press("Enter", "NPage")
    assert "Allow once" in screen.shows("line 30 of the file")
    assert decisions(world, handle) == []
    screen.press("End")
    screen.shows("last <U+202E> one")
    screen.press("Enter")
    opens("second")
    screen.press("Up")
    screen.enter("just one, quite enough")
    assert world.out("wait", handle) == "done"
    assert [path.name for path in world.project.iterdir()] == ["first"]
    assert "just one, quite enough" in model.asked("task")[2].results[-1]


@pytest.mark.parametrize("place", ["pi", "top"])
def test_keys_that_were_meant_for_something_else_approve_and_stop_nothing(world, model, place):
    model.script("task", bash("touch first"), bash("touch second"), say("done"))
    if place == "pi":
        parent = Parent(world)
        screen = parent.screen
        screen.enter("/model")
        screen.shows("Model Name")
        handle = parent.spawn("task", "--ask", "bash")
        screen.shows("needs approval")
        assert "Allow once" not in screen.text()
        screen.press("Enter")
    else:
        handle = world.spawn("task", "--ask", "bash")
        screen = world.terminal(world.command, "top")
        screen.shows("Press Enter")
        screen.press("Enter")
    screen.shows("Allow once")
    world.run("deny", handle)
    screen.shows("A new call" if place == "pi" else "The call is gone")
    asks(world, handle, "touch second")
    if place == "pi":
        screen.press("Enter", "Escape")
    else:
        screen.press("f", "i", "x", "Enter", "Escape")
        screen.shows("touch second")
        screen.press("Enter", "n", "o", "Enter")
    assert world.out("wait", handle) == "done"
    assert list(world.project.iterdir()) == []
