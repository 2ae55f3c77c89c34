import json
import os
import re
import resource
import stat
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.images import png
from support.model import bash, fail, say

MCP_SERVER = """
import json, sys

for line in sys.stdin:
    request = json.loads(line)
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "docs", "version": "1"}},
        "tools/list": {"tools": [{"name": "look", "description": "Look", "inputSchema": {"type": "object"}}]},
    }
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": results.get(request["method"], {})}))
        sys.stdout.flush()
"""


@pytest.mark.installed
def test_the_walk(world, model):
    reply = model.hold("Review the diff", "the report")
    spawned = world.run("spawn", "--name", "review", "--prompt", "Review the diff")
    handle = re.fullmatch(r"spawned ([0-9a-f]{6}) review\n", spawned.stdout)[1]
    assert f"tmux attach -t pi-subagent-{handle}" in spawned.stderr
    assert world.sessions() == [f"pi-subagent-{handle}"]
    reply.wait()
    world.pane(handle).shows(f"subagent review {handle} · back: C-b d")
    assert world.out("send", handle, "Focus", "on errors") == f"{handle} steered"
    assert world.out("send", "review", "--follow-up", "Summarize") == f"{handle} follow-up queued"
    assert [(run["state"], run["pending"]) for run in world.json("list")] == [("busy", 2)]
    reply.release()
    answer = world.run("wait", handle)
    assert answer.stdout == "re: Summarize\n"
    assert answer.stderr == f"Use `subagent stop {handle}` to stop this subagent when it is no longer needed.\n"
    assert world.out("wait", handle, "--turn", "1") == "the report\n\nre: Focus on errors"
    assert world.out("stop", handle) == f"{handle} stopped"
    assert world.out("resume", handle) == f"{handle} resumed"
    assert world.out("send", handle, "--wait", "More") == "re: More"
    assert model.requests[-1].prompts == ["Review the diff", "Focus on errors", "Summarize", "More"]
    assert world.out("rm", handle) == f"{handle} removed"
    assert world.out("list") == "no subagents"
    assert world.sessions() == []


@pytest.mark.installed
def test_text_arrives_unchanged(world, inproc, model):
    texts = [
        "/quit",
        "-v is broken; #(touch pwned) $(touch pwned) `x` 'a' \"b\";",
        "@file \u2028 日本語 \\n\r\n\x1b[31m ",
    ]
    world.write("notes.txt", b"\xef\xbb\xbfline one\r\nline two")
    handle = world.spawn("--prompt", texts[0], "--prompt", "-", "--file", "notes.txt", input="piped")
    world.write("notes.txt", "edited later")
    world.run("wait", handle)
    for text in texts:
        world.run("send", handle, "--wait", text)
    task = f'/quit\n\npiped\n\n<file name="{world.project}/notes.txt">\nline one\r\nline two\n</file>'
    assert model.requests[-1].prompts == [task, *texts]
    assert not list(world.root.rglob("pwned"))
    assert "may be an option" in inproc.run("spawn", "-fmy notes.md", status=2).stderr
    assert world.out("send", handle, "--wait", "--", "-fmy notes.md") == "re: -fmy notes.md"


def test_an_image_and_a_message_at_the_size_limit_arrive(world, model):
    world.write("shot", png())
    handle = world.idle("Look", "--file", "shot")
    [image] = [part for part in model.requests[0].body["messages"][-1]["content"] if part["type"] == "image_url"]
    assert image["image_url"]["url"].startswith("data:image/png;base64,")
    text = ("x" * 1023 + "\n") * 4096
    world.run("send", handle, "--wait", "-", input=text)
    assert model.requests[1].prompts[-1] == text


def test_an_image_is_never_given_to_a_model_that_cannot_see(world, inproc, model):
    provider = model.provider()
    provider["models"][0]["input"] = ["text"]
    world.providers(scripted=provider)
    world.write("shot.png", png())
    assert "takes no images" in world.run("spawn", "--wait", "-n", "look", "Look", "-f", "shot.png", status=1).stderr
    assert not model.requests
    world.run("resume", "look", "--model", "two")
    assert world.out("wait", "look").startswith("re: Look")
    model.script("Fall back", fail(401))
    options = ("--model", "two", "--fallback-model", "one", "-f", "shot.png")
    assert "takes no images" in world.run("spawn", "--wait", "Fall back", *options, status=1).stderr
    assert [each.model for each in model.asked("Fall back")] == ["two"]
    busy, reply = world.busy()
    assert "takes no images" in inproc.run("send", busy, "-f", "shot.png", status=2).stderr
    waiting = world.spawn("Later", "--after", busy)
    world.run("send", waiting, "--follow-up", "-f", "shot.png")
    reply.release()
    assert "cancelled: scripted/one takes no images" in world.run("wait", waiting, status=1).stderr


def test_one_shot_use_deletes_only_what_completed(world, model):
    assert world.out("spawn", "--wait", "--rm", "hello") == "re: hello"
    assert world.runs() == []
    model.script("long", say("half", finish="length"))
    assert world.out("spawn", "--wait", "--rm", "long", status=1) == "half"
    assert [run["outcome"] for run in world.runs()] == ["truncated"]


def test_a_write_that_fails_is_never_a_success(world, inproc):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    result = world.run("spawn", "x" * 50_000, preexec_fn=limit, status=1)
    assert (result.stdout, "cannot write" in result.stderr) == ("", True)
    assert list((world.state / "handles").iterdir()) == []
    handle = inproc.stored()
    assert world.out("send", handle, "x" * 50_000, preexec_fn=limit, status=1) == ""
    world.run("send", handle, "--wait", "fits")
    assert world.delivered(handle) == ["first", "fits"]


def test_the_provider_and_the_thinking_level_default_to_the_parents(world, model):
    world.providers(scripted=model.provider(), other=model.provider())
    parent = {"PI_PROVIDER": "other", "PI_MODEL": "two", "PI_REASONING_LEVEL": "low"}
    status = world.status(world.idle("x", "--model", "one", env=parent))
    assert (status["model"], status["thinking"], model.requests[0].model) == ("other/one", "low", "one")


def test_tools_are_strict(world, model):
    server = {"command": sys.executable, "args": [str(world.write("mcp.py", MCP_SERVER))], "exposure": "direct"}
    world.write(world.agent / "mcp.json", {"mcpServers": {"docs": server}})
    model.script("plain", bash("touch forbidden"))
    world.idle("plain", "--tools", "read,grep")
    world.idle("named", "--tools", "read,mcp__docs__look")
    assert [request.tools for request in model.asked("plain")] == [["grep", "read"]] * 2
    assert model.asked("named")[0].tools == ["mcp__docs__look", "read"]
    assert not (world.project / "forbidden").exists()


def test_resource_flags(world, model):
    world.write("AGENTS.md", "PROJECT-RULE")
    world.write(world.agent / "skills/s/SKILL.md", "---\nname: s\ndescription: SOME-SKILL\n---\nx")
    mark = "import {writeFileSync} from 'node:fs'; export default () => writeFileSync('%s', '')"
    world.write(world.agent / "extensions/found.ts", mark % "found")
    world.write("given.mjs", mark % "given")
    flags = ["--no-extensions", "--no-skills", "--no-context-files", "--no-prompt-templates", "--no-mcp"]
    world.idle("bare", *flags, "-e", "given.mjs")
    assert [(world.project / name).exists() for name in ("given", "found")] == [True, False]
    world.idle("full")
    for word in ("PROJECT-RULE", "SOME-SKILL"):
        assert [word in request.system for request in model.requests] == [False, True]


@pytest.mark.installed
def test_the_child_has_the_callers_environment_and_nobody_else_does(world, model):
    world.write(world.agent / "models.json", {"providers": {"scripted": model.provider("$THE_KEY")}})
    model.script("look", bash('echo "$(umask) $PWD [$SUBAGENT_SESSION]"; subagent spawn nested'))
    folder = world.project / "#(touch pwned);"
    folder.mkdir()
    env = {"THE_KEY": "s3cret-value", "SUBAGENT_SESSION": "mine"}
    handle = world.idle("look", "--cwd", str(folder), env=env, umask=0o027)
    assert model.requests[0].key == "s3cret-value"
    assert f"0027 {folder} []" in model.requests[1].results[0]
    assert "cannot spawn" in model.requests[1].results[0]
    assert "s3cret" not in world.tmux("show-environment", "-g") + world.tmux("show-environment")
    assert not any("s3cret" in " ".join(process.cmdline()) for process in world.processes())
    for path in world.state.rglob("*"):
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077, path
        assert not (path.is_file() and b"s3cret" in path.read_bytes())
    assert [run["handle"] for run in world.runs()] == [handle]


def test_awkward_surroundings(world):
    settings = ["window-size manual", "destroy-unattached on", "remain-on-exit on", "default-shell /bin/false"]
    world.write(world.home / ".tmux.conf", "".join(f"set -g {setting}\n" for setting in settings))
    world.write("json.py", "raise SystemExit")
    world.state = world.root / ("deep é" * 25)
    world.env |= {"SUBAGENT_HOME": str(world.state), "LC_ALL": "C"}
    with ThreadPoolExecutor() as pool:
        handles = list(pool.map(lambda n: world.spawn(f"é{n}", "--session", "../../A b"), range(2)))
    assert [world.out("wait", handle) for handle in handles] == ["re: é0", "re: é1"]
    assert world.tmux("show", "-gv", "window-size") == "manual"
    assert {run["session"] for run in world.runs()} == {"../../A b"}
    assert len(os.listdir(world.state / "sessions")) == 1


def test_a_server_that_ends_detached_sessions_is_refused(world, inproc):
    world.write(world.home / ".tmux.conf", "set -s exit-unattached on\n")
    assert "exit-unattached" in inproc.run("spawn", "x", status=2).stderr
    assert json.loads(world.out("list", "--json")) == []


def test_wait_prints_the_tasks_own_answer_and_keeps_a_run_with_more_work(world, model):
    reply = model.hold("task", "the task's answer")
    spawning = world.start("spawn", "--wait", "--rm", "--name", "one", "task")
    reply.wait()
    world.run("send", "one", "--follow-up", "more")
    reply.release()
    assert world.finish(spawning).stdout == "the task's answer\n"
    assert world.out("wait", "one") == "re: more"
