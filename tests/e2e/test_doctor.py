import shutil
import sys

import pytest

pytestmark = pytest.mark.installed


def test_a_healthy_machine(world):
    checks = {check["name"]: check for check in world.json("doctor")}
    assert checks.keys() >= {"tmux", "node", "pi", "model", "rg", "fd", "config", "state", "bridge"}
    assert all(check["ok"] for check in checks.values() if check["required"])


def test_each_failure_has_a_fix(world):
    world.config("typo = 1")
    checks = world.json("doctor", env={"PATH": "/nowhere"}, status=1)
    failed = {check["name"] for check in checks if not check["ok"] and check["fix"]}
    assert failed >= {"tmux", "node", "pi", "git", "model", "rg", "fd", "config"}
    (world.agent / "models.json").unlink()
    assert "FAIL model" in world.out("doctor", status=1)


def pi_with(world, source):
    """Pi, after an extension that takes something away."""
    extension = world.write(world.root / "first.ts", f"{source}; export default () => {{}}")
    program = world.write(world.root / "other/pi", f'#!/bin/sh\nexec {shutil.which("pi")} -e {extension} "$@"')
    program.chmod(0o755)
    world.env["SUBAGENT_PI"] = str(program)


def bridge(world):
    return next(each for each in world.json("doctor", status=None) if each["name"] == "bridge")


def test_what_pi_lacks_is_named(world):
    pi_with(world, 'import { Agent } from "@earendil-works/pi-agent-core"; delete Agent.prototype.followUp')
    assert "no Agent.followUp" in world.run("spawn", "--wait", "x").stderr
    check = bridge(world)
    assert (check["required"], "no Agent.followUp" in check["detail"]) == (False, True)


def test_a_run_is_refused_where_a_promise_rests_on_what_pi_lacks(world, model):
    pi_with(world, 'process.versions.bun = "1.5.0"')
    world.repository({"a": ""})
    assert world.run("spawn", "--wait", "x").stdout == "re: x\n"
    for option in ("--worktree", *(["--sandbox"] if sys.platform == "linux" else [])):
        assert "npm install -g" in world.run("spawn", "--wait", "y", option, status=1).stderr
    assert ("compiled binary" in bridge(world)["fix"], len(model.requests)) == (True, 1)
