"""One command in the evening, and a branch in the morning."""

import json
import subprocess

import pytest
from support.installation import Installation
from support.landing import subjects
from support.model import bash, fail, hold, limited, say
from support.night import toml, with_message
from support.shop import LINES
from support.world import command_line, until

pytestmark = pytest.mark.usefixtures("no_python")

BOTH = "sed -i.log '/^[<=>]\\{7\\}/d' shared"


@pytest.fixture(autouse=True)
def repository(world):
    world.repository({"shared": LINES, ".gitignore": "*.log\n"})
    world.write(world.home / ".gitconfig", "[user]\nname = The User\nemail = user@localhost\n")


def running(world, module):
    return [each for each in world.processes() if f"subagent_cli.{module}" in command_line(each)[:5]]


@pytest.mark.installed
def test_it_lands_with_no_command_running_whatever_is_killed_and_waits_for_a_checkout(world, model):
    told, gate = world.write(world.root / "told", ""), world.root / "gate"
    world.config(f'notify = ["sh", "-c", "(cat; git -C {world.project} log --oneline pr | wc -l) >> {told}"]')
    hangs_once = f"case $PWD in */trials/*) test ! -e a || test -e {gate} || {{ touch {gate}; sleep 600; }};; esac"
    world.write("plan.toml", toml({"branch": "pr", "check": hangs_once}, a={}, b={}, last={"build_on": ["a", "b"]}))
    model.script("Do a", bash("echo a | tee a >> shared"), say(with_message("Perfect!", "Add a")))
    model.script("Do b", bash("echo b >> shared"), b := say(with_message("Done.", "Add b"), held=True))
    model.script("could not land", bash(BOTH), say(with_message("Resolved.", "Fix the conflict")))
    model.script("Do last", bash("tail -2 shared > last"), last := say("All done!", held=True))
    world.run("batch", "plan.toml")
    until(gate.exists)
    for module in ("runtime.holder", "verbs.land_plan"):
        for process in running(world, module):
            process.kill()
    until(lambda: subjects(world) == ["Add a"])
    assert "sleep" not in world.programs(None)
    b.release()
    last.wait()
    world.git("switch", "-q", "pr")
    last.release()
    waiting = world.start("wait", "--all")
    until(lambda: "landing waits, since pr is checked out" in told.read_text())
    assert (subjects(world), waiting.poll()) == (["Add a", "Add b"], None)
    world.git("switch", "-q", "main")
    assert "pr holds 3 of 3 tasks" in world.finish(waiting).stderr
    assert (subjects(world), world.git("show", "pr:last")) == (["Add a", "Add b", "Do last"], "a\nb")
    assert "<commit-message>" in (system := model.requests[0].system) and "  The first commit" in system
    assert len(model.requests) == 8
    until(lambda: told.read_text().endswith("4\n") and "is done" in told.read_text())
    [done] = [json.loads(line) for line in told.read_text().splitlines() if '"event": "done"' in line]
    assert done["text"].endswith("is done: 3 landed on pr")


def test_each_next_step_of_the_report_works_in_a_new_shell(world, inproc, model):
    top = {"branch": "pr", "check": "! ls | grep ^brok", "budget": 5}
    tasks = {"lazy": {}, "red": {"max_fixes": 0}, "short": {"max_steps": 1}, "key": {}, "next": {"build_on": "key"}}
    world.write("plan.toml", toml(top, **tasks))
    model.script("Do lazy", say("Done!"), bash("touch lazy"))
    model.script("Do red", bash("touch broken"), say("Done!"), bash("mv broken red"))
    model.script("Do short", bash("touch short"), say("Half done"))
    model.script("Do key", fail(401, "bad key"), bash("touch key"))
    model.script("Do next", bash("cp key next"))
    assert "pr holds 0 of 5 tasks" in world.run("batch", "plan.toml", "--wait", status=1).stderr
    needs = inproc.json("report")["needs"]
    assert [each["cause"] for each in needs] == ["account", "over_limit", "check_failed", "no_changes", "held_back"]
    for need in needs:
        subprocess.run(["sh", "-ec", need["command"]], cwd="/", env=world.env, check=True)
    world.run("wait", "--all")
    assert (sorted(subjects(world)), inproc.json("report")["needs"]) == (sorted(f"Do {name}" for name in tasks), [])


def test_a_broken_check_costs_no_child_a_fix_and_the_reports_step_mends_it(world, inproc, model):
    world.write("plan.toml", toml({"branch": "pr", "check": "ls | grep ^needed"}, a={}))
    model.script("Do a", bash("touch a"))
    said = world.run("batch", "plan.toml", "--wait", status=1).stderr
    assert "before any task has changed pr" in said and "fails. It already failed on the starting commit" in said
    assert (subjects(world), len(model.requests), "already fails" in model.requests[0].system) == (["Do a"], 2, True)
    model.script("Make the check pass", bash("touch needed"))
    subprocess.run(["sh", "-ec", inproc.json("report")["needs"][0]["command"]], cwd="/", env=world.env, check=True)
    assert inproc.json("report")["branches"][0].items() >= {"check_result": "passed", "commits": 2}.items()


def test_a_holder_that_is_killed_while_every_run_waits_is_replaced(world, model):
    model.script("Do a", limited(3600), bash("touch a"), say("Done."))
    world.config('sleep_after = "0.1s"')
    world.run("batch", world.write("plan.toml", toml({"branch": "pr"}, a={})))
    until(lambda: world.status("a")["paused_until"] and not running(world, "runtime.worker"))
    (holder := world.holder()).kill()
    until(lambda: set(world.holders()) - {holder})
    world.run("resume", "a")
    until(lambda: subjects(world) == ["Do a"])


def test_a_child_that_cuts_a_test_down_is_asked_once_and_what_it_keeps_is_reported(world, inproc, model):
    for name in "abc":
        world.write(f"tests/test_{name}.py", "assert 1 == 1\n")
    world.git("add", ".")
    world.git("commit", "-qm", "Add tests")
    world.write("plan.toml", toml({"branch": "pr", "check": "true"}, repents={}, insists={}, adds={}))
    model.script("Do repents", bash("echo pass | tee work > tests/test_a.py"), say("Done!"), bash("git restore tests"))
    model.script("Do insists", bash("echo pass > tests/test_b.py"))
    model.script("Do adds", bash("echo 'assert 2 == 2' >> tests/test_c.py"))
    world.run("batch", "plan.toml", "--wait")
    assert world.git("diff", "--name-only", "main", "pr").split() == ["tests/test_b.py", "tests/test_c.py", "work"]
    assert [len(model.asked(f"Do {name}")) for name in ("repents", "insists", "adds")] == [4, 3, 2]
    [need] = inproc.json("report")["needs"]
    assert (need["cause"], need["runs"]) == ("weakened", [world.status("insists")["handle"]])
    model.script("By hand", bash("echo pass > tests/test_a.py"))
    world.run("spawn", "--wait", "--worktree", "--check", "true", "By hand")
    assert len(model.asked("By hand")) == 2


def test_a_fix_lands_though_its_lander_was_killed_just_after_asking_for_it(world, model):
    asks = "children.tell(own.run, due.words, due.id)"
    Installation(world).put_todays_with("landing/fix.py", asks, f"{asks}; os.kill(os.getpid(), 9)")
    world.env["SUBAGENT_PARALLEL"] = "1"
    world.write("plan.toml", toml({"branch": "pr"}, a={}, b={}))
    for name in "ab":
        model.script(f"Do {name}", bash(f"echo {name} >> shared"))
    model.script("could not land", bash(BOTH), say("Resolved."))
    world.run("batch", "plan.toml", "--wait")
    assert (subjects(world), world.git("show", "pr:shared").split()[-2:]) == (["Do a", "Do b"], ["a", "b"])
    assert len(world.delivered(world.status("b")["handle"])) == 2


def test_a_fix_that_is_killed_keeps_its_place_and_killed_holders_leave_no_crowd_of_landers(world, model):
    world.env["SUBAGENT_PARALLEL"] = "1"
    world.write("plan.toml", toml({"branch": "pr"}, a={}, b={}, c={}, d={}, e={}))
    for name in "ab":
        model.script(f"Do {name}", bash(f"echo {name} >> shared"))
    c, d, _ = (model.hold(f"Do {name}") for name in "cde")
    fix = model.hold("could not land")
    model.script("could not land", again := hold())
    world.run("batch", "plan.toml")
    c.wait()
    until(lambda: world.status("b")["pending"])
    c.release()
    fix.wait()
    for _ in range(4):
        (holder := world.holder()).kill()
        until(lambda old=holder: set(world.holders()) - {old} and world.status("e")["state"] == "queued")
        until(lambda: len(running(world, "runtime.restart")) == 1)
    assert len(running(world, "verbs.land_plan")) <= 2
    world.worker(world.status("b")["handle"]).kill()
    until(lambda: world.status("b")["state"] == "queued" or again.reached.is_set())
    d.release()
    again.wait()
    assert not model.asked("Do e")
