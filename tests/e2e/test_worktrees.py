import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.checkouts import edited, edited_through_pi, tree
from support.model import bash, call, calls, say
from support.parent import Parent
from support.shop import LINES

pytestmark = pytest.mark.usefixtures("no_python")


def test_six_children_edit_one_dirty_repository_and_a_conflict_changes_nothing(world, inproc, model):
    world.repository({"shared": LINES, "gone": "x", "moved": LINES * 2, "tool": "x", ".gitignore": "*.log\n"})
    world.write("shared", LINES + "dirty\n")
    world.write("staged", "staged")
    world.git("add", "staged")
    world.write("untracked", "mine\n")
    world.write("ignored.log", "x")
    world.write(".git/hooks/post-checkout", f"#!/bin/sh\ntouch {world.root}/hooked").chmod(0o755)
    world.git("config", "commit.gpgsign", "true")
    before = tree(world.project)
    edit = lambda old, new: call("edit", path="shared", edits=[{"oldText": f"{old}\n", "newText": f"{new}\n"}])  # noqa: E731
    commit = "git -c user.name=a -c user.email=a@b -c commit.gpgsign=false commit -qam x"
    work = [
        edit("line 5", "five"),
        edit("line 30", "thirty"),
        bash(f"rm gone; git mv moved renamed; {commit}; chmod +x tool"),
        bash(r"mkdir new; printf '\0\377' > 'new/bin ary'; ln -s tool link"),
        bash("test ! -e ignored.log && cat staged >> untracked"),
        calls(edit("line 5", "FIVE"), bash("touch also")),
    ]
    holds = [say("done", held=True) for _ in work]
    for number, (reply, last) in enumerate(zip(work, holds, strict=True)):
        model.script(f"job {number}", reply, last)
    with ThreadPoolExecutor(6) as pool:
        handles = list(pool.map(lambda number: world.spawn("--worktree", f"job {number}"), range(6)))
        for last in holds:
            last.wait()
        assert "in a turn" in world.run("apply", handles[0], status=1).stderr
        for last in holds:
            last.release()
        world.run("wait", *handles)
        assert tree(world.project) == before
        assert not (world.root / "hooked").exists()
        for handle in handles:
            patch = inproc.run("diff", handle).stdout
            assert "dirty" not in patch
            world.git("apply", "--check", input=patch)
        assert "moved => renamed" in world.out("diff", "--stat", handles[2])
        list(pool.map(lambda handle: world.run("apply", handle), handles[:5]))
    project = world.project
    assert (project / "shared").read_text() == LINES.replace("line 5\n", "five\n").replace(
        "line 30", "thirty"
    ) + "dirty\n"
    assert ((project / "new/bin ary").read_bytes(), (project / "untracked").read_text()) == (b"\0\xff", "mine\nstaged")
    assert (os.access(project / "tool", os.X_OK), os.readlink(project / "link")) == (True, "tool")
    assert [(project / name).exists() for name in ("gone", "moved", "renamed")] == [False, False, True]
    applied = tree(project)
    assert applied[project / ".git/index"] == before[project / ".git/index"]
    assert "conflict in: shared" in world.run("apply", handles[5], status=1).stderr
    assert tree(project) == applied
    kept = world.status(handles[5])["worktree"]
    assert kept in world.run("rm", *handles).stderr
    assert world.git("branch", "--format=%(refname:short)").split() == ["main", f"subagent/{handles[5]}"]
    assert list((world.state / "worktrees").iterdir()) == [Path(kept)]


def test_a_child_that_answers_in_mid_rebase_is_told_to_finish_and_its_branch_blocks_nothing(world, model):
    world.repository({"a": "old\n"})
    commit = "git add -A; git -c user.name=a -c user.email=a@b commit -qm"
    work = f"git switch -c side; echo 1 > a; {commit} A; git switch -c mine main; echo 2 > a; touch b; {commit} B"
    model.script("task", bash(f"{work}; git rebase side"), say("Done"))
    model.script("has an unfinished rebase", bash("git rebase --abort; git branch -D side"), say("Really done"))
    turn = world.json("spawn", "--worktree", "--wait", "task")
    assert (turn["turn"], turn["text"].endswith("Really done"), turn["warnings"]) == (1, True, [])
    world.run("stop", handle := turn["handle"])
    world.run("resume", handle)
    model.script("again", bash("git switch -c x; git bisect start"), *[say("Done")] * 3)
    result = world.run("send", handle, "--wait", "again", status=1)
    assert ("check_failed: the worktree has an unfinished bisection" in result.stderr, "now on" in result.stderr) == (
        True,
        False,
    )


def test_rm_after_a_wait_keeps_an_ignored_report_and_names_the_command_that_fetches_it(world, model):
    world.repository({".gitignore": "reports/\n"})
    model.script("task", call("write", path="reports/audit.md", content="findings"), say("Done"))
    said = world.run("spawn", "--worktree", "--wait", "--rm", "task").stderr
    world.run(*said.partition("reports/audit.md. To get those, run `subagent ")[2].partition("`")[0].split())
    assert (world.project / "reports/audit.md").read_text() == "findings"


def test_a_live_run_follows_its_repository_to_a_new_place(world, model):
    world.repository({"a": ""})
    resting = edited_through_pi(world, "touch b")
    model.script("long", bash("touch c"), last := say("Done", held=True))
    busy = world.spawn("long", "--worktree")
    last.wait()
    world.project = world.project.rename(world.root / "moved")
    last.release()
    assert f"run `subagent resume {busy}` from its new place" in world.run("wait", busy, status=1).stderr
    world.run("resume", busy)
    assert world.out("wait", busy) == "Done"
    model.script("more", bash("git log --format=%s"), say("Done"))
    world.run("send", resting, "--wait", "more")
    assert model.requests[-1].results[-1] == "The first commit\n"
    assert [world.json("apply", handle)["files"] for handle in (resting, busy)] == [["b"], ["c"]]


def test_base_trust_and_forced_removal(world, model):
    world.repository({"a": "committed", ".pi/APPEND_SYSTEM.md": "project words", ".pi/settings.json": {}})
    world.write("a", "dirty")
    world.write(world.agent / "trust.json", {str(world.project): True})
    handle = edited_through_pi(world, "cat a; touch b", "--base", "HEAD")
    assert model.requests[-1].results == ["committed"]
    assert "project words" in model.requests[-1].system
    world.run("rm", "--force", handle)
    assert world.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert len(world.git("worktree", "list").splitlines()) == 1


def test_the_branch_guard(world, inproc):
    world.repository({"a": ""})
    plain, apart = inproc.stored(), edited(inproc, "touch b")
    world.git("switch", "-qc", "other")
    assert "was on main, and is now on other" in world.run("send", plain, "--wait", "x").stderr
    world.run("stop", plain)
    for command in (["resume", plain], ["apply", apart]):
        assert "was on main, and is now on other" in world.run(*command, status=1).stderr
        world.run(*command, "--rebind")
        world.run(*command)


def test_a_returning_parent_leaves_a_run_on_another_branch_interrupted(world):
    world.repository({"a": ""})
    parent = Parent(world)
    handle, _ = parent.busy()
    parent.quit()
    world.git("switch", "-qc", "other")
    Parent(world, width=200).screen.shows("is now on other")
    assert world.status(handle)["state"] == "interrupted"
