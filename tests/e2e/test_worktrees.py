import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.checkouts import edited, tree
from support.model import bash, call, calls, say
from support.parent import Parent
from support.shop import LINES
from support.world import until

from subagent_cli import RunError, Session


def test_six_children_edit_one_dirty_repository_and_a_conflict_changes_nothing(world, model):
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
            patch = world.run("diff", handle).stdout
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


def test_a_second_apply_brings_only_what_is_new(world, model):
    world.repository({"sub/a": "old\n"})
    (world.project / "sub/a").chmod(0o600)
    handle = edited(world, "echo new > a", "--cwd", "sub")
    assert world.json("apply", handle)["files"] == ["sub/a"]
    assert (world.project / "sub/a").stat().st_mode & 0o777 == 0o600
    world.write("sub/a", "the user's own\n")
    model.script("more", bash("touch b"), say("done"))
    world.run("send", handle, "--wait", "more")
    assert world.json("apply", handle)["files"] == ["sub/b"]
    assert (world.project / "sub/a").read_text() == "the user's own\n"


def test_apply_spares_ignored_files_and_undoes_a_failed_write(world, monkeypatch):
    world.repository({"a": "old", "folder/b": "old", "z": "old"})
    handle = edited(world, "echo new > a; rm -r folder; touch folder secret; mkdir m; touch m/n; echo new > z")
    world.write(".gitignore", "secret\n")
    secret = world.write("secret", "mine")
    assert "secret" in world.run("apply", handle, status=1).stderr
    secret.unlink()
    before, replace = tree(world.project), os.replace

    def failing(source, target):
        if str(target).endswith("/z"):
            raise OSError(28, "No space left on device", target)
        replace(source, target)

    with world.entered(), monkeypatch.context() as patch, pytest.raises(RunError, match="No space"):
        patch.setattr(os, "replace", failing)
        Session().get(handle).apply()
    assert tree(world.project) == before
    assert world.json("apply", handle)["files"] == ["a", "folder", "folder/b", "m/n", "secret", "z"]


def test_what_a_child_does_to_git_never_costs_the_user_uncommitted_work(world):
    world.repository({"a": "committed"})
    secret = world.write(".env", "mine")
    world.run("apply", edited(world, "echo .env > .gitignore; git rm --cached .env"))
    assert secret.read_text() == "mine"
    world.write("a", "dirty")
    assert world.json("apply", edited(world, "git reset --hard main; touch b"))["files"] == ["b"]
    assert (world.project / "a").read_text() == "dirty"


def test_work_that_no_merge_would_carry_is_refused_or_kept(world):
    world.repository({"a": LINES, ".gitattributes": "a merge=ours", ".gitignore": "scratch/"})
    world.git("config", "merge.ours.driver", "true")
    (world.project / "scratch").mkdir()
    assert "git ignores" in world.run("spawn", "x", "--worktree", "--cwd", "scratch", status=2).stderr
    (world.project / "module").mkdir()
    driven = edited(world, "echo theirs >> a")
    world.write("a", "ours\n" + LINES)
    assert world.json("rm", driven)["kept_worktree"]
    world.git("update-index", "--add", "--cacheinfo", f"160000,{world.git('rev-parse', 'HEAD')},module")
    assert "module" in world.run("apply", edited(world, "touch b module/new"), status=1).stderr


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
    resting = edited(world, "touch b")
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
    handle = edited(world, "cat a; touch b", "--base", "HEAD")
    assert model.requests[-1].results == ["committed"]
    assert "project words" in model.requests[-1].system
    world.run("rm", "--force", handle)
    assert world.git("for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert len(world.git("worktree", "list").splitlines()) == 1


def test_a_folder_without_a_repository_or_a_commit_is_refused_and_leaves_nothing(world):
    assert "needs a git repository" in world.run("spawn", "--worktree", "x", status=2).stderr
    world.git("init", "-q")
    assert "needs a commit" in world.run("spawn", "--worktree", "x", status=2).stderr
    world.repository({"a": ""})
    assert "not a commit" in world.run("spawn", "--worktree", "--base", "nonesuch", "x", status=2).stderr
    assert not world.state.exists()


def test_the_branch_guard(world):
    world.repository({"a": ""})
    plain, apart = world.idle(), edited(world, "touch b")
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


def test_prune_clears_away_a_spawn_that_was_killed_halfway(world):
    world.repository({"a.txt": "a\n", ".gitattributes": "a.txt filter=gate\n"})
    reached = world.root / "reached"
    world.git("config", "filter.gate.smudge", f"touch {reached}; exec sleep 600")
    world.start("spawn", "--worktree", "task")
    until(reached.exists)
    for process in world.processes():
        process.kill()
    assert world.json("list") == []
    (draft,) = world.state.glob("sessions/shell/.new-*")
    world.run("prune", "--older-than", "0")
    assert draft.exists(), "it might still be spawning"
    os.utime(draft, (0, 0))
    world.run("prune")
    assert [
        path for pattern in ("sessions/shell/.*", "handles/*", "worktrees/*") for path in world.state.glob(pattern)
    ] == []
    assert len(world.git("worktree", "list").splitlines()) == len(world.git("for-each-ref").splitlines()) == 1


def test_a_branch_in_the_way_or_an_old_git_is_refused_before_any_work(world):
    world.repository({"a": "a\n"})
    world.git("branch", "subagent")
    assert "rename that one" in world.run("spawn", "--worktree", "task", status=2).stderr
    script = f'#!/bin/sh\ncase "$*" in *version) echo git version 2.34.1;; *) exec {shutil.which("git")} "$@";; esac\n'
    world.write(world.root / "bin/git", script).chmod(0o755)
    older = {"PATH": f"{world.root}/bin:{world.env['PATH']}"}
    assert "needs git 2.38" in world.run("spawn", "--worktree", "task", env=older, status=2).stderr


def test_a_dry_prune_names_the_worktree_that_it_would_keep(world, model):
    world.repository({"a": "a\n"})
    model.script("task", bash("echo more >> a"))
    world.run("stop", handle := world.idle("task", "--worktree"))
    kept = world.json("prune", "--older-than", "0", "--dry-run")["kept_worktree"]
    assert kept == world.status(handle)["worktree"] == world.json("prune", "--older-than", "0")["kept_worktree"]


def test_a_run_whose_repository_has_moved_is_removed_and_its_worktree_kept(world, model):
    world.repository({"a": ""})
    handle = edited(world, "echo work > work")
    world.project.rename(world.root / "moved")
    kept = world.json("rm", handle, cwd=world.root)["kept_worktree"]
    assert (world.root / kept / "work").read_text() == "work\n"
