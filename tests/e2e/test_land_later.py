"""What becomes of landed and fixed work as the branch, the worktree and the run go on changing."""

import pytest
from support.landing import COMMIT, child, repository, results, subjects  # noqa: F401
from support.model import bash, call, fail, say


def follow_up(world, name, command):
    world.model.script(f"then {command}", bash(command), say(f"Did more of {name}"))
    world.run("send", name, "--wait", f"then {command}")


def files(world, branch="pr"):
    return world.git("diff", "--name-only", "main", branch).split()


def test_a_fix_keeps_late_writes_and_the_set_up_and_commits_nothing_that_was_ignored(world, model):
    world.write(".gitignore", "*.log\nsecret\n")
    handle = child(world, "one", "touch wrong secret", "--setup", "echo local >> shared")
    world.run("wait", handle)
    worktree = world.status(handle)["worktree"]
    world.write(f"{worktree}/.git/index.lock", "")
    model.script("could not land", bash("grep -q local shared && mv wrong right"), say("Fixed"))
    result = world.run("land", "one", "--branch", "pr", "--fix", "--check", f"touch {worktree}/late; ! ls wrong")
    assert files(world) == ["late", "right"]
    assert "but they do not land: shared" in result.stderr


def test_fixed_work_goes_only_where_the_branch_has_gone(world, model):
    world.run("wait", child(world, "one", "touch first"))
    results(world, "one")
    follow_up(world, "one", "touch wrong")
    model.script("could not land", bash("mv wrong second"), say("Fixed"))
    assert results(world, "one", "--fix", "--check", "! ls wrong") == {"one": "landed"}
    world.git("branch", "other")
    for arguments in (["apply", "one"], ["land", "one", "--branch", "other"]):
        assert "needs that commit's changes to: first" in world.run(*arguments, status=1).stderr
    world.git("merge", "-q", "pr~")
    assert world.json("apply", "one")["files"] == ["second"]


def test_a_fix_says_what_git_could_not_mark_and_spares_a_run_at_its_limit(world, model):
    child(world, "deletes", "rm shared")
    child(world, "edits", "echo more >> shared")
    spent = child(world, "spent", "echo other > shared", "--max-cost", "0.02")
    world.run("wait", "--all")
    before = world.out("diff", spent)
    result = world.run("land", "--all", "--branch", "pr", "--fix", status=1)
    assert "could not mark the conflict in shared" in model.asked("could not land")[0].prompts[-1]
    assert "git could not merge shared" in result.stderr
    assert "not sent back to be fixed, since it reached --max-cost" in result.stderr
    assert world.out("diff", spent) == before


def test_landed_means_on_that_branch_now(world):
    world.run("wait", child(world, "one", "touch first"))
    results(world, "one")
    follow_up(world, "one", "touch second")
    world.run("land", "one", "--branch", "other")
    world.git("commit", "-q", "--allow-empty", "-m", "Theirs")
    world.git("rebase", "-q", "main", "pr")
    world.git("switch", "-q", "main")
    assert (results(world, "one"), files(world)) == ({"one": "landed"}, ["first", "second"])
    world.git("branch", "-D", "pr", "other")
    assert world.json("report")["runs"][0]["landed"] == "no"
    assert world.json("rm", "one")["kept_worktree"]


def test_taking_back_what_landed_is_work_too(world):
    for name in ("applied", "removed"):
        world.run("wait", child(world, name, f"touch {name}"))
        results(world, name)
        follow_up(world, name, f"rm {name}")
    assert world.json("rm", "removed")["kept_worktree"]
    world.git("merge", "-q", "pr")
    assert world.json("apply", "applied")["files"] == ["applied"]


def test_history_holds_neither_the_users_uncommitted_work_nor_their_commits_twice(world):
    world.write("private", "")
    first = child(world, "first", "true")
    world.run("wait", child(world, "second", "touch second", "--base", f"subagent/{first}"))
    assert (results(world, "second"), subjects(world)) == ({"second": "landed"}, ["second: Did second"])
    world.git("add", "private")
    world.git("commit", "-qm", "Theirs")
    world.run("wait", child(world, "old", f"touch old; {COMMIT} Mine; git rebase main", "--base", "main~"))
    world.run("land", "old", "--branch", "rebased")
    assert world.git("show", "--format=%B", "--name-only", "rebased").split()[::3] == ["Mine", "old"]
    assert world.git("rev-parse", "rebased~") == world.git("rev-parse", "main")


def test_an_ignored_file_that_the_child_wrote_is_named(world, model):
    model.script("task", call("write", path="notes.log", content="x"), bash("touch built.log code"))
    world.run("wait", handle := world.spawn("task", "--worktree"))
    for arguments in (["land", handle, "--branch", "pr"], ["apply", handle]):
        assert "git ignores: built.log, notes.log. To get" in world.run(*arguments).stderr


def test_a_failed_review_holds_back_every_way_in_and_a_stale_one_is_named(world):
    child(world, "core", "touch core")
    child(world, "api", "touch api", "--build-on", "core")
    child(world, "yes", "true", "--build-on", "core")
    child(world, "no", "true", "--build-on", "core", "--check", "false", "--max-fixes", "0")
    world.run("wait", "--all", status=1)
    assert "only together with" in results(world, "--all", status=1)["core"]
    assert world.git("branch", "--list", "pr") == ""
    follow_up(world, "core", "touch unseen")
    assert "yes saw it" in world.run("land", "yes", "--branch", "pr").stderr


@pytest.mark.parametrize("force", [[], ["--force"]])
def test_removing_a_run_does_not_make_its_broken_turn_landable(world, model, force):
    child(world, "core", "touch core")
    world.run("wait", child(world, "api", "touch api", "--build-on", "core"))
    model.script("more", bash("touch half"), fail())
    world.run("send", "core", "--wait", "more", status=1)
    world.run("rm", *force, "core")
    found = results(world, "api", status=0 if force else 1)
    assert files(world) == ["api", "core"] if force else "had not completed" in found[None]


def test_one_runs_broken_set_up_holds_back_no_other(world):
    child(world, "good", "touch good")
    child(world, "bad", "true", "--setup", "false")
    world.run("wait", "--all", status=1)
    assert results(world, "--all", "--check", "true", status=1)["good"] == "landed"
    assert "resume it" in world.run("rm", "bad", status=1).stderr
