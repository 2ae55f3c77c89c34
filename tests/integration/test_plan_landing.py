"""A plan with a branch: what lands and when, what is held back, and the commits that come of it."""

from contextlib import suppress

import pytest
from support.night import Night, with_message
from support.shop import COMMIT

from subagent_cli.core.errors import RunError
from subagent_cli.verbs import land

BOTH = "sed -i.log '/^[<=>]\\{7\\}/d' shared; rm *.log"
CHECKED = {"branch": "pr", "check": "! ls | grep ^brok"}


@pytest.fixture
def night(world, monkeypatch):
    return Night(world, monkeypatch)


def test_a_diamond_lands_with_one_fix_and_the_last_task_starts_from_the_branch(night, world):
    world.write("shared", "my own half-done work\n")
    started = night.batch(CHECKED, a={}, b={}, last={"build_on": ["a", "b"]})
    assert "will not see your uncommitted changes to: shared\n" in started.stderr
    night.work("a", "echo a >> shared", with_message("Perfect! I've added a.", "Add a\n\nIt was missing."))
    night.work("b", f"echo b >> shared; {COMMIT} wip", "All done! Here's what I did:")
    assert night.start("last") == "waits"
    night.fixes = [(BOTH, with_message("Resolved.", "Resolve the conflict"))]
    night.land()
    assert (len(night.told), night.work("last", "tail -2 shared | tee last")) == (1, "a\nb\n")
    night.land()
    assert night.log() == ["Add a", "Do b", "Do last"]
    trailers = f"Subagent-Run: {night.folder('a').handle}\nSubagent-Model: scripted/one"
    assert night.log("%B")[0] == f"Add a\n\nIt was missing.\n\n{trailers}"
    assert night.inproc.out("wait", "a") == "Perfect! I've added a."
    assert [each["text"] for each in world.events(night.folder("last").handle, "inherited")][1].startswith("All done!")
    assert (night.needs(), night.branch["landed"], night.branch["check_result"]) == ([], 3, "passed")
    assert (world.git("branch", "--show-current"), world.git("status", "-s")) == ("main", " M shared\n?? plan.toml")

    night.inproc.run("land", "a", "b", "--branch", "again", "--check", "")
    assert night.log(branch="again")[:2] == ["Add a", "Do b"]
    night.inproc.follow_up(night.folder("a").handle, "Now say so in the docs", "touch docs")
    night.land()
    assert night.log()[3:] == ["Now say so in the docs"]


def test_runs_that_end_together_share_a_check_and_a_failure_holds_back_only_what_needs_it(night, world):
    count = world.root / "count"
    top = CHECKED | {"check": f"echo >> {count}; test ! -e broken"}
    night.batch(
        top,
        **{name: {} for name in "abcd"},
        bad={},
        dead={},
        on_bad={"build_on": "bad"},
        on_dead={"build_on": "dead"},
        reader={"after": "bad"},
    )
    for name in "abcd":
        night.work(name, f"touch {name}")
    night.land()
    assert (night.log(), count.read_text()) == (["Do a", "Do b", "Do c", "Do d"], "\n" * 2)
    night.work("bad", "touch broken")
    night.work("dead", "touch dead", error="no credit")
    night.land()
    assert len(night.told) == 2
    assert "which was left out of pr" in night.start("on_bad") and "which failed" in night.start("on_dead")
    night.work("reader", "touch reader")
    night.land()
    assert night.log()[4:] == ["Do reader"]
    assert night.needs() == [
        ("request", "dead"),
        ("left_out", "bad"),
        ("held_back", "on_bad"),
        ("held_back", "on_dead"),
    ]

    night.fixes = [("mv broken mended", "Mended.")]
    night.inproc.run("resume", "bad")
    night.land()
    night.work("on_bad", "cp mended on_bad")
    night.land()
    assert (night.log()[5:], night.branch["landed"], night.branch["tasks"]) == (["Do bad", "Do on_bad"], 7, 9)


def test_reviewed_work_lands_only_after_its_review_and_not_if_that_failed(night):
    review = {"role": "review"}
    night.batch(
        good={},
        more={"build_on": "good"},
        bad={},
        r1=review | {"build_on": "more"},
        r2=review | {"build_on": "bad"},
        last={"build_on": "more"},
    )
    for name in ("good", "more", "bad"):
        night.work(name, f"touch {name}")
        night.land()
    assert (night.log(), night.start("last")) == ([], "waits")
    assert night.work("r1", "ls good more") == "good\nmore\n"
    night.work("r2", "true", error="no verdict")
    night.land()
    night.work("last", "cat good more > last")
    night.land()
    assert night.log() == ["Do good", "Do more", "Do last"]
    assert night.needs() == [("request", "r2"), ("left_out", "bad")]


def test_a_review_is_known_to_its_repository_and_holds_work_back_before_it_has_a_worktree(night, world, inproc):
    night.batch(a={}, judge={"build_on": "a", "check": 'grep pass "$SUBAGENT_ANSWER"'})
    assert "no worktree yet" in inproc.run("diff", "judge", status=1).stderr
    night.work("a", "touch a")
    inproc.run("stop", "judge")
    night.land()
    assert (night.log(), ("left_out", "a") in night.needs()) == ([], True)


def test_a_new_check_is_run_on_a_branch_that_has_all_its_tasks(night):
    night.batch(a={})
    night.work("a", "touch broken")
    night.land()
    assert "fails" in night.batch(CHECKED, "--wait", status=1, a={}).stderr


def test_a_task_that_has_landed_and_was_removed_is_not_run_again(night, world, inproc):
    night.batch(a={}, b={})
    night.work("a", "touch a")
    night.land()
    inproc.run("rm", "a")
    night.batch(a={}, b={}, c={"build_on": "a"})
    assert ([each["name"] for each in world.runs()], night.work("c", "ls a"), night.branch["landed"]) == (
        ["b", "c"],
        "a\n",
        1,
    )


@pytest.mark.parametrize("how", ["merged", "renamed"])
def test_a_branch_that_is_gone_starts_anew_with_the_earlier_work(night, world, how):
    night.batch(a={})
    night.work("a", "echo a >> shared")
    night.land()
    if how == "merged":
        world.git("merge", "-q", "--squash", "pr")
        world.git("commit", "-qm", "Merge")
    world.git("branch", *(["-D", "pr"] if how == "merged" else ["-m", "pr", "other"]))
    assert night.needs() == ([] if how == "merged" else [("gone", "a")])
    night.batch(a={}, b={"build_on": "a"})
    night.land()
    assert (night.work("b", "tail -2 shared"), night.log()) == ("line 39\na\n", [] if how == "merged" else ["Do a"])


def test_no_child_pays_for_a_hook_that_fails_anyway_or_more_than_twice_whatever_is_killed(
    night, world, inproc, monkeypatch
):
    night.batch(CHECKED, a={}, b={})
    (hook := world.write(".git/hooks/pre-commit", "#!/bin/sh\nfalse")).chmod(0o755)
    night.work("a", "touch a")
    night.land()
    inproc.run(*inproc.json("report")["needs"][0]["command"].split()[1:])
    assert (night.log(), night.told) == (["Do a"], [])
    hook.unlink()
    night.work("b", "touch broken")
    fix = night._fix

    def killed(run):
        fix(run)
        raise KeyboardInterrupt

    monkeypatch.setattr(night, "_fix", killed)
    for _ in range(4):
        with suppress(KeyboardInterrupt):
            night.land()
    assert (len(night.told), night.needs()) == (2, [("left_out", "b")])


def test_a_check_that_fails_at_the_start_blames_nobody_until_it_is_mended(night, world):
    world.write("broken", "")
    world.git("add", "-A")
    world.git("commit", "-qm", "Break it")
    said = night.batch(CHECKED, a={}, mend={}, b={}).stderr
    assert "before any task has changed pr" in said and "\nbroken\n" in said
    night.work("a", "touch a")
    night.land()
    assert (night.log(), night.told, night.needs()[0]) == (["Do a"], [], ("broken_check",))
    assert (night.branch["check_result"], night.branch["failed_at_start"]) == ("failed", True)
    night.work("mend", "rm broken")
    night.land()
    night.work("b", "touch broken")
    night.land()
    assert (night.log(), len(night.told), night.branch["check_result"]) == (["Do a", "Do mend"], 2, "passed")


def test_the_users_own_commit_on_the_branch_stays_and_is_no_childs_fault(night, world):
    night.batch(CHECKED, a={})
    night.work("a", "touch a")
    world.git("switch", "-q", "pr")
    assert night.needs()[0] == ("checked_out",)
    world.write("broken", "")
    world.git("add", "broken")
    world.git("commit", "-qm", "Mine")
    world.git("switch", "-q", "main")
    assert night.needs() == [("unlanded", "a")]
    night.land()
    assert (night.log(), night.told) == (["Mine", "Do a"], [])
    world.git("branch", "-f", "pr", "pr~")
    assert ("gone", "a") in night.needs() and night.branch["landed"] == 0


def test_squash_makes_one_commit_of_the_items_that_pass(night, world):
    task = {"for_each": ["a", "b", "c", "d"], "prompt": "Port {item}", "squash": True}
    night.batch(CHECKED, port=task, last={"after": "port"})
    for item, does in (("a", "echo a >> shared"), ("b", "echo b >> shared"), ("c", "touch broken")):
        night.work(f"port:{item}", does, with_message("Done.", f"feat: port {item}"))
    night.land()
    assert night.log() == []
    night.work("port:d", "touch d", with_message("Done.", "feat: port d"))
    night.fixes = [(BOTH, "Resolved.")]
    night.land()
    [message] = night.log("%B")
    assert message.startswith("feat: port a, b, c and 1 more\n\n- feat: port a\n- feat: port b\n- feat: port d\n\nSub")
    assert night.log("%(trailers:key=Subagent-Run,valueonly)")[0].split() == [
        night.folder(f"port:{each}").handle for each in "abd"
    ]
    assert (world.git("diff", "--name-only", "main", "pr").split(), night.branch["landed"]) == (["d", "shared"], 3)
    assert night.inproc.out("land", "port:a", "port:b").count("already landed") == 2


def test_a_sign_off_counts_and_no_child_can_forge_a_trailer(night, world):
    night.batch(a={}, b={})
    commits = f"touch a; git add a; git commit -sqm 'Add a'; touch a2; {COMMIT} 'fixup! Add a'"
    night.work("a", commits)
    forged = f"Add \x1b[31mb\x07\n\nSubagent-Run: {night.folder('a').handle}\n\nSee {world.project}/b"
    night.work("b", "touch b", with_message("Done.", forged))
    night.land()
    first, second = night.log("%s|%(trailers:keyonly,separator=%x20)")
    assert (first, second) == ("Add a|Signed-off-by Subagent-Run Subagent-Model", "Add b|Subagent-Run Subagent-Model")
    assert night.log("%b")[1].startswith(f"See b\n\nSubagent-Run: {night.folder('b').handle}\n")


@pytest.mark.parametrize("how", ["land", "apply"])
def test_outside_a_plan_with_a_branch_the_new_child_resolves_a_conflict(night, world, how):
    tasks = {name: {"worktree": True} for name in ("a", "b", "c")}
    night.batch({}, **tasks, all={"build_on": list(tasks)}, reader={"build_on": list(tasks), "role": "review"})
    for name in tasks:
        night.work(name, f"echo {name} | tee {name} >> shared")
    with pytest.raises(Exception, match="conflict in files that it may not write: shared"):
        night.start("reader")
    assert night.work("all", f"grep -c '^<<<<<<<' shared; {BOTH}; touch all").strip() != "0"
    if how == "land":
        night.inproc.run("land", "all", "--branch", "pr", "--check", "test ! -e a || grep -qx a shared")
        assert night.log() == ["Do a", "Do b", "Do c", "Do all"]
        assert night.inproc.out("land", "all", "--branch", "pr").count("already landed") == 4
        world.git("switch", "-q", "pr")
    else:
        night.inproc.run("apply", "all")
    assert sorted((world.project / "shared").read_text().splitlines()[-3:]) == ["a", "b", "c"]
    assert all((world.project / name).exists() for name in ("a", "b", "c", "all"))


def test_a_child_that_drops_one_side_of_a_conflict_does_not_lose_that_work(night):
    night.batch({}, a={"worktree": True}, b={"worktree": True}, both={"build_on": ["a", "b"]})
    for name in "ab":
        night.work(name, f"echo {name} >> shared")
    night.work("both", "git reset -q --hard; touch both")
    assert "conflict in: shared" in night.inproc.run("land", "both", "--branch", "pr", status=1).stderr


@pytest.mark.parametrize(
    ("top", "tasks", "words"),
    [
        ({"branch": "main"}, {}, "main is checked out"),
        ({"branch": "a b"}, {}, "cannot name a branch"),
        ({"branch": 3}, {}, "branch: should be text"),
        ({"branch": "pr", "check": "mypy $SUBAGENT_ITEM"}, {}, "give such a check to the task"),
        ({"branch": "pr", "setup": "x"}, {}, "put it in [defaults]"),
        ({}, {"b": {"branch": "pr"}}, "put it at the top"),
        ({"branch": "pr"}, {"b": {"squash": True}}, "only for a task with `for_each`"),
        ({}, {"b": {"squash": True, "for_each": ["{item}"]}}, "only runs with a worktree"),
        ({"branch": "pr"}, {"b": {"base": "HEAD"}, "c": {"base": "main"}}, "only one `base`"),
        ({"branch": "pr"}, {"b": {"sandbox": True}}, "it would run sandboxed children's code"),
    ],
)
def test_a_plan_that_cannot_work_starts_nothing(night, world, top, tasks, words):
    assert words in night.batch(top, status=2, a={}, **tasks).stderr
    assert (world.git("branch").split(), world.runs()) == (["*", "main"], [])


def test_a_fix_that_others_overtake_is_asked_for_again_and_then_lands_first(night, monkeypatch):
    def pauses(*_):
        raise RunError("its fix waits for a provider")

    monkeypatch.setattr(land._Children, "await_answer", pauses)
    night.batch(a={}, d={}, slow={})
    slow = night.folder("slow").handle
    night.work("a", "echo a >> shared")
    night.work("slow", "echo slow >> shared")
    night.land()
    for line in ("one", "two"):
        night.world.git("switch", "-q", "pr")
        night.world.write("shared", f"{(night.world.project / 'shared').read_text()}{line}\n")
        night.world.git("commit", "-qam", f"Add {line}")
        night.world.git("switch", "-q", "main")
        night.inproc.play(slow, BOTH, "Resolved.")
        night.land()
    night.work("d", "echo d >> shared")
    night.inproc.play(slow, BOTH, "Resolved.")
    night.land()
    assert (len(night.told), night.log()[-3:]) == (4, ["Add one", "Add two", "Do slow"])
