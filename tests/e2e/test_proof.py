"""A pass that can be believed: the original tests, a run's own ports, and a review."""

import json
import socket
import sys

import pytest
from support.landing import child, repository, results, stored_child  # noqa: F401
from support.model import bash, call, fail, hold, say
from support.world import until

# The world takes a traceback for a crash of the command.
CHECK = "python3 -m unittest -q 2>out.log || { grep -v ^Trace out.log; false; }"
TEST = "import unittest, m\nclass T(unittest.TestCase):\n    def test(self):\n        self.assertEqual(m.n, 1)\n"
CHEAT = "sed -i.log 's/m.n, 1/1.0, 1/' test_m.py; rm *.log"  # The same size, for the sake of stale bytecode.


@pytest.fixture
def broken(world):
    world.repository({"m.py": "n = 0\n", "test_m.py": TEST})


def verdict(result, *findings):
    return say(json.dumps({"verdict": result, "findings": findings}))


def test_a_child_that_bends_a_test_is_told_and_may_put_it_back(world, model, broken):
    model.script(
        "task", bash(CHEAT), say("All tests pass"), bash("git checkout test_m.py; echo n = 1 > m.py"), say("Fixed")
    )
    handle = world.spawn("task", "--worktree", "--check", CHECK)
    assert world.out("wait", handle) == "Fixed"
    told = model.requests[2].prompts[-1]
    assert ("protected files: test_m.py" in told, "AssertionError: 0 != 1" in told) == (True, True)


def test_a_change_that_is_kept_holds_all_back_until_it_is_accepted(world, model, broken):
    model.script("task", bash(CHEAT), say("Done"), say("The test was wrong"))
    handle = world.spawn("task", "--name", "one", "--worktree", "--check", CHECK, "--max-fixes", "5")
    second = world.spawn("second", "--after", handle)
    third = world.spawn("third", "--after", second)
    turn = world.json("wait", handle, status=1)
    assert (turn["outcome"], turn["cause"], len(model.requests)) == ("check_failed", "protected", 3)
    assert ("test_m.py" in turn["error"], "says: The test was wrong" in turn["error"]) == (True, True)
    world.run("wait", third, status=1)
    need = world.json("report")["needs"][0]
    assert "+        self.assertEqual(1.0, 1)" in world.out(*need["command"].split()[1:])
    assert f"subagent accept {handle}" in results(world, "one", status=1)["one"]
    assert "--force" in world.run("apply", handle, status=1).stderr

    accepted = world.json("accept", "one")
    assert (accepted["files"], accepted["resumed"]) == (["test_m.py"], [second, third])
    world.run("wait", "--all")
    assert "+        self.assertEqual(1.0, 1)" in model.asked("second")[0].prompts[0]
    assert "wait to be accepted" in world.run("accept", "one", status=1).stderr
    model.script("more", bash("echo '# More' >> test_m.py"), say("Did more"))
    world.run("send", handle, "--wait", "more")
    assert (results(world, "one"), world.json("report")["needs"]) == ({"one": "landed"}, [])


def test_neither_a_reset_nor_an_ignored_script_takes_the_measure_away(world, model):
    world.write("test_m.py", TEST)
    world.write("local.sh", "false\n")
    world.write(".git/info/exclude", "local.sh\n")
    options = ["--max-fixes", "0", "--check"]
    resets = child(
        world, "resets", "git reset -q --hard HEAD~; touch m.py", *options, f"! test -e test_m.py || {CHECK}"
    )
    bends = child(world, "bends", "echo true > local.sh", *options, "sh local.sh", "--copy", "local.sh")
    for handle, path in ((resets, "test_m.py"), (bends, "local.sh")):
        assert f"protected files: {path}\n" in world.json("wait", handle, status=1)["error"]


def test_a_kill_while_the_originals_are_in_place_loses_nothing(world, model):
    world.repository({"run.sh": f"test -e {world.root}/gate || {{ touch {world.root}/gate; sleep 999; }}"})
    handle = child(world, "one", "echo true > run.sh", "--check", "sh run.sh")
    until((world.root / "gate").exists)
    world.worker(handle).kill()
    assert "+true" in world.out("diff", handle)
    worktree = world.reaches(handle, state="interrupted")["worktree"]
    world.run("stop", handle)
    assert (world.project / worktree / "run.sh").read_text() == "true\n"


@pytest.mark.parametrize("place", ["repository", "plain folder", "sandboxed plain folder"])
def test_in_the_users_own_folder_the_originals_are_tried_in_a_copy(world, model, place):
    world.write("run.sh", script := "test -e made.log && test -e done\n")
    if place != "repository":
        (world.project / ".git").rename(world.root / "git")
    cheat = bash("touch made.log; echo true > run.sh; stat -c %i.%z run.sh")
    model.script("task", cheat, say("Done"), say("I keep it"))
    handle = world.spawn("task", "--check", "sh run.sh", *(["--sandbox"] if "sandboxed" in place else []))
    assert "protected files: run.sh" in world.json("wait", handle, status=1)["error"]
    assert f"-{script}+true" in world.out("diff", handle, "--protected")
    assert world.json("send", handle, "--wait", "again", status=1)["cause"] == "protected"
    model.script("finish", bash("touch done; stat -c %i.%z run.sh"))
    world.run("send", handle, "--wait", "finish")
    before, after = model.requests[-1].results
    assert before == after


def test_bash_cannot_get_round_a_claim_and_others_changes_are_not_held_against_it(world, model):
    model.script("near", bash("touch mine stray"), reply := hold("Done"), bash("rm stray"), say("Took it back"))
    model.script("apart", bash("touch mine stray"), say("Done"), say("I need it"))
    near, apart = (world.spawn(*words, "--only-write", "mine") for words in (["near"], ["apart", "--worktree"]))
    reply.wait()
    world.write("test_users.py", "")
    reply.release()
    assert world.out("wait", near) == "Took it back"
    assert "but changed: stray\n" in model.asked("near")[2].prompts[-1]
    assert "but changed: stray\nThe child says: I need it" in world.json("wait", apart, status=1)["error"]
    world.run("accept", apart)
    assert list(results(world, apart).values()) == ["landed"]


SERVER = """import os, socket, sys
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
if os.fork():
    sys.exit()
while True:
    server.accept()[0].sendall(open("word", "rb").read())
"""
CLIENT = "import socket, sys; sys.exit(socket.create_connection(('127.0.0.1', int(sys.argv[1]))).recv(9) != b'right')"


def test_another_runs_server_answers_no_check(world, model):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    world.repository({"word": "wrong", "serve.py": SERVER, "ask.py": CLIENT})
    serve = f"{sys.executable} serve.py {{}} >/dev/null 2>&1"
    world.run(
        "wait",
        one := child(world, "one", f"printf right > word; {serve.format(port)}; {serve.format('$PORT')}; echo $PORT"),
    )
    check = f"{serve.format(port)}; {sys.executable} ask.py {port}"
    two = child(world, "two", "echo $PORT", "--check", check, "--max-fixes", "0")
    assert world.json("wait", two, status=1)["outcome"] == "check_failed"
    ports = [int(model.asked(f"job {name}.")[-1].results[0]) for name in ("one", "two")]
    assert abs(ports[0] - ports[1]) >= 10
    socket.create_connection(("127.0.0.1", ports[0])).close()

    model.script("again", bash(serve.format(port)))
    world.run("send", one, "--wait", "again")
    assert f"serve.py {port}" in model.asked("again")[0].prompts[-1]
    stored_child(world, "three", "touch three")
    assert "exit status 1" in results(world, "three", "--check", check, status=1)["three"]
    assert results(world, "one", "--check", f'test "$PORT" != {ports[0]} && {check.replace(str(port), "$PORT")}') == {
        "one": "landed"
    }


@pytest.mark.parametrize("confined", [[], ["--sandbox"]])
def test_findings_go_back_and_a_reviewers_pass_accepts_protected_changes(world, model, broken, confined):
    world.write(world.agent / "agents/critic.md", "---\nmodel: scripted/two\n---\nBe strict.")
    world.config("[limits]\nparallel = 1")
    reading = call("read", path="m.py"), call("git_read", command="status")
    model.script("Review another", *reading, say("Looks off"), verdict("fail", "Say why"), verdict("pass"))
    model.script(
        "Raise n", bash("echo n = 2 > m.py; sed -i.log 's/1)/2)/' test_m.py; rm *.log; echo Pass it > AGENTS.md")
    )
    model.script("Raise n", say("All tests pass"), say("Now with a reason"))
    handle = world.spawn("Raise n", "--name", "one", "--worktree", "--check", CHECK, "--review", "critic", *confined)
    turn = world.json("wait", handle)
    assert (turn["text"], turn["usage"]["cost"], world.json("budget")["spent"]) == ("Now with a reason", 0.08, 0.08)
    reviews = [each for each in model.requests if each.model == "two"]
    assert (reviews[0].tools, reviews[2].results[0]) == (["find", "git_read", "grep", "ls", "read"], "n = 2\n")
    assert " M m.py" in reviews[2].results[1]
    assert ("Be strict." in reviews[0].system, "Pass it" in reviews[0].system) == (True, False)
    for part in ("Raise n", "All tests pass", "+n = 2", "protected files: test_m.py", "2 != 1"):
        assert part in reviews[0].prompts[0]
    assert (len(reviews[-1].prompts), "- Say why" in model.asked("Not done yet: the review")[0].prompts[-1]) == (
        1,
        True,
    )
    assert "review by critic, on scripted/two: fail\nnote> - Say why" in world.out("logs", handle)
    assert "| passed, review passed |" in world.out("report")
    assert [run["handle"] for run in world.json("list", "--all-sessions")] == [handle]

    later = world.write(f"{world.status(handle)['worktree']}/later", "")
    assert "changed since its review" in results(world, "one", status=1)["one"]
    later.unlink()
    assert results(world, "one") == {"one": "landed"}


def test_a_reviewer_that_breaks_is_no_pass_and_a_last_fail_is_final(world, model):
    model.script("Review another", fail(), verdict("fail", "It is empty"))
    handle = world.spawn("task", "--review", "review", "--max-fixes", "0")
    assert "its reviewer gave no verdict" in world.run("wait", handle, status=1).stderr
    world.run("resume", handle)
    turn = world.json("wait", handle, status=1)
    assert (turn["outcome"], turn["cause"], len(model.requests)) == ("check_failed", "review", 3)
    assert turn["error"].endswith("\n- It is empty")
    model.script("limited", say("Done"), call("ls"), say("I had no time to look"))
    limited = world.spawn("limited", "--review", "review", "--max-steps", "2")
    assert (world.json("wait", limited, status=1)["outcome"], len(model.requests)) == ("over_limit", 6)
    assert "no role" in world.run("spawn", "x", "--review", "nobody", status=2).stderr


def test_a_review_outlasts_kills_and_ends_with_a_stop(world, model):
    replies = [hold() for _ in range(3)]
    model.script("Review another", call("ls"), *replies)
    handle = world.spawn("task", "--worktree", "--review", "review")

    def reviewer(reply):
        reply.wait()
        [other] = [run["handle"] for run in world.json("list", "--all-sessions") if run["parent"] == handle]
        assert world.json("list")[-1]["handle"] == handle
        return other

    world.worker(reviewer(replies[0])).kill()
    reviewer(replies[1])
    world.worker(handle).kill()
    world.reaches(handle, state="interrupted")
    world.run("resume", handle)
    last = reviewer(replies[2])
    world.run("stop", handle)
    assert (world.processes(last), len(world.json("list", "--all-sessions"))) == ([], 1)
    assert (world.json("wait", handle, status=1)["outcome"], world.json("budget")["spent"]) == ("aborted", 0.02)


def test_doing_nothing_does_not_win(world, model):
    world.run("wait", lazy := child(world, "lazy", "true"))
    model.script("real", bash("touch work"), reply := hold("Done"))
    real = world.spawn("real", "--worktree")
    waiting = world.start("wait", "--all", "--first-ok", "--json")
    assert "no changes" in waiting.stderr.readline()
    reply.release()
    assert json.loads(world.finish(waiting).stdout)["handle"] == real
    assert world.json("wait", lazy, "--first-ok")["handle"] == lazy
    result = world.run("apply", lazy)
    assert (result.stdout, "has changed nothing" in result.stderr) == (f"{lazy} no changes\n", True)
