"""What earlier releases stored, unpacked into a world. The files have `@ROOT@` for the folder that they were in."""

import json
import os
import shutil
import subprocess

from support.paths import STORED


def unpack_repository(world, version):
    """Returns each run's diff, as it was then."""
    subprocess.run(["tar", "-xf", STORED / f"format-{version}/repository.tar.xz", "-C", world.root], check=True)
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


def unpack_state(folder, root, version=1):
    shutil.copytree(STORED / f"format-{version}/state", folder, symlinks=True)
    for path in folder.glob("sessions/*/*/*"):
        if path.name in ("run.json", "transcript.jsonl"):
            path.write_text(path.read_text().replace("@ROOT@", str(root)))
