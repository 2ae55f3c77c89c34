"""Has a release write worktree runs and their repository, for `tests/stored/`. Run it once for each format version.

PYTHONPATH=tests python scripts/lib/repository_fixture.py N PATH_OF_THAT_RELEASES_COMMAND
"""

import io
import json
import os
import shutil
import sys
import tarfile
from pathlib import Path

from support.model import bash, hold, say
from support.paths import STORED
from support.world import World, until

COMMIT = "git add -A; git commit -qm"
LEFT_OUT = (
    "*.sock",
    "*.pipe",
    "*.sample",
    "watchers",
    "bridges",
    "cache",
    "python*",
    "layer.json",
    "tools.mjs",
    "config.toml",
)
WITH_PATHS = ("run.json", "transcript.jsonl", ".git", "gitdir", "alternates", "*.json")


def child(world: World, name: str, command: str, *options: str) -> None:
    world.model.script(f"job {name}.", bash(command), say(f"Did {name}"))
    world.idle(f"job {name}.", "--name", name, "--worktree", *options)


def follow_up(world: World, name: str, command: str) -> None:
    world.model.script(f"then {command}", bash(command), say(f"Did more of {name}"))
    world.run("send", name, "--wait", f"then {command}")


def plan(world: World, name: str) -> Path:
    text = f'[[task]]\nname = "{name}"\nfor_each = ["a", "b"]\nprompt = "job {name} {{item}}."\nworktree = true\n'
    return world.write(world.root / f"{name}.toml", text)


def write_format_1(world: World) -> None:
    child(world, "unapplied", f"echo one > committed; {COMMIT} 'Add one'; echo two > loose; echo found > report.log")
    child(world, "half-applied", "echo one > applied-first")
    world.run("apply", "half-applied")
    follow_up(world, "half-applied", "echo two > applied-second")
    child(world, "kept", "echo kept > kept")
    world.run("rm", "kept")


def write_format_2(world: World) -> None:
    child(world, "half-landed", "echo one > landed-first", "--copy", "key.log", "--setup", "echo local >> lock")
    world.run("land", "half-landed", "--branch", "pr")
    follow_up(world, "half-landed", "echo two > landed-second")
    child(world, "base", "echo base > base")
    child(world, "built", "cat base > built", "--build-on", "base")
    world.run("rm", "--force", "base")
    child(world, "confined", f"echo one > confined; {COMMIT} Confined; echo stashed >> lock; git stash", "--sandbox")
    world.config('sleep_after = "0.1s"\n[limits]\nparallel = 1')
    world.model.script(
        "job packed a.", bash(f"echo a > packed-a; {COMMIT} 'Pack a'; echo 7 > scores.log"), say("Did a")
    )
    world.model.script("job packed b.", bash("echo b > packed-b"), say("Did b"))
    world.run("batch", plan(world, "packed"), "--wait")
    for name in ("packed:a", "packed:b"):
        until(lambda: not os.path.exists(world.status(name)["worktree"]), f"{name} to be packed")  # noqa: B023
    world.run("land", "packed:b", "--branch", "pr")
    rebase = f"git branch side; echo x > lock; {COMMIT} X; git switch side; echo y > lock; {COMMIT} Y; git rebase -"
    world.model.script("job cut a.", bash(rebase), last := hold())
    world.run("batch", plan(world, "cut"))
    last.wait()


def main(version: int, command: str) -> None:
    with World(command) as world:
        world.env["SUBAGENT_SESSION"] = "old"
        world.repository({"shared": "committed\n", "lock": "1\n", ".gitignore": "*.log\n"})
        world.git("config", "user.name", "The User")
        world.git("config", "user.email", "user@localhost")
        for path, text in {"shared": "committed\nuncommitted\n", "private": "untracked\n", "key.log": "key\n"}.items():
            world.write(path, text)
        write_format_1(world)
        if version > 1:
            write_format_2(world)
        for process in world.processes():
            process.suspend()
        while processes := world.processes():
            for process in processes:
                process.kill()
        finished = [run["name"] for run in world.json("list") if run["outcome"]]
        diffs = {name: world.out("diff", name) for name in finished}
        folder = STORED / f"format-{version}"
        folder.mkdir(exist_ok=True)
        (folder / "diffs.json").write_text(json.dumps(diffs, indent=2) + "\n")
        archive(world, folder / "repository.tar.xz")


def archive(world: World, target: Path) -> None:
    """It has `@ROOT@` for the folder in which it was written. Git cannot hold another repository's files as such."""
    pi = str(Path(shutil.which("pi") or "pi").parent.parent)
    places = {str(world.root): "@ROOT@", shutil.which("bwrap") or "/usr/bin/bwrap": "/usr/bin/bwrap", pi: "/opt/pi"}
    with tarfile.open(target, "w:xz") as tar:
        for path in sorted([*world.project.rglob("*"), *world.state.rglob("*")]):
            name = path.relative_to(world.root)
            if any(each.match(pattern) for each in (name, *name.parents) for pattern in LEFT_OUT):
                continue
            entry = tar.gettarinfo(path, str(name))
            entry.uname = entry.gname = ""
            entry.linkname = entry.linkname.replace(str(world.root), "@ROOT@")
            data = path.read_bytes() if entry.isfile() else b""
            if any(map(path.match, WITH_PATHS)) and path.name != "state.json":
                for old, new in places.items():
                    data = data.replace(old.encode(), new.encode())
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
