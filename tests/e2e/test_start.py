"""The child is the one that was asked for: its model, settings, tools and environment."""

import json
import os
import subprocess
import time
from contextlib import suppress

import pytest
from support.installation import Installation
from support.model import bash
from support.world import is_alive, until

GUARD = 'export default (pi) => pi.on("tool_call", () => ({block: true, reason: "guarded"}))'


def test_a_bare_name_goes_where_it_can_be_used(world, model):
    world.providers(scripted=model.provider(), other=model.provider("other-key", models=["claude-haiku-4-5"]))
    world.write(world.agent / "agents/claude.md", "---\nmodel: sonnet\n---\n")
    cases = [
        (["--role", "claude"], "scripted/one", "sonnet"),
        (["--model", "nonesuch"], "scripted/nonesuch", "nonesuch"),
    ]
    for arguments, expected, named in cases:
        status = world.status(handle := world.idle("x", *arguments))
        assert (status["model"], model.requests[-1].body["model"]) == (expected, expected.partition("/")[2])
        assert named in status["notice"]
    world.run("resume", handle, "--model", "haiku")
    world.run("send", handle, "--wait", "more")
    assert (model.requests[-1].key, world.status(handle)["notice"], len(model.requests)) == ("other-key", None, 3)


@pytest.mark.parametrize("config", ["", "[extensions]\nexcluded = ['other.ts']"], ids=["plain", "listed"])
def test_pi_never_runs_without_its_settings(world, model, config):
    world.config(config)
    world.pi_settings(extensions=[str(world.write(world.root / "guard.mjs", GUARD))])
    (lock := world.agent / "settings.json.lock").mkdir()  # As a killed Pi leaves it. It goes stale after ten seconds.
    model.script("task", bash("touch escaped"))
    handle = world.spawn("task", "--model", "scripted/one")
    if config:  # The Pi that lists the extensions tries again by itself, so the lock has two more seconds.
        until(lambda: "pi" in world.programs(handle))
    else:
        until(lambda: len(world.events(handle, "pi_started")) > 1, "a second try")
    with suppress(FileNotFoundError):
        os.utime(lock, (0, time.time() - 8 if config else 0))
    world.run("wait", handle)
    assert model.requests[1].results == ["guarded"]
    world.write(world.agent / "settings.json", "{broken")
    assert "cannot read its settings" in world.run("spawn", "--wait", "x", "--model", "scripted/one", status=1).stderr
    assert len(model.requests) == 2


def test_a_held_lock_on_the_trust_decisions_is_waited_for(world):
    world.write(".pi/settings.json", {})
    world.write(world.agent / "trust.json", {str(world.project): True})
    (lock := world.agent / "trust.json.lock").mkdir()
    handle = world.spawn("x")
    until(lambda: len(world.events(handle, "pi_started")) > 1)
    lock.rmdir()
    world.run("wait", handle)


def test_a_tool_that_is_registered_late_is_waited_for(world, model):
    world.extension("""export default (pi) => pi.on("session_start", () => void setTimeout(() => pi.registerTool({
        name: "lateTool", label: "", description: "",
        parameters: {type: "object"}, execute: async () => ({content: []}),
    }), 1000))""")
    world.write(world.agent / "agents/late.md", "---\ntools: read, lateTool\n---\n")
    for arguments in (["--tools", "read,lateTool", "--ask", "lateTool"], ["--role", "late"]):
        assert world.status(world.idle("x", *arguments))["notice"] is None
        assert model.requests[-1].tools == ["lateTool", "read"]


def test_tools_and_checks_get_no_editor_prompt_or_identity(world, model):
    world.repository({"a": "a"})
    hangs = world.write(world.root / "hangs", "#!/bin/sh\nsleep 600")
    hangs.chmod(0o700)
    for key, value in {
        "core.editor": hangs,
        "core.askPass": hangs,
        "user.name": "n",
        "user.email": "e@localhost",
    }.items():
        world.git("config", key, value)
    asks = "printf 'protocol=https\\nhost=localhost\\n' | git credential fill"
    commands = f"git commit -q --amend && $EDITOR && $VISUAL && ! {asks} && ! env | grep callers"
    model.script("task", bash(f"{commands} && echo fine $CLAUDE_CODE_OAUTH_TOKEN"))
    names = ("ZELLIJ_PANE_ID", "CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_MESSAGING_TOKEN", "CODEX_THREAD_ID")
    env = dict.fromkeys(names, "callers") | dict.fromkeys(("EDITOR", "VISUAL"), str(hangs))
    world.idle("task", "--check", commands, env=env | {"CLAUDE_CODE_OAUTH_TOKEN": "key"})
    assert "fine key" in model.requests[1].results[0].splitlines()


LOGIN = """import {existsSync, writeFileSync} from "node:fs";
export default (pi) => pi.registerProvider("login", {...%s, oauth: {
    name: "login", login: async () => ({}), getApiKey: ({access}) => access,
    async refreshToken() {
        writeFileSync("renewing", "");
        while (!existsSync("go")) await new Promise((resolve) => setTimeout(resolve, 20));
        return {access: "new", refresh: "new", expires: Date.now() + 1e8};
    },
}})"""


@pytest.mark.parametrize("how", ["stop", "rm", "abort", "hangup", "orphan"])
def test_a_pi_is_not_ended_while_it_renews_a_login(world, model, how):
    provider = model.provider()
    del provider["apiKey"]
    world.extension(LOGIN % json.dumps(provider))
    login = world.write(
        world.agent / "auth.json", {"login": {"type": "oauth", "access": "old", "refresh": "old", "expires": 1}}
    )
    handle = world.spawn("task", "--model", "login/one")
    until((world.project / "renewing").exists)
    tool = subprocess.Popen(["sleep", "600"], env=world.env | {"SUBAGENT_RUN": handle})
    if how == "hangup":
        world.tmux("kill-server")
    if how == "orphan":
        world.worker(handle).kill()
    verb = {"rm": ["rm", "--force"], "abort": ["abort"]}.get(how, ["stop"])
    ending = world.start(*verb, handle)
    assert "renewing your login" in ending.stderr.readline()
    if how != "abort":
        tool.wait(60)
        with pytest.raises(subprocess.TimeoutExpired):  # Past every moment at which it would otherwise be ended.
            ending.wait(6 if how in ("hangup", "orphan") else 2)
    world.write("go", "")
    world.finish(ending)
    until(lambda: json.loads(login.read_text() or "{}").get("login", {}).get("refresh") == "new")
    assert how == "abort" or not world.processes(handle)


def test_another_pis_renewal_is_not_waited_for(world):
    handle, _ = world.busy()
    (world.agent / "auth.json.lock").mkdir()
    world.pi(handle).suspend()
    assert world.run("stop", handle).stderr == ""
    assert not world.processes(handle)


@pytest.mark.parametrize(
    ("module", "before"),
    [("worker/worker.py", "if (launcher := sockets.connect("), ("handoff.py", "launcher.setblocking(")],
)
def test_a_worker_that_is_killed_as_it_starts_is_started_again_but_not_for_ever(world, model, module, before):
    (kills := world.root / "kills").mkdir()
    die = f"for each in os.scandir({str(kills)!r}): os.remove(each); os.kill(os.getpid(), 9)"
    Installation(world).put_todays_with(f"runtime/{module}", before, f"{die}\n    {before}")
    for name in "ab":
        (kills / name).touch()
    assert world.out("spawn", "--wait", "first") == "re: first"
    for name in "abcd":
        (kills / name).touch()
    assert "did not start" in world.run("spawn", "second", status=1).stderr
    assert (len([*kills.iterdir()]), len(model.requests), len(world.runs())) == (1, 1, 1)


@pytest.mark.installed
def test_the_worker_loads_while_spawn_reads_its_task_and_leaves_if_no_run_needs_it(world, model):
    def reading_its_task():
        before, spawn = set(world.sessions()), world.start("spawn", "-q", "-", stdin=subprocess.PIPE)
        [session] = until(lambda: set(world.sessions()) - before)
        return spawn, world.worker(session.removeprefix("pi-subagent-"))

    world.env["SUBAGENT_PARALLEL"] = "1"
    world.inproc.stored()
    spawn, worker = reading_its_task()
    world.finish(spawn, 2, input="")
    until(lambda: not is_alive(worker))
    spawn, worker = reading_its_task()
    spawn.kill()
    until(lambda: not is_alive(worker))
    assert (list(world.state.glob("locks/*.sock")), len(world.runs())) == ([], 1)

    reply = model.hold("the task")
    spawn, worker = reading_its_task()
    handle = world.finish(spawn, input="the task").stdout.strip()
    assert (world.worker(handle), world.tmux("list-windows", "-aF", "#W")) == (worker, "the task")
    spawn, worker = reading_its_task()
    queued = world.finish(spawn, input="it waits").stdout.strip()
    until(lambda: not is_alive(worker))
    reply.release()
    assert world.out("wait", queued) == "re: it waits"


def test_a_child_leaves_pis_release_notes_for_the_person_to_see(world):
    world.pi_settings(lastChangelogVersion="1.0.0")
    settings = (world.agent / "settings.json").read_text()
    world.run("stop", world.idle())
    assert (world.agent / "settings.json").read_text() == settings
