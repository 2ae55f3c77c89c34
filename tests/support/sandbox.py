"""Trying the same thing inside the sandbox and outside it."""

import sys

import pytest

from support.model import bash, say

needs_sandbox = pytest.mark.skipif(sys.platform != "linux", reason="the sandbox is Linux's alone")
both_ways = pytest.mark.parametrize(
    "sandbox", [pytest.param(["--sandbox"], marks=needs_sandbox), []], ids=["confined", "open"]
)
SECRET = "dummy-secret"
either_way = pytest.mark.parametrize("sandbox", [False, pytest.param(True, marks=needs_sandbox)])


def tried(world, steps, *options, **more):
    """What each of these calls gave."""
    key = f"try {len(world.model.requests)}."
    world.model.script(key, *(bash(each) if isinstance(each, str) else each for each in steps), say("done"))
    turn = world.json("spawn", "--wait", key, *options, **more)
    return turn, world.model.asked(key)[-1].results
