"""Children that do a job through real Pi, and the branch that they land on."""

import json

import pytest

from support.model import bash, say
from support.shop import LINES

COMMIT = "git add -A; git commit -qm"


@pytest.fixture(autouse=True)
def repository(world):
    world.repository({"shared": LINES, ".gitignore": "*.log\n"})
    world.git("config", "user.name", "The User")
    world.git("config", "user.email", "user@localhost")
    world.env["SUBAGENT_SESSION"] = "night"


def child(world, name, command, *options):
    world.model.script(f"job {name}.", bash(command), say(f"Did {name}"))
    return world.spawn(f"job {name}.", "--name", name, "--worktree", *options)


def stored_child(world, name, command, error=None):
    """The same with no Pi, for a job that only sets the scene."""
    return world.inproc.stored(f"job {name}.", "--name", name, "--worktree", does=command, error=error)


def subjects(world, branch="pr"):
    return world.git("log", "--reverse", "--format=%s", f"main..{branch}").splitlines()


def results(world, *arguments, status=0):
    lines = world.out("land", *arguments, "--branch", "pr", "--json", status=status).splitlines()
    return {each["name"]: each["error"] or each["result"] for each in map(json.loads, lines)}
