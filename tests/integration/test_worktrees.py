"""`apply`, `rm` and `prune` of worktree runs, and what `spawn --worktree` refuses."""

import os
import shutil

import pytest
from support.checkouts import edited, tree
from support.shop import LINES
from support.world import until

from subagent_cli import RunError, Session


def test_a_second_apply_brings_only_what_is_new(world, inproc):
    world.repository({"sub/a": "old\n"})
    (world.project / "sub/a").chmod(0o600)
    handle = edited(inproc, "echo new > a", "--cwd", "sub")
    assert inproc.json("apply", handle)["files"] == ["sub/a"]
    assert (world.project / "sub/a").stat().st_mode & 0o777 == 0o600
    world.write("sub/a", "the user's own\n")
    inproc.follow_up(handle, "more", does="touch b")
    assert inproc.json("apply", handle)["files"] == ["sub/b"]
    assert (world.project / "sub/a").read_text() == "the user's own\n"


def test_apply_spares_ignored_files_and_undoes_a_failed_write(world, inproc, monkeypatch):
    world.repository({"a": "old", "folder/b": "old", "z": "old"})
    handle = edited(inproc, "echo new > a; rm -r folder; touch folder secret; mkdir m; touch m/n; echo new > z")
    world.write(".gitignore", "secret\n")
    secret = world.write("secret", "mine")
    assert "secret" in inproc.run("apply", handle, status=1).stderr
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
    assert inproc.json("apply", handle)["files"] == ["a", "folder", "folder/b", "m/n", "secret", "z"]


def test_what_a_child_does_to_git_never_costs_the_user_uncommitted_work(world, inproc):
    world.repository({"a": "committed"})
    secret = world.write(".env", "mine")
    inproc.run("apply", edited(inproc, "echo .env > .gitignore; git rm --cached .env"))
    assert secret.read_text() == "mine"
    world.write("a", "dirty")
    assert inproc.json("apply", edited(inproc, "git reset --hard main; touch b"))["files"] == ["b"]
    assert (world.project / "a").read_text() == "dirty"


def test_work_that_no_merge_would_carry_is_refused_or_kept(world, inproc):
    world.repository({"a": LINES, ".gitattributes": "a merge=ours", ".gitignore": "scratch/"})
    world.git("config", "merge.ours.driver", "true")
    (world.project / "scratch").mkdir()
    assert "git ignores" in inproc.run("spawn", "x", "--worktree", "--cwd", "scratch", status=2).stderr
    (world.project / "module").mkdir()
    driven = edited(inproc, "echo theirs >> a")
    world.write("a", "ours\n" + LINES)
    assert inproc.json("rm", driven)["kept_worktree"]
    world.git("update-index", "--add", "--cacheinfo", f"160000,{world.git('rev-parse', 'HEAD')},module")
    assert "module" in inproc.run("apply", edited(inproc, "touch b module/new"), status=1).stderr


def test_a_folder_without_a_repository_or_a_commit_is_refused_and_leaves_nothing(world, inproc):
    assert "needs a git repository" in inproc.run("spawn", "--worktree", "x", status=2).stderr
    world.git("init", "-q")
    assert "needs a commit" in inproc.run("spawn", "--worktree", "x", status=2).stderr
    world.repository({"a": ""})
    assert "not a commit" in inproc.run("spawn", "--worktree", "--base", "nonesuch", "x", status=2).stderr
    assert not world.state.exists()


def test_prune_clears_away_a_spawn_that_was_killed_halfway(world, inproc):
    world.repository({"a.txt": "a\n", ".gitattributes": "a.txt filter=gate\n"})
    reached = world.root / "reached"
    world.git("config", "filter.gate.smudge", f"touch {reached}; exec sleep 600")
    world.start("spawn", "--worktree", "task")
    until(reached.exists)
    for process in world.processes():
        process.kill()
    assert world.runs() == []
    (draft,) = world.state.glob("sessions/shell/.new-*")
    door = world.write(world.state / "locks/abcdef.sock", "")
    inproc.run("prune", "--older-than", "0")
    assert draft.exists() and door.exists(), "it might still be spawning"
    for path in (draft, door):
        os.utime(path, (0, 0))
    inproc.run("prune")
    patterns = ("sessions/shell/.*", "handles/*", "worktrees/*", "locks/*.sock")
    assert [path for pattern in patterns for path in world.state.glob(pattern)] == []
    assert len(world.git("worktree", "list").splitlines()) == len(world.git("for-each-ref").splitlines()) == 1


def test_a_branch_in_the_way_or_an_old_git_is_refused_before_any_work(world, inproc):
    world.repository({"a": "a\n"})
    world.git("branch", "subagent")
    assert "rename that one" in inproc.run("spawn", "--worktree", "task", status=2).stderr
    script = f'#!/bin/sh\ncase "$*" in *version) echo git version 2.34.1;; *) exec {shutil.which("git")} "$@";; esac\n'
    world.write(world.root / "bin/git", script).chmod(0o755)
    older = {"PATH": f"{world.root}/bin:{world.env['PATH']}"}
    assert "needs git 2.38" in inproc.run("spawn", "--worktree", "task", env=older, status=2).stderr


def test_a_dry_prune_names_the_worktree_that_it_would_keep(world, inproc):
    world.repository({"a": "a\n"})
    inproc.run("stop", handle := edited(inproc, "echo more >> a"))
    kept = inproc.json("prune", "--older-than", "0", "--dry-run")["kept_worktree"]
    assert kept == world.status(handle)["worktree"] == inproc.json("prune", "--older-than", "0")["kept_worktree"]


def test_a_run_whose_repository_has_moved_is_removed_and_its_worktree_kept(world, inproc):
    world.repository({"a": ""})
    handle = edited(inproc, "echo work > work")
    world.project.rename(world.root / "moved")
    kept = inproc.json("rm", handle, cwd=world.root)["kept_worktree"]
    assert (world.root / kept / "work").read_text() == "work\n"
