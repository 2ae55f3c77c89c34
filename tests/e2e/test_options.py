"""From options to settings, with nothing started."""

import json
import os
from collections import ChainMap
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.model import bash

from subagent_cli import InputError, Session
from subagent_cli.core import order
from subagent_cli.request.idempotency import request_digest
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


def test_the_digest_is_that_of_the_first_release_whatever_is_at_its_default():
    options = {"tools": [], "max_fixes": 0, "ask": "bash", "no_mcp": True, "max_cost": 5, "notify": False}
    assert request_digest(["task"], "/project", options) == "f0ba54edd737b44d9f016f813fdaac93"
    assert (
        request_digest(["task"], "/project", options | {"no_skills": False, "goal": None})
        == "f0ba54edd737b44d9f016f813fdaac93"
    )


def test_a_session_takes_its_folder_and_environment_as_values(world, model):
    world.repository({"notes.txt": "the notes", "plan.toml": '[[task]]\nname = "planned"\nprompt = "job"'})
    world.write(world.home / ".claude/agents/mine.md", "---\n---\nMY-ROLE")
    world.write(world.home / ".config/subagent/config.toml", "[limits]\nparallel = 3")
    model.script("look", bash("echo $PWD $MARK"))
    before, env = dict(os.environ), world.env | {"MARK": "mine", "SUBAGENT_SESSION": "given"}
    del env["SUBAGENT_HOME"]
    with Session(cwd=world.project, env=env) as session:
        env["MARK"] = "changed later"
        run = session.spawn("look", files="notes.txt", role="mine", worktree=True)
        assert run.wait().ok
        with pytest.raises(InputError, match="True or False"):
            run.remove(force="false")
        assert session.batch("plan.toml")["planned"].wait().text == "re: job"
    assert "the notes" in model.requests[0].prompts[0]
    assert "MY-ROLE" in model.requests[0].system
    assert model.requests[1].results == [f"{run.status().worktree} mine\n"]
    stored = world.home / f".local/state/subagent/sessions/given/{run.handle}/run.json"
    assert json.loads(stored.read_text())["parallel"] == 3
    assert dict(os.environ) == before


def test_without_them_a_session_follows_its_process(world, model):
    with world.entered():
        session = Session()
        os.chdir(world.write("later/file", "").parent)
        os.environ["MARK"] = "later"
        model.script("look", bash("echo $PWD $MARK"))
        session.spawn("look").wait()
    assert model.requests[1].results == [f"{world.project}/later later\n"]


@given(st.lists(st.lists(st.integers(0, 6), max_size=3), min_size=7, max_size=7))
def test_order(edges):
    after = {str(name): list(map(str, earlier)) for name, earlier in enumerate(edges)}
    cycles = list(order.cycles(after))
    assert bool(cycles) == any(name in order.before(name, after) for name in after)
    after |= {name: [] for cycle in cycles for name in cycle}
    done = []
    for name in order.in_order(after):
        assert name == next(each for each in after if each not in done and set(after[each]) <= set(done))
        done.append(name)
    some = ["1", "2", "4", "6"]
    ordered = {frozenset((one, other)) for one in some for other in order.before(one, after)}
    pairs = {frozenset((one, other)) for one in some for other in some if one != other}
    assert set(map(frozenset, order.side_by_side(some, after))) == pairs - ordered
