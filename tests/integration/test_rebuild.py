"""The day after: `land --onto`, and landing fixed work on another branch."""

import pytest
from support.night import Night

from subagent_cli.landing.branch import Branch

BOTH = "sed -i.log '/^[<=>]\\{7\\}/d' shared; rm *.log"
TOP = {"branch": "pr", "check": "! ls | grep ^brok"}


@pytest.fixture
def night(world, monkeypatch):
    return Night(world, monkeypatch)


@pytest.fixture
def landed(night):
    """Three runs, of which the second has had to resolve a conflict with the first."""
    night.batch(TOP, a={}, b={}, c={})
    night.work("a", "echo a | tee a >> shared")
    night.work("b", "echo b | tee b >> shared")
    night.work("c", "echo c > c")
    night.fixes = [(BOTH, "Resolved.")]
    night.land()
    night.told.clear()
    return night


def commit(world, branch, path, text, message, switch=True):
    if switch:
        world.git("switch", "-q", branch)
    with open(world.project / path, "a") as file:
        file.write(text)
    world.git("add", path)
    world.git("commit", "-qm", message)
    world.git("switch", "-q", "main")


def killed(*_):
    raise KeyboardInterrupt


def tail(world, branch="pr"):
    return world.git("show", f"{branch}:shared").splitlines()[40:]


def test_comments_are_folded_in_a_persons_commit_is_kept_and_a_conflict_goes_to_its_child(landed, world, inproc):
    commit(world, "pr", "mine", "mine\n", "Mine")
    inproc.follow_up(landed.folder("a").handle, "Say more", "echo more >> a", "Perfect!")
    landed.land()
    inproc.follow_up(landed.folder("c").handle, "Say more", "echo more >> c")
    commit(world, "main", "shared", "main\n", "Main moves")
    assert (landed.branch["behind"], landed.branch["conflicts"], landed.needs()[0]) == (1, ["shared"], ("conflicts",))
    old, landed.fixes = world.git("rev-parse", "pr"), [(BOTH, "Resolved.")] * 2
    said = inproc.run(*inproc.json("report")["needs"][0]["command"].split()[1:]).stderr
    assert landed.log("%s by %an") == ["Do a by The User", "Do b by The User", "Do c by The User", "Mine by test"]
    assert (tail(world), world.git("show", "pr~3:a"), world.git("show", "pr~:c")) == (
        ["main", "a", "b"],
        "a\nmore",
        "c\nmore",
    )
    assert (old in said, world.git("rev-parse", "pr@{1}"), landed.needs(), landed.branch["landed"]) == (
        True,
        old,
        [],
        3,
    )

    new = world.git("rev-parse", "pr")
    assert inproc.out("land", "--all", "--onto", "main").count("already landed") == 3
    inproc.follow_up(landed.folder("b").handle, "Say more", "echo more >> b")
    landed.land()
    assert (world.git("rev-parse", "pr~"), world.git("diff", "--name-only", "pr~", "pr")) == (new, "b")


def test_cut_off_it_leaves_the_old_branch_and_asks_no_child_twice(landed, world, inproc, monkeypatch):
    commit(world, "main", "a", "main\n", "Main moves")
    old, landed.fixes = world.git("rev-parse", "pr"), [("echo both > a", "Resolved.")]
    with monkeypatch.context() as patch:
        patch.setattr(Branch, "move", killed)
        inproc.run("land", "--all", "--onto", "main", status=130)
    landed.land()
    assert (world.git("rev-parse", "pr"), landed.needs()) == (old, [("conflicts",), ("half_rebuilt", "a")])
    inproc.run(*inproc.json("report")["needs"][1]["command"].split()[1:])
    assert (landed.log(), world.git("show", "pr:a"), len(landed.told), landed.needs()) == (
        ["Do a", "Do b", "Do c"],
        "both",
        1,
        [],
    )


def test_what_cannot_be_made_to_pass_leaves_the_branch_as_it_was(landed, world, inproc):
    commit(world, "pr", "mine", "mine\n", "Mine")
    commit(world, "main", "mine", "theirs\n", "Main moves")
    old = world.git("rev-parse", "pr")
    assert "(Mine) conflicts with main in: mine" in inproc.run("land", "--all", "--onto", "main", status=1).stderr
    world.git("branch", "other", "main~")
    commit(world, "other", "x", "", "Other moves")
    said = inproc.run("land", "--all", "--onto", "other", "--check", "! ls c", status=1).stderr
    assert ("c cannot go onto other" in said, len(landed.told), world.git("rev-parse", "pr")) == (True, 2, old)
    assert "is not a commit" in inproc.run("land", "--all", "--onto", "nonesuch", status=2).stderr


def test_a_removed_runs_commit_stays_and_one_that_main_has_goes(landed, world, inproc):
    inproc.run("rm", "b")
    world.git("cherry-pick", "pr")
    inproc.run("land", "--all", "--onto", "main")
    assert (landed.log(), tail(world), landed.branch["unchanged"]) == (["Do a", "Do b"], ["a", "b"], 1)


def test_fixed_work_lands_on_another_branch_in_any_order_and_alone(landed, world, inproc):
    inproc.run("land", "c", "b", "a", "--branch", "reversed")
    assert (landed.log(branch="reversed"), tail(world, "reversed")) == (["Do c", "Do a", "Do b"], ["a", "b"])
    inproc.run("land", "b", "--branch", "alone")
    assert (landed.log(branch="alone"), tail(world, "alone"), landed.told) == (["Do b"], ["b"], [])


def test_a_fix_that_has_thrown_the_work_away_never_takes_the_commit_off_the_branch(landed, world, inproc):
    commit(world, "main", "c", "main\n", "Main moves")
    old, landed.fixes = world.git("rev-parse", "pr"), [("git reset -q --hard; git clean -qfd", "Resolved.")]
    for _ in range(2):
        assert "nothing is left" in inproc.run("land", "--all", "--onto", "main", status=1).stderr
    assert world.git("rev-parse", "pr") == old
    inproc.follow_up(landed.folder("c").handle, "Bring it back", "echo both > c")
    inproc.run("land", "--all", "--onto", "main")
    assert (landed.log(), world.git("show", "pr:c")) == (["Do a", "Do b", "Do c"], "both")


def test_what_main_has_dropped_stays_away_and_what_a_person_put_in_a_merge_stays(night, world, inproc):
    commit(world, "main", "secret", "key\n", "Oops")
    night.batch(TOP, a={})
    night.work("a", "echo a > a")
    night.land()
    world.git("reset", "-q", "--hard", "HEAD~")
    commit(world, "main", "x", "x\n", "Main moves")
    world.git("switch", "-q", "pr")
    world.git("merge", "-q", "--no-commit", "main")
    commit(world, "pr", "mine", "mine\n", "Merge, and more", switch=False)
    commit(world, "main", "y", "y\n", "Main moves again")
    assert "(Oops) is left out" in inproc.run("land", "--all", "--onto", "main").stderr
    assert night.log() == ["Do a", "Merge, and more"]
    assert world.git("diff", "--name-only", "main", "pr").split() == ["a", "mine"]


def test_a_branch_that_passes_is_not_replaced_by_one_that_fails(night, world, inproc):
    night.batch(TOP | {"check": "! ls mine x"}, a={})
    night.work("a", "echo a > a")
    night.land()
    commit(world, "pr", "mine", "mine\n", "Mine")
    commit(world, "main", "x", "x\n", "Main moves")
    old = world.git("rev-parse", "pr")
    assert "would break its check" in inproc.run("land", "--all", "--onto", "main", status=1).stderr
    assert world.git("rev-parse", "pr") == old


def test_of_a_squashed_commit_a_child_gets_only_its_own_share(night, world, inproc, monkeypatch):
    night.batch(TOP, t={"for_each": ["x", "y", "z"], "prompt": "Do {item}", "only_write": "{item}", "squash": True})
    for name in "xyz":
        night.work(f"t:{name}", f"echo {name} > {name}")
    night.land()
    commit(world, "main", "y", "main\n", "Main moves")
    night.fixes = [("echo both > y", "Resolved.")]
    with monkeypatch.context() as patch:
        patch.setattr(Branch, "move", killed)
        inproc.run("land", "--all", "--onto", "main", status=130)
    inproc.run("land", "--all", "--onto", "main")
    assert ([world.git("show", f"pr:{name}") for name in "xyz"], len(night.told)) == (["x", "both", "z"], 1)
    assert (len(night.log()), night.log("%B")[0].count("Subagent-Run"), night.needs()) == (1, 3, [])
