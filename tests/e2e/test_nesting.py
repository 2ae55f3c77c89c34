from support.approvals import asks
from support.model import bash, calls, say
from support.world import until


def test_a_child_waits_for_its_own_children_on_a_single_slot(world, model):
    world.config("[limits]\nparallel = 1\ndepth = 2")
    model.script(
        "outer", bash("subagent spawn --name kid inner; subagent spawn other; subagent wait --all"), say("done")
    )
    model.script("inner", bash("subagent spawn deeper"), say("inner answer"))
    handle = world.idle("outer", "--name", "top")
    result = model.asked("outer")[-1].results[0]
    assert "inner answer" in result
    assert "re: other" in result
    assert "cannot spawn" in model.asked("inner")[-1].results[0]
    assert "<name>subagent</name>" in model.asked("outer")[0].system
    assert "<name>subagent</name>" not in model.asked("inner")[0].system
    assert [line.split()[1] for line in world.out("list").splitlines()] == ["NAME", "top", "└─kid", "└─"]
    world.run("stop", handle)
    assert [run["state"] for run in world.runs()] == ["stopped"] * 3
    assert "resume that first" in world.run("resume", "kid", status=1).stderr
    assert not world.sessions()


def test_a_child_cannot_give_more_than_it_has(world, inproc, model):
    world.config("[limits]\ndepth = 2")
    sibling = inproc.stored()
    tries = ["--tools write", "--role explore", "--max-cost 9", "--session other", "-e builtin:mcp"]
    commands = [f"subagent spawn x {flags}" for flags in tries]
    commands += ["subagent resume $SUBAGENT_RUN --max-cost 9", f"subagent send {sibling} x"]
    commands += [f"subagent rm {sibling}", "subagent spawn --name kid inner; subagent resume kid --max-cost 9"]
    script = "; ".join(f"{command}; echo status $?" for command in commands)
    model.script("outer", calls(bash(script)), say("done"))
    model.script("inner", bash("touch escaped"))
    handle = world.spawn("outer", "--tools", "bash,read", "--ask", "bash", "--max-cost", "1")
    world.run("approve", handle, "--request", asks(world, handle, script))
    world.run("wait", handle)
    assert model.asked("outer")[-1].results[0].count("status 2") == len(commands)
    asks(world, "kid", "touch escaped")
    assert model.asked("inner")[0].tools == ["bash", "read"]
    assert world.status("kid").items() >= {"parent": handle, "session": "shell"}.items()
    world.run("rm", handle)
    until(lambda: not world.sessions())
    assert world.status(sibling)["state"] == "idle"
    assert not (world.project / "escaped").exists()
