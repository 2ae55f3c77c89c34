import json
from concurrent.futures import ThreadPoolExecutor

from support.parent import Parent
from support.world import is_alive, until


def test_waiting_for_many(world, inproc):
    world.env["SUBAGENT_SESSION"] = "fan"
    slow, reply = world.busy("slow", "--name", "tortoise")
    quick = inproc.stored("quick")
    assert world.out("wait", "--any", slow, quick) == f"## {quick}\nre: quick"
    late = world.run("wait", "--all", "--timeout", "0.1", status=124)
    assert "re: quick" in late.stdout
    assert slow in late.stderr
    terminal = world.terminal(world.command, "wait", "--all", env={"SUBAGENT_SESSION": "fan"})
    assert "tortoise" in terminal.shows("HANDLE")
    lines = world.start("wait", "--all", "--json")
    assert json.loads(lines.stdout.readline())["handle"] == quick
    reply.release()
    assert json.loads(lines.stdout.readline())["handle"] == slow
    world.finish(lines)
    assert "HANDLE" not in terminal.shows("[exit 0]")
    assert f"## {slow} tortoise" in terminal.text().splitlines()
    bad, broken = inproc.stored("bad", error="scripted failure"), world.spawn("--tools", "nonesuch", "x")
    result = world.run("wait", broken, bad, slow, status=1)
    assert result.stdout == f"## {broken}\n## {bad}\n\n## {slow} tortoise\nworking on slow\n\n"
    assert "nonesuch" in result.stderr
    assert "scripted failure" in result.stderr


def test_prune_takes_what_is_old_and_finished_and_says_why_it_keeps_the_rest(world, inproc):
    done, live, read = inproc.stored(), world.idle(), inproc.stored()
    interrupted = inproc.unstarted("task", "--after", read)
    world.run("stop", done)
    early = inproc.run("prune", "--older-than", "1h")
    assert (early.stdout, "within --older-than" in early.stderr) == ("", True)
    assert inproc.out("prune", "--older-than", "0", "--session", "other") == ""
    assert {*inproc.out("prune", "--older-than", "0", "--dry-run").split()[::4]} == {done, live}
    pi, pruned = world.pi(live), world.run("prune", "--older-than", "0")
    assert {*pruned.stdout.splitlines()} == {f"{done} removed", f"{live} removed"}
    assert f"an unfinished run needs them: {read}" in pruned.stderr
    assert f"their work is unfinished: {interrupted}" in pruned.stderr
    assert [run["handle"] for run in world.runs()] == [read, interrupted]
    until(lambda: not is_alive(pi))


def test_one_key_makes_one_run(world, inproc, model):
    with ThreadPoolExecutor(4) as pool:
        [handle] = set(pool.map(lambda _: world.spawn("task", "--idempotency-key", "k"), range(4)))
    assert world.out("spawn", "task", "--idempotency-key", "k", "--wait") == "re: task"
    assert handle in inproc.run("spawn", "other", "--idempotency-key", "k", status=2).stderr
    assert len(model.requests) == 1
    assert inproc.unstarted("task", "--idempotency-key", "k", "--session", "other") != handle


def test_a_fork_has_the_conversation_but_not_the_spawn_or_the_usage(world, inproc, model):
    assert "PI_SESSION_FILE" in inproc.run("spawn", "--fork", "x", status=2).stderr
    parent = Parent(world)
    parent.runs("echo the-secret-word")
    (world.project / "sub").mkdir()
    handle = parent.runs("subagent spawn -q --fork --cwd sub --no-notify --model scripted/one 'forked task'").strip()
    world.run("wait", handle)
    request = model.asked("forked task")[0]
    assert request.results == ["the-secret-word\n"]
    assert "subagent spawn" not in json.dumps(request.body["messages"])
    status, header = world.status(handle), world.transcript(handle)[0]
    assert (status["turns"], status["usage"]["cost"]) == (1, 0.01)
    assert header["id"] != parent.session
    assert header["cwd"] == str(world.project / "sub")
    assert "secret" not in world.out("logs", handle)


def test_all_does_not_pass_over_a_damaged_run(world, inproc):
    world.env["SUBAGENT_SESSION"] = "mine"
    damaged, sound = {file: world.idle() for file in ("run.json", "journal.jsonl")}, inproc.stored("second")
    for file, handle in damaged.items():
        (world.folder(handle) / file).write_text("not JSON\n" * 2)
    result = world.run("wait", "--all", status=1)
    assert "re: second" in result.stdout
    assert all(handle in result.stderr for handle in damaged.values())
    assert world.out("stop", "--all", status=1) == f"{sound} stopped"
    until(lambda: not world.processes())
    assert len(world.out("rm", "--all", "--force").splitlines()) == 3


def test_first_ok_passes_over_those_that_fail(world, inproc):
    bad, (slow, _), (good, reply) = inproc.stored("bad", error="no quota"), world.busy("slow"), world.busy("good")
    assert "none of them" in world.run("wait", "--first-ok", bad, status=1).stderr
    waiter = world.waiting("wait", "--first-ok", bad, slow, good, handle=good)
    reply.release()
    result = world.finish(waiter)
    assert (result.stdout, bad in result.stderr) == (f"## {good}\nworking on good\n", True)
