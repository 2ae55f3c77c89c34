import json
import os
import re
import shutil
import subprocess

import pytest
from support.parent import Parent

pytestmark = pytest.mark.installed


def test_setup_is_repeatable_and_can_be_undone(world):
    env = {"PI_CODING_AGENT_DIR": str(world.agent)} | {"HOME": str(world.root / "elsewhere")}
    settings = (world.agent / "settings.json").read_bytes()
    assert world.finding("extension", env)["fix"] == "run `subagent setup`"
    for _ in range(2):
        assert world.out("setup", env=env) == f"installed {world.agent}/extensions/subagent-cli"
    assert world.finding("extension", env)["ok"]
    for _ in range(2):
        world.run("setup", "--remove", env=env)
    assert list((world.agent / "extensions").iterdir()) == []
    assert (world.agent / "settings.json").read_bytes() == settings


def test_the_extension_finds_a_package_that_has_moved(world):
    world.run("setup")
    (world.root / "parent.jsonl").touch()
    loader = world.agent / "extensions/subagent-cli/index.ts"
    loader.write_text(re.sub('let extension = ".*"', 'let extension = "/gone.ts"', loader.read_text()))
    assert "re: marker" in Parent(world).caught_up()
    assert "/gone.ts" not in loader.read_text()


def test_the_skill_alone_is_hidden_from_children_and_replaces_nobodys_file(world, inproc, model):
    world.run("setup", "--skill-dir", str(world.agent / "skills"))
    world.write(world.agent / "skills/other/SKILL.md", "---\nname: other\ndescription: Another.\n---\n")
    assert not (world.agent / "extensions").exists()
    world.idle()
    assert re.findall("<name>(.*)</name>", model.requests[0].system) == ["other"]
    mine = world.write("skills/subagent/SKILL.md", "mine")
    assert "not written by" in inproc.run("setup", "--skill-dir", "skills", status=2).stderr
    assert mine.read_text() == "mine"


def test_claudes_plugin_makes_its_conversation_the_session_and_hands_a_report_over_once(world, inproc):
    claude = {"CLAUDE_CODE_SESSION_ID": "talk", "CLAUDECODE": "1", "CLAUDE_PID": str(os.getpid())}
    assert inproc.json("budget", "--session", "x", env=claude)["budget"] is None
    assert "or a named session" in inproc.run("budget", env=claude, status=2).stderr
    plugin = world.home / ".claude/skills/subagent"
    notes = world.write(plugin / "hooks/notes.txt", "the person's")
    world.env["PATH"] = os.pathsep.join(
        each for each in os.get_exec_path(world.env) if not shutil.which("claude", path=each)
    )
    world.run("setup", "claude")

    def hook(kind, name, **env):
        event = json.dumps({"hook_event_name": name, "session_id": "talk", "transcript_path": "/nowhere"})
        options = {"env": world.env | claude | env, "input": event, "text": True, "capture_output": True}
        return subprocess.run([plugin / "hooks/run", kind], timeout=60, **options)

    assert hook("claude-later", "Stop").returncode == 0
    handle = world.spawn("task", env=claude)
    assert world.status(handle)["session"] == "talk"
    woken = hook("claude-later", "Stop")
    assert (woken.returncode, "re: task" in woken.stderr) == (2, True)
    assert hook("claude-now", "PostToolUse").stdout == ""
    assert "re: task" in hook("claude-now", "PostToolUse", CLAUDE_PID=str(os.getppid())).stdout  # It was never stored.

    world.run("setup", "claude", "--remove")
    assert [path for path in plugin.rglob("*") if path.is_file()] == [notes]
