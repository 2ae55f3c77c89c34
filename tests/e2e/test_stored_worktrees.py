"""Worktree runs that earlier releases stored, with their repository, open whole."""

import json
import os
import shutil
import tarfile
from contextlib import suppress

import pytest
from support.installation import Installation
from support.model import bash, say
from support.paths import STORED

from subagent_cli import Session
from subagent_cli.store.codec import FORMAT
from subagent_cli.worktrees import adoption


def unpack(world, version):
    """The fixture has `@ROOT@` for the folder in which it was written. Returns each run's diff, as it was then."""
    with tarfile.open(STORED / f"format-{version}/repository.tar.xz") as tar:
        tar.extractall(world.root, filter="fully_trusted")
    for path in (each for folder in (world.state, world.project) for each in folder.rglob("*")):
        if path.is_symlink() and "@ROOT@" in (target := os.readlink(path)):
            path.unlink()
            path.symlink_to(target.replace("@ROOT@", str(world.root)))
        elif path.is_file() and b"@ROOT@" in (data := path.read_bytes()):
            path.write_bytes(data.replace(b"@ROOT@", os.fsencode(world.root)))
    world.env["SUBAGENT_SESSION"] = "old"
    diffs = json.loads((STORED / f"format-{version}/diffs.json").read_text())
    return {name: diff for name, diff in diffs.items() if name != "confined" or shutil.which("bwrap")}


def collect(world):
    world.git("reflog", "expire", "--expire=now", "--all")
    world.git("gc", "-q", "--prune=now")


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_each_run_has_the_work_that_it_had(world, version, moved):
    diffs = unpack(world, version)
    if moved:
        world.project = world.project.rename(world.root / "moved")
    with world.entered():
        session = Session()
        session.prune("999d", all_sessions=True)
        # In format 2, a child has made the branch `side` in the user's repository.
        assert "private" not in world.git("log", "--all", "--name-only", "--ignore-missing", "^side")
        collect(world)
        assert {name: session.get(name).diff().decode().removesuffix("\n") for name in diffs} == diffs
        assert session.get("unapplied").status().ignored_files == ["report.log"]
        assert session.get("half-applied").apply() == ["applied-second"]
        assert session.get("unapplied").apply() == ["committed", "loose"]
        [kept] = session.kept_worktrees(all_sessions=True)
        session.delete_worktree(kept)
        for run in session.runs():
            run.remove(force=True)
    assert {*world.git("for-each-ref", "--format=%(refname:short)").split()} <= {"main", "pr", "side"}
    left = [world.project / ".git/subagent", *world.project.glob(".git/worktrees/*"), *world.state.glob("support/*")]
    assert [path for path in left if path.exists()] == []


@pytest.mark.parametrize("version", range(2, FORMAT + 1))
def test_landing_and_work_go_on_from_where_they_were(world, model, version):
    unpack(world, version)
    rows = {row["name"]: row["landed"] for row in world.json("report")["runs"]}
    assert (rows["packed:b"], rows["half-landed"], rows["packed:a"]) == ("landed", "no", "no")
    if version == 2:  # The child made that in the user's repository.
        world.git("branch", "-D", "side")
    collect(world)
    assert "uncommitted\n" not in world.git("log", "-p", "--exclude=subagent/*", "--branches")
    model.script("more", bash("cat scores.log; git log -1 --format=%s; echo more >> packed-a"), say("Did more"))
    world.run("send", "packed:a", "--wait", "more")
    assert model.requests[-1].results[-1].split() == ["7", "Pack", "a"]
    world.run("land", "half-landed", "built", "packed:a", "packed:b", "--branch", "pr")
    landed = ["base", "built", "landed-first", "landed-second", "packed-a", "packed-b"]
    assert world.git("diff", "--name-only", "main", "pr").split() == landed
    model.script("unfinished rebase", bash("git rebase --abort; cat lock"), say("Gave up"))
    model.script("job cut b.", bash("cat private"), say("Read it"))
    world.run("resume", "--all")
    world.run("wait", "cut:a", "cut:b")
    assert (model.asked("job cut b.")[-1].results, world.out("diff", "cut:a")[-2:]) == (["untracked\n"], "+y")
    if shutil.which("bwrap"):
        model.script("pop", bash("git stash pop -q; cat lock; git log -1 --format=%s"), say("Popped"))
        world.run("send", "confined", "--wait", "pop")
        assert model.requests[-1].results[-1].split() == ["1", "stashed", "Confined"]


@pytest.mark.parametrize("step", ["_relink_submodules", "remove_folder", "branch.show_commits"])
def test_a_conversion_that_is_cut_off_is_done_again(world, monkeypatch, step):
    diffs = unpack(world, 2)

    def dying(*_):
        raise KeyboardInterrupt

    with world.entered():
        for name, diff in diffs.items():
            with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
                patch.setattr(f"{adoption.__name__}.{step}", dying)
                Session().get(name).diff()
            assert Session().get(name).diff().decode().removesuffix("\n") == diff


def test_a_live_worker_of_the_release_is_seen_out_or_named(world, model):
    world.repository({"a": ""})
    world.git("clone", "-q", ".", lib := world.root / "lib")
    world.git("config", "--global", "protocol.file.allow", "always")
    world.git("submodule", "-q", "add", lib, "lib")
    world.git("commit", "-qm", "A submodule")
    world.write("private", "mine")
    (installation := Installation(world)).put_released()
    model.script("task", bash("git submodule -q update --init; touch b"), say("Done"))
    resting, (busy, reply) = world.idle("task", "--worktree"), world.busy("long", "--worktree")
    installation.put_todays()
    assert f"subagent stop {busy} && subagent resume {busy}" in world.run("diff", busy, status=1).stderr
    reply.release()
    world.run("wait", busy)
    assert [world.json("apply", handle)["files"] for handle in (resting, busy)] == [["b"], []]
    model.script("more", bash("git status --short; git -C lib log --format=%s"), say("Done"))
    world.run("send", resting, "--wait", "more")
    assert model.requests[-1].results[-1] == "?? b\nThe first commit\n"
    assert "private" not in world.git("log", "--all", "--name-only")
