"""From options to settings, with nothing started."""

from collections import ChainMap
from pathlib import Path
from types import SimpleNamespace

import pytest

from subagent_cli import InputError
from subagent_cli.request.resolve import Resolver
from subagent_cli.system.caller import Caller


@pytest.fixture
def resolve(world):
    caller = Caller(str(world.project), world.env, "session")

    def resolve(**options):
        """The settings, with the fields of their groups beside the others."""
        settings = Resolver(caller, caller.home).prepare(["task"], options).settings
        groups = [each._asdict() for each in settings if isinstance(each, tuple)]
        return SimpleNamespace(**ChainMap(settings._asdict(), *groups))

    return resolve


@pytest.mark.parametrize(
    ("name", "value", "stored"),
    [
        ("notify", None, True),
        ("notify", 0, False),
        ("no_mcp", 1, True),
        ("no_mcp", None, False),
        ("max_steps", 20.0, 20),
        ("max_fixes", 0, 0),
        ("max_fixes", None, 2),
        ("max_total_tokens", 1000 / 3, 334),
        ("max_cost", 1, 1),
        ("max_time", "1m", 60.0),
        ("tools", ("read", "ls,grep"), ["read", "ls", "grep"]),
        ("extensions", Path("/tmp"), ["/tmp"]),
    ],
)
def test_a_value_that_means_what_it_says_is_taken(resolve, name, value, stored):
    assert repr(getattr(resolve(**{name: value}), name)) == repr(stored)


@pytest.mark.parametrize(
    "options",
    [
        {"no_mcp": "false"},
        {"worktree": "no"},
        {"notify": "0"},
        {"max_steps": 0.5},
        {"max_total_tokens": 0.5},
        {"max_cost": True},
        {"max_time": True},
        {"max_fixes": 1.5},
        {"model": 3},
        {"cwd": 3},
        {"files": [3]},
    ],
)
def test_a_value_that_would_be_misread_is_refused(resolve, options):
    with pytest.raises(InputError):
        resolve(**options)


def test_flags_beat_the_role_which_beats_the_defaults(world, resolve):
    world.write(world.agent / "agents/r.md", "---\nmax_fixes: 5\nmax_steps: 7\ntools: read\nexclude_tools: ls\n---\n")
    assert (resolve(role="r").max_fixes, resolve(role="r").exclude_tools) == (5, ["ls"])
    settings = resolve(role="r", max_fixes=0, max_steps=None, tools="bash")
    assert (settings.max_fixes, settings.max_steps, settings.tools, settings.exclude_tools) == (0, 7, ["bash"], ())
