"""Has the real program write a state folder, for `tests/stored/`. Run it once for each new format version.

PYTHONPATH=tests python scripts/lib/store_fixture.py tests/stored/format-N
"""

import json
import shutil
import sys
from pathlib import Path

from support.model import bash, call, limited, say
from support.world import World

STEADY = (
    "handle",
    "name",
    "state",
    "model",
    "pending",
    "session",
    "created_at",
    "turns",
    "outcome",
    "error",
    "usage",
    "role",
    "goal",
    "goal_status",
)


def write_runs(world: World) -> None:
    world.env["SUBAGENT_SESSION"] = "Old Session"
    world.model.script("first", bash("echo hi"), say("the first answer"))
    world.spawn("first", "--name", "answered", "--ask", "bash", "--idempotency-key", "k", "--max-cost", "5")
    world.reaches("answered", state="blocked")
    world.run("approve", "answered", "--remember")
    world.run("send", "answered", "--follow-up", "--wait", "second")
    world.model.script("count", call("subagent_goal", done=True, note="counted"), say("three"), say("[3]"))
    schema = world.write("schema.json", {"type": "array"})
    world.idle(
        "count", "--name", "verified", "--role", "explore", "--schema", schema, "--goal", "Count", "--check", "true"
    )
    world.run("stop", "verified")
    world.repository({"a": ""})
    world.idle("set up", "--name", "prepared", "--worktree", "--setup", "true", "--copy", ".env")
    world.idle("go on", "--name", "built", "--build-on", "prepared")
    world.model.script("unsure", call("subagent_ask", question="Which?"))
    world.run("spawn", "unsure", "--name", "asking", "--can-ask", "--wait", status=3)
    world.model.script("patient", limited(1))
    world.idle("patient", "--name", "paused", "--model", "scripted/two", "--retry-for", "1h")
    world.run("budget", "20")
    world.idle("confined", "--name", "confined", "--sandbox", "--worktree", "--allow-host", "a.test")
    plan = '[[task]]\nname = "each"\nfor_each = "a"\nprompt = "read {item}"\nworktree = true\nonly_write = "{item}"'
    world.run("batch", world.write("plan.toml", plan), "--wait")
    world.run("send", "each:a", "--wait", "--idempotency-key", "k", "once")
    world.busy("doomed", "--name", "aborted")
    world.run("send", "aborted", "--follow-up", "never")
    world.run("abort", "aborted")
    world.run("spawn", "x", "--name", "failed", "--tools", "nonesuch", "--wait", status=1)
    world.busy("long task", "--name", "interrupted")
    world.run("send", "interrupted", "--follow-up", "a follow-up")
    world.spawn("afterwards", "--name", "ordered", "--after", "answered", "--after", "interrupted")
    for process in world.processes():
        process.suspend()
    while processes := world.processes():
        for process in processes:
            process.kill()


def main(target: Path) -> None:
    with World() as world:
        write_runs(world)
        expected = [
            {
                "status": {key: run[key] for key in STEADY},
                "turns": [
                    world.json("wait", run["handle"], "--turn", str(number + 1), status=None)
                    for number in range(run["turns"])
                ],
                "log": world.out("logs", run["handle"]),
            }
            for run in world.json("list")
        ]
        left_out = shutil.ignore_patterns(
            "*.sock", "*.pipe", "watchers", "bridges", "worktrees", "support", "git*", "tools.mjs"
        )
        shutil.copytree(world.state, target / "state", symlinks=True, ignore=left_out)
        pi = Path(shutil.which("pi") or "pi")
        for path in (each for each in (target / "state").glob("sessions/**/*") if each.is_file()):
            if path.name in ("run.json", "transcript.jsonl"):  # The journal and its cache count bytes.
                text = path.read_text().replace(str(world.root), "@ROOT@")
                text = text.replace(shutil.which("bwrap") or "/usr/bin/bwrap", "/usr/bin/bwrap")
                path.write_text(text.replace(str(pi.parent.parent), "/opt/pi"))
    (target / "expected.json").write_text(json.dumps(expected, indent=2, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
