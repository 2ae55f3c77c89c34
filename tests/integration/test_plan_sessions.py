"""A plan has a session of its own, is what commands mean in its repository, and is found again wherever it goes."""

import shutil

import pytest
from support.night import Night

from subagent_cli import Session


@pytest.fixture
def night(world, monkeypatch):
    return Night(world, monkeypatch)


def sessions(world):
    return sorted({each["session"] for each in world.runs()})


def test_commands_mean_the_latest_plan_of_the_repository(night, world, inproc):
    night.batch({"branch": "pr/one", "budget": 5}, a={}, only_first={})
    night.batch({"branch": "pr/two", "budget": 7}, path="two.toml", a={})
    first, second = sessions(world)
    assert (first[:7], second[:7], second in inproc.out("list")) == ("pr-one-", "pr-two-", True)
    below = world.project / "tests"
    shown = inproc.run("budget", cwd=below)
    assert ("budget: $7.00" in shown.stdout, "two.toml" in shown.stderr) == (True, True)
    assert inproc.out("report", cwd=below).startswith("# Branch `pr/two`")
    assert [inproc.json("status", name)["session"] for name in ("a", "only_first")] == [second, first]
    assert inproc.json("status", "only_first", cwd=world.root)["session"] == first
    assert "2 runs are named 'a'" in inproc.run("status", "a", cwd=world.root, status=2).stderr
    assert inproc.json("report", cwd=world.root)["runs"] == []
    for verb in ("rm", "stop"):
        assert f"--session {second}" in inproc.run(verb, "--all", status=2).stderr
    assert len(inproc.out("resume", "--all").splitlines()) == 1

    inproc.run("budget", "9")
    inproc.run("batch", "two.toml")
    assert inproc.json("budget")["budget"] == 9
    night.batch({"branch": "pr/two", "budget": 12}, path="two.toml", a={})
    assert inproc.json("budget")["budget"] == 12
    assert "cannot change" in night.batch({"branch": "other"}, path="two.toml", status=2, a={}).stderr
    inproc.run("rm", "--all", "--force", "--session", second)
    assert inproc.json("report")["session"] == first
    inproc.run("prune")
    assert len(list((world.state / "plans").glob("*.json"))) == 1


def test_the_next_evenings_plan_in_the_same_file_is_another_plan(night, world):
    night.batch({"budget": 5}, a={})
    night.batch({"budget": 5}, a={}, added={})
    assert len(sessions(world)) == 1
    night.batch({"budget": 5}, other={})
    assert (len(sessions(world)), len(world.runs())) == (2, 3)


def test_a_plan_whose_file_has_moved_is_not_started_twice_and_a_copy_is(night, world, inproc):
    night.batch(a={}, each={"for_each": ["x", "y"], "prompt": "Do {item}", "file": "shared"})
    (world.project / "plan.toml").rename(world.project / "renamed.toml")
    assert "was begun as" in (again := inproc.run("batch", "renamed.toml")).stderr
    assert (again.stdout.count("spawned"), len(world.runs())) == (3, 3)
    night.work("a", "touch a")
    text = (world.project / "renamed.toml").read_text()
    world.write("renamed.toml", text.replace("Do a", "Do something else"))
    assert "has changed since" in inproc.run("batch", "renamed.toml", status=2).stderr
    inproc.run("batch", world.write("copy.toml", text.replace('"pr"', '"copy"')))
    assert len(world.runs()) == 6


@pytest.mark.parametrize("first", ["batch", "report"])
def test_a_plan_whose_repository_has_moved_goes_on_there(night, world, inproc, first):
    night.batch(a={}, b={"build_on": "a"})
    night.work("a", "touch a")
    world.project = world.project.rename(world.root / "elsewhere")
    if first == "report":
        assert night.branch["tasks"] == 2
    inproc.run("batch", "plan.toml")
    night.land()
    night.work("b", "cp a b")
    night.land()
    assert (len(world.runs()), night.log()) == (2, ["Do a", "Do b"])


def test_the_same_plan_in_another_clone_is_another_plan(night, world, inproc):
    night.batch(a={})
    world.git("clone", "-q", ".", world.root / "clone")
    shutil.move(world.project / "plan.toml", world.root / "clone")
    shutil.rmtree(world.project)
    world.project = world.root / "clone"
    inproc.run("batch", "plan.toml")
    assert len(sessions(world)) == 2


def test_a_plan_of_a_named_session_is_found_from_a_new_shell(night, world, inproc):
    night.batch({}, "--session", "night", a={})
    inproc.run("batch", "plan.toml")
    assert (sessions(world), inproc.json("report")["session"]) == (["night"], "night")
    night.work("a", "true")
    inproc.run("batch", "../plan.toml", cwd=world.project / "tests")
    assert sessions(world) == ["night"]


def test_each_shard_has_a_branch_of_its_own(night, world):
    for shard in ("1/2", "2/2"):
        night.batch({"branch": "pr"}, "--shard", shard, t={"for_each": list("abcdef"), "prompt": "Do {item}"})
    for item in "abcdef":
        night.work(f"t:{item}", f"touch {item}")
    night.land()
    one, two = (night.log(branch=f"pr-{number}of2") for number in (1, 2))
    assert one and two and sorted(one + two) == [f"Do {item}" for item in "abcdef"]


def test_from_python(night, world):
    session = Session(cwd=world.project, env=world.env)
    runs = session.batch(world.write("plan.toml", 'branch = "pr"\nbudget = 3\n[[task]]\nname = "a"\nprompt = "Do a"'))
    night.work("a", "touch a")
    assert (session.runs(), session.get("a"), session.budget().budget) == ([runs["a"]], runs["a"], 3)
    assert [each.result for each in session.land()] == ["landed"]
    later = Session(cwd=world.project, env=world.env)
    assert (later.wait_for_landing().branches[0].ok, later.latest_plan().name) == (True, runs["a"].status().session)
    assert "Do a" in later.pull_request()


def test_one_command_clears_up_after_a_plan_but_not_before_its_work_has_landed(night):
    night.batch(a={})
    night.work("a", "echo a > a")
    session = night.inproc.json("report")["session"]
    early = night.inproc.run("prune", "--older-than", "0", "--session", session)
    assert (early.stdout, "their plan is still at work" in early.stderr) == ("", True)
    night.land()
    command = night.inproc.run("report").stderr.rpartition(": subagent ")[2].split()
    assert night.inproc.out(*command).endswith(" removed")
    assert night.world.git("branch", "--format=%(refname:short)").split() == ["main", "pr"]
    assert night.log() == ["Do a"]


def test_clearing_up_keeps_a_task_whose_work_has_not_landed(night):
    night.batch({"branch": "pr", "check": "test ! -e broken"}, good={}, bad={})
    night.work("good", "touch good")
    night.work("bad", "touch broken")
    night.fixes += [("true", "Done.")] * 3
    night.land()
    pruned = night.inproc.run("prune", "--older-than", "0")
    assert (len(pruned.stdout.splitlines()), "not landed, which --force deletes: bad" in pruned.stderr) == (1, True)
    assert "broken" in night.inproc.out("diff", "bad")
    assert night.inproc.out("prune", "--older-than", "0", "--force").endswith(" removed")
    assert "typo has no runs" in night.inproc.run("prune", "--session", "typo").stderr


def test_a_plan_whose_check_is_not_found_is_refused_and_leaves_nothing(night, world):
    top = {"branch": "pr", "check": "./check"}
    assert "Nothing was started" in night.batch(top, a={}, status=2).stderr
    assert (world.runs("--all-sessions"), world.git("branch", "--list", "pr")) == ([], "")
    world.write("check", "true").chmod(0o755)
    world.git("add", "check")
    world.git("commit", "-qm", "Add the check")
    assert "exit status" not in night.batch(top, a={}).stderr
    assert world.git("rev-parse", "pr") == world.git("rev-parse", "main")


def test_a_check_that_a_task_is_to_make_is_not_refused(night):
    said = night.batch({"branch": "pr", "check": "./check"}, a={}, makes={"check": "./check"})
    assert (said.stdout.count("spawned"), "exit status 127" in said.stderr) == (2, True)


def test_an_item_is_found_by_its_whole_name(night):
    item = "folder/" * 12 + "app.py"
    night.batch(t={"for_each": [item], "prompt": "Do {item}"})
    status = night.inproc.json("status", f"t:{item}")
    assert (status["item"], len(status["name"])) == (item, 64)
