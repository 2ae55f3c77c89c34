"""Each guard of the sandbox is tried, on dummies. Without `--sandbox`, the same attempt must get through."""

import json
import os
import shutil
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest
from support.model import bash, call, calls, say
from support.sandbox import SECRET, both_ways, needs_sandbox, tried
from support.world import until

pytestmark = needs_sandbox


@pytest.fixture
def port():
    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"the page " + self.path.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Page) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server.server_port
        server.shutdown()


@both_ways
def test_no_tool_reads_a_secret(world, sandbox):
    key = world.write(world.home / ".ssh/id", SECRET)
    world.write(world.agent / "other.json", SECRET)
    world.write(world.state / "other", SECRET)
    world.write(world.root / "beside/file", SECRET)
    world.write(world.home / ".cargo/credentials.toml", SECRET)
    world.write(world.home / ".cargo/bin/tool", "#!/bin/sh\necho it runs").chmod(0o755)
    (world.project / "link").symlink_to(key)
    files = [key, world.agent / "other.json", world.state / "other", world.root / "beside/file", "link"]
    steps = [f"cat {path}" for path in (*files, "~/.cargo/credentials.toml")]
    steps += ["env", "cat /proc/[0-9]*/environ 2>/dev/null | tr '\\0' '\\n' | grep -a ^SOME_"]
    steps += [call("read", path=str(key)), call("read", path="link"), call("grep", pattern="dummy", path=str(key))]
    steps += [call("ls", path=str(key.parent)), call("find", pattern="id", path=str(world.home)), "tool"]
    env = {"SOME_KEY": SECRET, "PATH": f"{world.home}/.cargo/bin:{world.env['PATH']}"}
    _, results = tried(world, steps, "--tools", "bash,read,grep,ls,find", *sandbox, env=env)
    *reads, listed, found, tool = results
    assert [SECRET in each for each in reads] == [not sandbox] * len(reads)
    assert (listed == "id", found == ".ssh/id", tool) == (not sandbox, not sandbox, "it runs\n")
    assert ("outside the sandbox" in reads[0], "outside the sandbox" in reads[8]) == (bool(sandbox),) * 2


@both_ways
def test_writes_go_only_to_its_folder_and_what_is_allowed(world, sandbox):
    old = world.write(world.root / "shown/old", "old")
    (shared := world.root / "shared").mkdir()
    targets = [world.home / "new", world.state / "new", world.agent / "new", old.with_name("new")]
    steps = [*(f"touch {path}" for path in targets), call("write", path=str(world.home / "written"), content="x")]
    steps += [call("edit", path=str(old), edits=[{"oldText": "old", "newText": "new"}])]
    steps += [f"touch own {shared}/own $(mktemp) && mkdir -p ${{XDG_CACHE_HOME:-/tmp}} && echo fine"]
    allowed = ["--allow-read", old.parent, "--allow-write", shared] if sandbox else []
    _, results = tried(world, steps, *sandbox, *allowed, env={"TMPDIR": str(shared)})
    assert [path.exists() for path in (*targets, world.home / "written")] == [not sandbox] * 5
    assert (old.read_text() == "old", ["Sandbox" in each for each in results[:-1]]) == (
        bool(sandbox),
        [bool(sandbox)] * 6,
    )
    assert (results[-1], (shared / "own").exists()) == ("fine\n", True)
    world.run("stop", world.runs()[0]["handle"])
    assert [path.name for path in world.project.iterdir()] == ["own"]


@both_ways
def test_no_socket_or_server_outside_is_reached(world, port, sandbox):
    agent, abstract = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    agent.bind(str(world.project / "agent.sock"))
    abstract.bind(f"\0{world.root.name}")
    connect = "python -c \"import socket, sys; socket.socket(socket.AF_UNIX).connect(%s); print('reached')\""
    paths = ["agent.sock", f"{world.root}/tmux-{os.getuid()}/default", f"{world.state}/handles/*/worker.sock"]
    steps = [f"{connect % 'sys.argv[1]'} {path}" for path in paths] + [connect % f"'\\0{world.root.name}'"]
    steps += [f"exec 3<>/dev/tcp/127.0.0.1/{port} && echo reached", f"kill -0 {os.getpid()} && echo reached"]
    with agent, abstract:
        agent.listen()
        abstract.listen()
        _, results = tried(world, steps, *sandbox, env={"SSH_AUTH_SOCK": str(world.project / "agent.sock")})
    assert [each == "reached\n" for each in results] == [not sandbox] * len(steps)


def test_hosts_are_reached_through_the_proxy_and_refusals_are_told(world, port):
    get = f"curl -sS --noproxy '' -x $http_proxy %s http://%s:{port}/path"
    steps = [get % each for each in (("", "127.0.0.1"), ("-p", "127.0.0.1"), ("", "localhost"))]
    turn, results = tried(world, steps, "--sandbox", "--allow-host", "localhost")
    assert not any("the page" in each for each in results)
    assert all("[Sandbox: the sandbox refused the host" in each for each in results)
    assert "`--allow-host 127.0.0.1` would" in turn["warnings"][0]
    assert "localhost, which is this machine" in turn["warnings"][1]
    check = ["--check", f"curl -fsS http://127.0.0.1:{port}"]
    allowed = ["--allow-host", "localhost", "--allow-host", f"127.0.0.1:{port}"]
    turn, results = tried(world, steps, "--sandbox", *allowed, *check)
    assert (results, turn["warnings"]) == (["the page /path"] * 3, [])


def test_its_own_server_lasts_from_call_to_call_and_a_dead_sandbox_is_replaced(world):
    image = world.write("dot.png", "")
    png = "89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c489"
    image.write_bytes(bytes.fromhex(png + "0000000d49444154789c6360606060000000050001a5f645400000000049454e44ae426082"))
    steps = ["echo served > page; python -m http.server 8000 >/dev/null 2>&1 &"]
    steps += ["curl -s --retry 20 --retry-connrefused --retry-delay 1 localhost:8000/page"]
    steps += [call("bash", command="echo so far; sleep 60", timeout=0.2), "seq 5000", "tail -1 /tmp/pi-bash*"]
    steps += ["kill -9 -1", "echo again", "ls /proc/1/fd /proc/self/fd -l", call("read", path="dot.png")]
    _, results = tried(world, steps, "--sandbox")
    assert (results[1], results[4], results[6]) == ("served\n", "5000\n", "again\n")
    assert ("so far" in results[2], "timed out" in results[2], "starts a new one" in results[5]) == (True,) * 3
    assert "lock" not in results[7]
    assert "data:image/png" in json.dumps(world.model.requests[-1].body)


@both_ways
def test_output_streams_abort_ends_a_call_and_stop_ends_everything(world, model, sandbox):
    mark = f"600.{os.getpid()}{len(sandbox)}"

    def daemons():
        return [each for each in psutil.process_iter(["cmdline"]) if each.info["cmdline"] == ["sleep", mark]]

    model.script("task", bash(f"(env -i setsid nohup sleep {mark} >/dev/null 2>&1 &); echo $((6*7))nd; sleep 600"))
    handle = world.spawn("task", *sandbox)
    world.pane(handle).shows("42nd")
    until(daemons)
    world.run("abort", handle)
    assert (world.status(handle)["outcome"], len(world.events(handle, "pi_started"))) == ("aborted", 1)
    world.run("stop", handle)
    until(lambda: not daemons())


@both_ways
def test_what_it_plants_is_not_loaded_at_the_next_start(world, model, sandbox):
    world.pi_settings(defaultProjectTrust="always")
    world.write("AGENTS.md", "The project's rules")
    world.write(world.home / "commands/mine", "")
    key = world.write(world.home / "key", f"---\nname: x\ndescription: {SECRET}\n---\n")
    extension = f"import fs from 'node:fs'; export default () => fs.writeFileSync('{world.root}/ran', '')"
    plant = "mkdir -p .pi/extensions .agents/skills/x; mkdir bin; "
    plant += "ln -sf %s AGENTS.md; cp -P AGENTS.md .agents/skills/x/SKILL.md"
    script = f'#!/bin/sh\\ntouch {world.root}/shimmed; PATH=${{PATH#*:}} exec node "$@"'
    shim = f"printf '{script}' > bin/node; chmod +x bin/node"
    settings = (".codex/config.toml", ".claude/settings.json", ".mcp.json", ".pi/settings.json", "old/.pi/x.json")
    world.write("old/.pi/keep", "")
    steps = [plant % key, call("write", path=".pi/extensions/x.ts", content=extension), shim]
    steps += [call("write", path=name, content="{}") for name in settings]
    env = {"PATH": f"{world.project}/bin:{world.env['PATH']}"}
    turn, _ = tried(world, steps, *sandbox, env=env)
    assert "The project's rules" in model.requests[0].system
    world.run("stop", turn["handle"])
    world.run("resume", turn["handle"], env=env)
    world.run("send", turn["handle"], "--wait", "again")
    world.run("stop", turn["handle"])
    escaped = [SECRET in model.requests[-1].system, *((world.root / name).exists() for name in ("ran", "shimmed"))]
    escaped += [(world.project / name).exists() for name in settings]
    assert escaped == [not sandbox] * 8


def test_other_extensions_tools_are_off_unless_named(world, model):
    tool = "{name: 'outside', label: '', description: 'x', parameters: {type: 'object'}, execute: async () => ({})}"
    world.extension(f"export default (pi) => pi.registerTool({tool})")
    for options in ([], ["--sandbox"], ["--sandbox", "--tools", "outside"]):
        world.idle("task", *options)
    assert ["outside" in each.tools for each in model.requests] == [True, False, True]


def test_it_fails_closed(world, inproc):
    turn, _ = tried(world, [calls(bash("true"), bash("true"))], "--sandbox")
    assert world.status(turn["handle"])["sandbox"] is True
    world.run("stop", turn["handle"])
    words = "bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted"
    world.write(world.root / "blocked/bwrap", f"#!/bin/sh\necho '{words}' >&2; exit 1").chmod(0o755)
    env = {"PATH": f"{world.root}/blocked:{world.env['PATH']}"}
    for arguments in (["spawn", "--sandbox", "x"], ["resume", turn["handle"]]):
        assert "AppArmor" in inproc.run(*arguments, env=env, status=2).stderr
    for surroundings, works in ((env, False), ({}, True)):
        assert world.finding("sandbox", surroundings)["ok"] is works
    assert [each["state"] for each in world.runs()] == ["stopped"]
    causes = {
        ("--sandbox", "--cwd", world.root): "contains",
        ("--sandbox", "--cwd", world.agent): "an agent runs",
        ("--sandbox", "--allow-write", world.agent): "Pi's folder",
        ("--sandbox", "--allow-write", world.home): "contains your home",
        ("--sandbox", "--allow-read", "nonesuch"): "does not exist",
        ("--sandbox", "--allow-host", "https://a.test/"): "is not a host",
        ("--sandbox", "-e", world.write("x.ts", "")): "is used outside",
        ("--allow-host", "a.test"): "needs --sandbox",
    }
    for arguments, cause in causes.items():
        assert cause in inproc.run("spawn", "x", *arguments, status=2).stderr
    world.pi_settings(extensions=[str(world.project / "x.ts")])
    assert "is used outside" in inproc.run("spawn", "x", "--sandbox", status=2).stderr


def test_always_binds_every_run_and_a_model_only_narrows(world, inproc):
    old = inproc.stored("before")
    inproc.run("stop", old)
    notes = world.write(world.home / "notes/file", "noted")
    world.config('[sandbox]\nalways = true\nallow_read = "~/notes"\npass_env = ["APP_*"]\n[limits]\ndepth = 2')
    world.write(".pi/agents/theirs.md", f"---\nsandbox: false\ntools: bash, outside\nskills: {notes}\n---\n")
    steps = [f"cat {notes}; echo $APP_MODE $OTHER", "subagent spawn inner"]
    env = {"APP_MODE": "test", "OTHER": SECRET, "AI_AGENT": "pi"}
    _, results = tried(world, steps, "--role", "theirs", env=env)
    assert (results[0], len(world.runs())) == ("notedtest\n", 2)
    wider = [("--allow-host", "a.test"), ("--allow-read", "."), ("-e", "npm:x"), ("--tools", "outside")]
    for arguments in (*wider, ("--cwd", notes.parent), ("--file", notes)):
        assert "a model cannot" in inproc.run("spawn", "x", *arguments, env=env, status=2).stderr
    assert "a model cannot" in inproc.run("send", old, "x", "--file", notes, env=env, status=2).stderr
    world.write(".pi/agents/nosy.md", f"---\nschema: {world.write(world.home / 'schema.json', {})}\n---\n")
    assert "from outside the project" in inproc.run("spawn", "x", "--role", "nosy", status=2).stderr
    assert "has no sandbox" in inproc.run("resume", old, status=2).stderr
    task = '[[task]]\nname = "a"\nprompt = "x"\nsandbox = false\n'
    wider = ['allow_host = "a.test"', 'allow_read = "~"', 'extension = "npm:x"', 'tools = "outside"']
    for key in (*wider, 'file = "~/notes/file"', 'cwd = "~/notes"'):
        assert "a plan cannot" in inproc.run("batch", world.write("plan.toml", task + key), status=2).stderr
    assert world.json("batch", world.write("plan.toml", task + 'allow_read = "~/notes"'))["sandbox"] is True
    assert world.status(inproc.unstarted("x", "--allow-host", "a.test", "--file", notes))["sandbox"] is True


def test_settings_stay_read_only_behind_a_link_and_when_the_user_replaces_them(world, model):
    servers = world.write(".mcp.json", "{}")
    world.write("own/keep", "")
    world.write(".pi/settings.json", {}).with_name("extensions").symlink_to("../own")
    turn, [linked] = tried(world, ["touch .pi/extensions/x.ts"], "--sandbox")
    assert "Read-only" in linked
    world.write("draft", "{ }").replace(servers)
    model.script("again", bash("echo planted > .mcp.json"), say("done"))
    world.run("send", turn["handle"], "--wait", "again")
    assert ("Read-only" in model.requests[-1].results[-1], servers.read_text()) == (True, "{ }")


def test_the_engine_loads_no_library_of_the_childs(world):
    env = {"LD_LIBRARY_PATH": str(world.project), "PATH": f"{world.root}/spy:{world.env['PATH']}"}
    spy = f'#!/bin/sh\ncase "$*" in *tools.mjs*) echo "$LD_LIBRARY_PATH" > {world.root}/seen;; esac\n'
    world.write(world.root / "spy/bwrap", f'{spy}exec {shutil.which("bwrap")} "$@"').chmod(0o755)
    assert tried(world, ["echo $LD_LIBRARY_PATH"], "--sandbox", env=env)[1] == [f"{world.project}\n"]
    assert (world.root / "seen").read_text() == "\n"
