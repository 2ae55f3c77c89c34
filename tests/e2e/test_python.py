import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import BaseModel, field_validator
from support.model import bash, fail, say
from support.paths import ROOT

from subagent_cli import RunError, Session, Text, Turn, WaitTimeoutError


@pytest.fixture
def session(world):
    with world.entered():
        yield Session("nightly")


def test_a_run_from_spawn_to_the_end_of_the_block(world, inproc, model, session, capfd):
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD)]
    foreign = inproc.stored("x", "--session", "nightly")
    reply = say("the answer", held=True)
    model.script("task", bash("echo hi"), reply)
    with session:
        run, kinds = session.spawn("task", name="review"), []
        for event in run.events():
            kinds.append(type(event).__name__)
            if isinstance(event, Text):
                with pytest.raises(WaitTimeoutError):
                    run.wait(timeout=0.01)
                reply.release()
        assert kinds == ["Message", "ToolCall", "ToolResult", "Text", "Turn"]
        assert run.wait() == event
        model.script("bad", fail())
        assert run.send("bad").wait().outcome == "error"
        assert {event.turn for event in run.events()} == {2}
    assert [world.status(handle)["state"] for handle in (foreign, run.handle)] == ["idle", "stopped"]
    Session("nightly").get("review").resume()
    assert run.wait().ok
    assert capfd.readouterr() == ("", "")
    assert handlers == [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD)]


def test_an_exception_cancels_busy_and_queued_runs(world, model, session):
    world.config("[limits]\nparallel = 1")
    reply = model.hold("busy")
    with pytest.raises(ZeroDivisionError), session:
        busy, queued = session.spawn("busy"), session.spawn("queued")
        reply.wait()
        raise ZeroDivisionError
    assert busy.wait().outcome == "aborted"
    with pytest.raises(RunError, match="cancelled: its program raised ZeroDivisionError"):
        queued.wait()
    assert not world.sessions()
    assert not model.asked("queued")


def test_threads_and_pydantic_models(model, session):
    class Count(BaseModel):
        count: int

        @field_validator("count")
        @classmethod
        def lucky(cls, count):
            assert count != 2, "unlucky"
            return count

    model.default = lambda request: say(f'{{"count": {request.prompts[0]}}}')
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda number: session.spawn(str(number), schema=Count), range(3)))
    turns = session.wait(runs)
    assert [turn.data for turn in turns] == [Count(count=0), Count(count=1), None]
    assert turns[2].outcome == "check_failed"
    assert all(isinstance(turn, Turn) for turn in session.as_completed(session.runs()))
    assert Session("nightly").get(runs[1].handle).wait().data == {"count": 1}


def recipe(world, name, *arguments, status=0):
    command = [sys.executable if name.endswith(".py") else "bash", ROOT / "examples" / name, *arguments]
    env = world.env | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}  # The suite's own plugins would slow each check.
    result = subprocess.run(command, env=env, cwd=world.project, stdout=subprocess.PIPE, text=True)
    assert result.returncode == status
    return result.stdout


@pytest.mark.parametrize("language", ["py", "sh"])
def test_the_recipes_run(world, model, language):
    test = "from total import total\ndef test_total():\n    assert total == 2\n"
    world.repository({"total.py": "total = 2\n", "test_total.py": test, ".gitignore": "__pycache__\n"})
    world.write("total.py", "total = 3\n")
    finding = '{"findings": [{"file": "total.py", "line": %d, "problem": "seen by %s"}]}'
    model.default = lambda request: say(finding % (1 + (request.body["model"] == "two"), request.body["model"]))
    merged = recipe(world, f"panel.{language}", "scripted/one", "scripted/two", "scripted/one")
    assert merged.splitlines() == ["total.py:1 (2 votes): seen by one", "total.py:2 (1 votes): seen by two"]
    model.script("Make the tests pass", say("done"), bash("echo 'total = 1 + 1' > total.py"), say("fixed"))
    assert "fixed" in recipe(world, f"fix.{language}")
    assert "1 + 1" in (world.project / "total.py").read_text()
    assert not world.sessions()


def test_the_recipe_for_a_verdict_lands_only_what_passes(world, model):
    world.repository({"a": ""})
    world.git("config", "user.name", "The User")
    world.git("config", "user.email", "user@localhost")
    for name, verdict, status in (("good", say('{"verdict": "pass", "findings": []}'), 0), ("unjudged", fail(), 1)):
        model.script(f"Add {name}", bash(f"touch {name}"), say("Added"))
        model.script("Review another", verdict)
        recipe(world, "reviewed.sh", f"Add {name}", status=status)
    assert world.git("diff", "--name-only", "main", "pr/reviewed") == "good"


def test_the_recipe_for_best_of_three_applies_the_one_that_passes(world, model):
    world.repository({"test_it.py": "import answer\ndef test(): pass\n", ".gitignore": "__pycache__\n"})
    first_only = f"mkdir {world.root}/taken && touch answer.py"
    model.default = lambda request: say("done") if request.results else bash(first_only)
    recipe(world, "best-of-three.sh", "Answer")
    assert (world.git("status", "--porcelain"), world.sessions()) == ("?? answer.py", [])
