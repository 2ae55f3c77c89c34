"""Code flows from run to run, and onto a branch."""

import pytest
from support.checkouts import tree
from support.landing import COMMIT, child, repository, results, stored_child, subjects  # noqa: F401
from support.model import bash, call, say
from support.shop import LINES
from support.world import until

pytestmark = pytest.mark.usefixtures("no_python")


def test_a_chain_lands_as_a_commit_each_with_nothing_of_the_users(world, model):
    world.write("shared", LINES + "dirty\n")
    world.write("untracked", "mine")
    before = tree(world.project)
    core = child(
        world, "core", f"echo core > core; sed -i.log 's/line 3$/three/' shared; rm *.log; {COMMIT} 'Add the core'"
    )
    api = child(
        world, "api", "cat core > api", "--build-on", "core", "--setup", "cp core set.log", "--check", "ls set.log"
    )
    stored_child(world, "docs", "echo docs > docs")
    world.run("wait", "--all")
    assert "Did core" in model.asked("job api.")[0].prompts[0]
    assert "check passed: ls set.log" in world.out("logs", api)
    assert [line for line in world.out("diff", api).splitlines() if line.startswith("+")] == ["+++ b/api", "+core"]
    check = "test ! -e untracked && test ! -e stale.log && touch stale.log"
    assert results(world, "api", "docs", "--check", check) == dict.fromkeys(["core", "api", "docs"], "landed")
    assert subjects(world) == ["Add the core", "job api", "job docs"]
    assert world.git("diff", "--name-only", "main", "pr").split() == ["api", "core", "docs", "shared"]
    assert world.git("show", "pr:shared") + "\n" == LINES.replace("line 3\n", "three\n")
    assert (
        world.git("log", "-1", "--format=%an %cn %(trailers)", "pr~2")
        == f"The User The User Subagent-Run: {core}\nSubagent-Model: scripted/one"
    )
    assert (tree(world.project), world.git("branch", "--show-current")) == (before, "main")

    assert results(world, "--all") == dict.fromkeys(["core", "api", "docs"], "already landed")
    model.script("more", bash("echo more >> core"), say("Did more"))
    world.run("send", core, "--wait", "more")
    assert results(world, "api") == {"core": "landed", "api": "already landed"}
    assert world.git("show", "--format=%s", "--stat", "pr").split()[:4] == ["more", "core", "|", "1"]
    assert world.run("rm", "--all").stderr == ""
    assert world.git("for-each-ref", "--format=%(refname:short)").split() == ["main", "pr"]
    assert len(world.git("worktree", "list").splitlines()) == 1


def test_a_conflict_among_what_it_builds_on_goes_to_the_new_child(world, inproc, model):
    for name in ("one", "two"):
        stored_child(world, name, f"echo {name} > shared")
    model.script("conflict markers in: shared", bash("echo both > shared"), say("Resolved"))
    world.run("wait", child(world, "both", "touch both", "--build-on", "one", "--build-on", "two"))
    assert "conflict in: shared" in model.asked("job both.")[0].prompts[0]
    assert set(results(world, "both").values()) <= {"landed", "no changes"}
    assert world.git("show", "pr:shared") == "both"
    late = inproc.unstarted("x", "--build-on", "one")
    assert "no worktree yet" in inproc.run("diff", late, status=1).stderr
    assert inproc.json("rm", "--force", late)["kept_worktree"] is None
    assert "will not have its code" in world.run("spawn", "x", "--worktree", "--after", "one").stderr
    assert "no worktree" in inproc.run("spawn", "x", "--build-on", inproc.stored(), status=2).stderr


def test_a_reviewers_verdict_holds_back_its_chain(world, model):
    stored_child(world, "work", "echo its code > file")
    reads = [call("git_read", command=each) for each in ("diff", "status")]
    model.script("Judge it", *reads, say("Read it.\nVERDICT: fail"))
    check = ("--max-fixes", "0", "--check", 'grep -qx "Read it." "$SUBAGENT_ANSWER" && ! grep fail "$SUBAGENT_ANSWER"')
    review = ("--name", "judge", "--role", "review", "--build-on", "work")
    turn = world.json("spawn", "Judge it", *review, *check, "--wait", status=1)
    diff, status = model.requests[-1].results
    assert ("+its code" in diff, "A\tfile" in status, turn["error"].endswith("VERDICT: fail")) == (True, True, True)
    found = results(world, "--all", status=1)
    assert ("check_failed" in found["judge"], "only together with" in found["work"]) == (True, True)

    model.script("Look again", say("Read it.\nVERDICT: pass"))
    world.run("send", "judge", "--wait", "Look again")
    assert results(world, "--all") == {"work": "landed", "judge": "no changes"}


def test_two_that_pass_alone_do_not_both_land_until_one_is_fixed(world, model):
    for name in ("one", "two"):
        stored_child(world, name, f"echo {name} > {name}")
    stored_child(world, "clash", "echo clash > one")
    stored_child(world, "broken", None, error="it broke")
    stored_child(world, "last", "touch last")
    check = ["--check", "! ls one two || { echo both are there; false; }"]
    found = results(world, "--all", *check, status=1)
    assert (found["one"], found["last"], found["clash"]) == ("landed", "landed", "its changes conflict in: one")
    assert ("both are there" in found["two"], "has not completed" in found["broken"]) == (True, True)
    assert subjects(world) == ["job one", "job last"]

    world.run("stop", "two")
    model.script("both are there", bash("test -e last && mv two other"), say("Moved it"))
    model.script("conflict in: one", say("I did nothing"))
    model.script("conflict markers in: one", bash("grep -q '^<<<' one && echo both > one"), say("Resolved"))
    assert results(world, "two", "clash", "--fix", *check) == {"two": "landed", "clash": "landed"}
    assert subjects(world)[2:] == ["job two", "job clash"]
    assert world.git("diff", "--name-only", "pr~2", "pr").split() == ["one", "other"]
    assert world.git("show", "pr:one") == "both"


@pytest.mark.parametrize("during", ["check", "fix"])
def test_a_killed_land_leaves_a_good_branch_and_the_next_finishes(world, model, during):
    for name in ("one", "two"):
        stored_child(world, name, f"touch {name}")
    gate = world.root / "gate"
    stall = f"test -e {gate} || {{ touch {gate}; sleep 600; }}" if during == "check" else "false"
    arguments = ["land", "--all", "--branch", "pr", "--fix", "--check", f"test ! -e two || {{ {stall}; }}"]
    reply = model.script("could not land", say("", calls=[("bash", {"command": "mv two other"})], held=True))
    landing = world.start(*arguments)
    until(gate.exists) if during == "check" else reply.wait()
    landing.kill()
    assert subjects(world) == ["job one"]
    reply.release()
    world.run(*arguments)
    assert (subjects(world), world.status("two")["turns"]) == (["job one", "job two"], 1 + (during == "fix"))
    assert ("sleep" in world.programs(None), list((world.state / "trials").iterdir())) == (False, [])
