"""Plans that find their own work: the guide's recipes, a fresh start, and answers as files."""

import json
import re

import pytest
from support.landing import subjects
from support.model import bash, call, fail, say
from support.paths import DOCS
from support.sandbox import needs_sandbox
from support.world import command_line, until

CHECKLIST, SENTENCE = re.findall(r"(?s)```toml\n(.*?)```", (DOCS / "guides/recipes.md").read_text())


@pytest.fixture(autouse=True)
def repository(world):
    world.repository(
        {
            ".gitignore": "__pycache__\n",
            "test_a.py": "import unittest\nclass T(unittest.TestCase):\n def test(self): pass\n",
        }
    )
    world.write(world.home / ".gitconfig", "[user]\nname = The User\nemail = user@localhost\n")


def test_from_a_checklist_to_a_branch_through_a_kill_and_a_fresh_start(world, model):
    world.write("PLAN.md", "- [x] old\n- [ ] one\n- [ ] two\n")
    boxes = json.dumps([{"name": "one", "prompt": "Add one"}, "Add two"])
    model.script("unchecked boxes", say("There are two: one and two."), say(f"```json\n{boxes}\n```"))
    model.script("Add one", bash("touch one"))
    model.script("Add two", bash("touch wrong"), fail(), bash("ls wrong; touch two"))
    world.run("batch", world.write("plan.toml", CHECKLIST))
    until(lambda: [each for each in world.processes() if "subagent_cli.verbs.land_plan" in command_line(each)])[
        0
    ].kill()
    world.run("wait", "--all", status=1)
    assert (subjects(world, "pr/checklist"), len(world.runs())) == (["Add one"], 3)
    world.run("resume", "box:Add two", "--fresh")
    world.run("wait", "--all")
    anew, last = model.asked("Add two")[2:]
    assert (anew.prompts, anew.results, "No such file" in last.results[0]) == (["Add two"], [], True)
    assert world.git("diff", "--name-only", "main", "pr/checklist").split() == ["one", "two"]


def test_from_one_sentence_to_a_reviewed_branch(world, model):
    model.script("Review another", say('{"verdict": "pass", "findings": []}'))
    model.script("discount codes", say('["Add the codes"]'))
    model.script("Add the codes", bash("touch codes"), say("Added them."))
    assert "Added them." in world.out("batch", "-", "--wait", input=SENTENCE)
    assert (subjects(world, "pr/discounts"), "review passed" in world.out("report", "--pr")) == (
        ["Add the codes"],
        True,
    )


@needs_sandbox
def test_after_many_runs_a_sandboxed_child_reads_their_answers_as_files(world, inproc, model):
    done = [inproc.stored(f"job {number}", "--name", f"n{number}", answer=f"Found {number}.") for number in range(20)]
    done.append(inproc.stored("job", "--name", "broken", error="no credit"))
    reply = model.script("Sum up", say("", calls=[("bash", {"command": "true"})], held=True))
    handle = world.spawn("Sum up", "--sandbox", "--allow-failed", *(f"--after={each}" for each in done))
    reply.wait()
    [prompt] = model.requests[0].prompts
    index = re.search(r"\S+/index\.md", prompt)[0]
    model.script("Sum up", call("read", path=index), call("read", path=index.replace("index", f"n7-{done[7]}")))
    reply.release()
    world.run("wait", handle)
    lines, answer = model.requests[-1].results[1:]
    assert ("Found" in prompt, "no credit" in prompt, "Found 7." in answer) == (False, True, True)
    assert ("FAILED" in lines.splitlines()[0], len(lines.splitlines())) == (True, 21)
