"""Worktree runs that earlier releases stored, with their repository, go on working."""

import shutil

import pytest
from support.installation import Installation
from support.model import bash, say
from support.stored import collect, unpack_repository

from subagent_cli.store.codec import FORMAT


@pytest.mark.parametrize("version", range(2, FORMAT))
def test_landing_and_work_go_on_from_where_they_were(world, model, version):
    unpack_repository(world, version)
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
