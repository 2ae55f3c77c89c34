"""Where a session of the library gets its folder and environment."""

import json
import os

import pytest
from support.model import bash

from subagent_cli import InputError, Session

pytestmark = pytest.mark.installed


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
    assert json.loads(stored.read_text())["config"]["parallel"] == 3
    assert dict(os.environ) == before


def test_without_them_a_session_follows_its_process(world, model):
    with world.entered():
        session = Session()
        os.chdir(world.write("later/file", "").parent)
        os.environ["MARK"] = "later"
        model.script("look", bash("echo $PWD $MARK"))
        session.spawn("look").wait()
    assert model.requests[1].results == [f"{world.project}/later later\n"]
