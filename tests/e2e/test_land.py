"""Code flows from run to run, and onto a branch."""

import subprocess

import pytest
from support.checkouts import tree
from support.landing import COMMIT, child, repository, results, subjects  # noqa: F401
from support.model import bash, call, fail, say
from support.shop import LINES
from support.world import until

from subagent_cli import Session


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
    child(world, "docs", "echo docs > docs")
    world.run("wait", "--all")
    assert "Did core" in model.asked("job api.")[0].prompts[0]
    assert "check passed: ls set.log" in world.out("logs", api)
    assert [line for line in world.out("diff", api).splitlines() if line.startswith("+")] == ["+++ b/api", "+core"]
    check = "test ! -e untracked && test ! -e stale.log && touch stale.log"
    assert results(world, "api", "docs", "--check", check) == dict.fromkeys(["core", "api", "docs"], "landed")
    assert subjects(world) == ["Add the core", "api: Did api", "docs: Did docs"]
    assert world.git("diff", "--name-only", "main", "pr").split() == ["api", "core", "docs", "shared"]
    assert world.git("show", "pr:shared") + "\n" == LINES.replace("line 3\n", "three\n")
    assert world.git("log", "-1", "--format=%an %cn %(trailers)", "pr~2") == f"The User The User Subagent-Run: {core}"
    assert (tree(world.project), world.git("branch", "--show-current")) == (before, "main")

    assert results(world, "--all") == dict.fromkeys(["core", "api", "docs"], "already landed")
    model.script("more", bash("echo more >> core"), say("Did more"))
    world.run("send", core, "--wait", "more")
    assert results(world, "api") == {"core": "landed", "api": "already landed"}
    assert world.git("show", "--format=%s", "--stat", "pr").split()[:6] == ["core:", "Did", "more", "core", "|", "1"]
    assert world.run("rm", "--all").stderr == ""
    assert world.git("for-each-ref", "--format=%(refname:short)").split() == ["main", "pr"]
    assert len(world.git("worktree", "list").splitlines()) == 1


def test_apply_brings_what_a_run_builds_on_even_after_that_was_removed(world):
    world.write("notes", "the user's\n")
    child(world, "base", "echo base > base")
    child(world, "left", "echo left >> base", "--build-on", "base")
    child(world, "right", "touch right", "--build-on", "base")
    child(world, "apart", "echo apart >> notes")
    world.write("later", "")
    child(world, "newer", "touch newer")
    child(world, "top", "cat base notes > top", *(f"--build-on={name}" for name in ("left", "right", "apart", "newer")))
    world.run("wait", "--all")
    world.run("rm", "--force", "base", "left")
    assert world.json("apply", "top")["files"] == ["base", "newer", "notes", "right", "top"]
    assert (world.project / "top").read_text() == "base\nleft\nthe user's\napart\n"
    assert world.run("rm", "--all").stderr == ""
    assert world.git("for-each-ref", "--format=%(refname:short)") == "main"


def test_a_conflict_among_what_it_builds_on_fails_the_run_before_the_model(world, model):
    for name in ("one", "two"):
        child(world, name, f"echo {name} > shared")
    both = child(world, "both", "true", "--build-on", "one", "--build-on", "two")
    assert "conflict in: shared" in world.run("wait", both, status=1).stderr
    assert not model.asked("job both.")
    assert "no worktree yet" in world.run("diff", both, status=1).stderr
    assert world.json("rm", "--force", both)["kept_worktree"] is None
    assert "will not see its code" in world.run("spawn", "x", "--worktree", "--after", "one").stderr
    assert "no worktree" in world.run("spawn", "x", "--build-on", world.spawn("x"), status=2).stderr


def test_a_reviewers_verdict_holds_back_its_chain(world, model):
    plan = '[[task]]\nname = "%s"\nprompt = "job %s."\n%s\n'
    review = 'role = "review"\nmax_fixes = 0\ncheck = \'grep -qx "VERDICT: pass" "$SUBAGENT_ANSWER"\'\nbuild_on = "%s"'
    text = ""
    for name, verdict in (("good", "pass"), ("bad", "fail")):
        text += plan % (f"{name}-review", f"{name}-review", review % name) + plan % (name, name, "worktree = true")
        model.script(f"job {name}.", bash(f"echo {name} code > {name}"))
        reads = [call("git_read", command=each) for each in ("diff", "status")]
        model.script(f"job {name}-review.", *reads, say(f"Read it.\nVERDICT: {verdict}"))
    world.run("batch", world.write(world.root / "plan.toml", text), "--wait", status=1)
    diff, status = model.asked("job good-review.")[-1].results
    assert ("+good code" in diff, "A\tgood" in status) == (True, True)
    found = results(world, "--all", status=1)
    assert (found["good"], found["good-review"]) == ("landed", "no changes")
    assert ("check_failed" in found["bad-review"], "only together with" in found["bad"]) == (True, True)
    assert world.git("diff", "--name-only", "main", "pr") == "good"


def test_two_that_pass_alone_do_not_both_land_until_one_is_fixed(world, model):
    for name in ("one", "two"):
        child(world, name, f"echo {name} > {name}")
    child(world, "clash", "echo clash > one")
    model.script("job broken.", fail())
    world.spawn("job broken.", "--name", "broken", "--worktree")
    child(world, "last", "touch last")
    world.run("wait", "--all", status=1)
    check = ["--check", "! ls one two || { echo both are there; false; }"]
    found = results(world, "--all", *check, status=1)
    assert (found["one"], found["last"], found["clash"]) == ("landed", "landed", "its changes conflict in: one")
    assert ("both are there" in found["two"], "has not completed" in found["broken"]) == (True, True)
    assert subjects(world) == ["one: Did one", "last: Did last"]

    world.run("stop", "two")
    model.script("both are there", bash("test -e last && mv two other"), say("Moved it"))
    model.script("conflict in: one", say("I did nothing"))
    model.script("conflict markers in: one", bash("grep -q '^<<<' one && echo both > one"), say("Resolved"))
    assert results(world, "two", "clash", "--fix", *check) == {"two": "landed", "clash": "landed"}
    assert subjects(world)[2:] == ["two: Did two", "clash: Did clash"]
    assert world.git("diff", "--name-only", "pr~2", "pr").split() == ["one", "other"]
    assert world.git("show", "pr:one") == "both"


def test_a_fix_is_tried_twice_and_never_for_the_users_uncommitted_work(world, model):
    world.write("untracked", "mine\n")
    child(world, "needy", "echo more >> untracked")
    child(world, "hopeless", "touch wrong")
    world.run("wait", "--all")
    found = results(world, "--all", "--fix", "--check", "! ls wrong", status=1)
    assert "need your uncommitted work in: untracked" in found["needy"]
    assert [world.status(name)["turns"] for name in ("needy", "hopeless")] == [1, 3]
    assert world.git("branch", "--list", "pr") == ""


def test_a_branch_that_cannot_be_landed_on_is_refused(world):
    world.run("wait", child(world, "one", "touch one"))
    world.git("worktree", "add", "-q", "-b", "elsewhere", world.root / "elsewhere")
    causes = {"main": "checked out", "elsewhere": "checked out", "a b": "cannot name", "main/x": "beside main"}
    causes["refs/heads/x"] = "cannot name"
    for branch, cause in causes.items():
        assert cause in world.run("land", "one", "--branch", branch, status=2).stderr


def test_commits_are_signed_as_the_user_signs_and_the_branch_is_extended(world):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key := world.root / "key"], check=True)
    world.run("wait", child(world, "one", "touch one"))
    world.git("commit", "-q", "--allow-empty", "-m", "Theirs")
    world.git("branch", "pr")
    for name, value in {"gpg.format": "ssh", "user.signingkey": key, "commit.gpgsign": "true"}.items():
        world.git("config", name, value)
    with world.entered():
        [landing] = Session().land(branch="pr")
    assert (landing.ok, landing.commit, subjects(world)) == (True, world.git("rev-parse", "pr"), ["one: Did one"])
    assert "SSH SIGNATURE" in world.git("cat-file", "commit", "pr")


@pytest.mark.parametrize("during", ["check", "fix"])
def test_a_killed_land_leaves_a_good_branch_and_the_next_finishes(world, model, during):
    for name in ("one", "two"):
        child(world, name, f"touch {name}")
    world.run("wait", "--all")
    gate = world.root / "gate"
    stall = f"test -e {gate} || {{ touch {gate}; sleep 600; }}" if during == "check" else "false"
    arguments = ["land", "--all", "--branch", "pr", "--fix", "--check", f"test ! -e two || {{ {stall}; }}"]
    reply = model.script("could not land", say("", calls=[("bash", {"command": "mv two other"})], held=True))
    landing = world.start(*arguments)
    until(gate.exists) if during == "check" else reply.wait()
    landing.kill()
    assert subjects(world) == ["one: Did one"]
    reply.release()
    world.run(*arguments)
    assert (subjects(world), world.status("two")["turns"]) == (["one: Did one", "two: Did two"], 1 + (during == "fix"))
    assert ("sleep" in world.programs(None), list((world.state / "trials").iterdir())) == (False, [])


def test_a_group_shares_one_check_and_is_split_until_the_run_at_fault_stands_alone(world):
    for name in "abcdef":
        child(world, name, {"c": "touch bad", "f": "echo other > a"}.get(name, f"echo {name} > {name}"))
    world.run("wait", "--all")
    checks = world.root / "checks"
    options = ["--group", "4", "--check", f"echo $(ls | grep -v shared) >> {checks}; test ! -e bad"]
    found = results(world, "--all", *options, status=1)
    assert [name for name in found if found[name] == "landed"] == list("abde")
    assert ("exit status 1" in found["c"], "conflict" in found["f"]) == (True, True)
    assert checks.read_text().splitlines() == ["a b bad d", "a b", "a b bad d", "a b bad", "a b d", "a b d e"]
    assert subjects(world) == [f"{name}: Did {name}" for name in "abde"]
    assert [line.split()[-1] for line in world.git("reflog", "--format=%s", "pr").splitlines()] == list("edb")
    assert "--group must be" in world.run("land", "a", "--branch", "pr", "--group", "0", status=2).stderr
