"""A night that keeps going: past silence, loops, providers and kills."""

import os
import signal
import socket
import sys
import threading
import time

import psutil
import pytest
from support.model import ANTHROPIC, DEADLINE, RESPONSES, bash, call, fail, hold, limited, say
from support.world import command_line, is_alive, until

from subagent_cli import Session
from subagent_cli.parent.announcer import Announcer, Memory
from subagent_cli.runtime.worker.parking import Parking
from subagent_cli.store import sockets
from subagent_cli.store.locks import locked
from subagent_cli.store.paths import Home, RunFolder


def plan(world, *names, **more):
    world.env["SUBAGENT_SESSION"] = "night"
    tables = (f'[[task]]\nname = "{name}"\nprompt = "job {name}."\n{more.get(name, "")}\n' for name in names)
    return world.write(world.root / "plan.toml", "".join(tables))


def counts(world, handle):
    [row] = [row for row in world.json("report")["runs"] if handle in (row["handle"], row["name"])]
    return row["cuts"], row["nudges"], row["restarts"]


@pytest.mark.parametrize("confined", [[], ["--sandbox"]])
def test_a_call_that_hangs_is_ended_and_the_turn_goes_on(world, model, confined):
    hang = bash("echo so far; timeout 999 sleep 998 & python3 -m http.server 0 >/dev/null 2>&1")
    model.script("task", bash("sleep 997 >/dev/null 2>&1 &"), hang, say("Went on"))
    handle = world.spawn("task", "--max-quiet", "1s", *confined)
    assert world.out("wait", handle) == "Went on"
    assert ("so far" in model.requests[-1].results[-1], "was ended" in model.requests[-1].prompts[-1]) == (True, True)
    left = map(command_line, world.worker(handle).children(recursive=True))
    sleeps = [words[1] for words in left if words[:1] == ["sleep"]]
    assert (sleeps, counts(world, handle)) == (["997"], (1, 0, 0))
    assert "note> a call was ended" in world.out("logs", handle)


DOWNLOADER = """import net from "node:net";
const execute = () => new Promise((done) => net.connect(%d, "127.0.0.1").resume().on("end", () => done({content: []})));
export default (pi) => pi.registerTool({name: "get", description: "", parameters: {type: "object"}, execute});
"""


def test_silent_work_is_left_alone(world, model):
    with socket.create_server(("127.0.0.1", 0)) as server:

        def serve():
            for drips in (25, 25, 0):
                with server.accept()[0] as client:
                    for _ in range(drips):
                        client.send(b"x")
                        time.sleep(0.1)
                    while not drips and client.recv(1):
                        pass

        threading.Thread(target=serve, daemon=True).start()
        world.extension(DOWNLOADER % server.getsockname()[1])
        connect = f"import socket, time; link = socket.create_connection({server.getsockname()})\n"
        download, upload = "link.makefile().read()", "for _ in range(25): link.send(b'x'); time.sleep(0.1)"
        compiling = "import time; end = time.time() + 2.5\nwhile time.time() < end: pass"
        codes = (connect + download, connect + upload, compiling)
        model.script("work", call("get"), *(bash(f'{sys.executable} -c "{code}"') for code in codes))
        model.script("allowed", bash("sleep 2"))
        world.config('[limits]\nmax_quiet = "1s"')
        handles = world.spawn("work"), world.spawn("allowed", "--max-quiet", "off")
        world.run("wait", *handles)
    assert [counts(world, handle) for handle in handles] == [(0, 0, 0)] * 2


def test_a_loop_of_calls_that_hang_is_told_and_ended_but_a_long_compaction_is_not(world, model):
    world.config('[limits]\nmax_quiet = "1s"')
    world.pi_settings(compaction={"keepRecentTokens": 1})
    compacts = world.write("compact.mjs", 'export default (pi) => pi.on("tool_result", (_, ctx) => ctx.compact())')
    summary = hold("a summary")
    model.script("patient", bash("true"), summary)
    patient = world.spawn("patient", "-e", str(compacts), "--max-quiet", "5s")
    summary.wait()
    assert not model.requests[-1].tools
    model.script("stubborn", *(bash("sleep 999") for _ in range(10)), say("It hangs"))
    turn = world.json("spawn", "stubborn", "--wait", status=1)
    assert (turn["cause"], turn["text"]) == ("loop", "It hangs")
    assert ["You have made" in each.prompts[-1] for each in model.asked("stubborn")].count(True) == 1
    summary.release()
    world.run("wait", patient)
    assert counts(world, patient) == (0, 0, 0)


def test_a_check_a_set_up_and_the_check_of_land_fail_by_their_silence(world, model):
    world.repository({"a": ""})
    world.write(world.home / ".gitconfig", "[user]\nname = The User\nemail = user@localhost\n")
    world.config('[limits]\nmax_quiet = "1s"')
    checked = world.spawn("check", "--check", "echo began; sleep 999", "--max-fixes", "0")
    prepared = world.spawn("x", "--worktree", "--setup", "sleep 999")
    changed = world.inproc.stored("change", "--worktree", does="touch b")
    assert world.json("wait", checked, status=1)["error"].endswith("did nothing for 1s (--max-quiet):\nbegan")
    assert "set-up `sleep 999` was ended" in world.run("wait", prepared, status=1).stderr
    assert "was ended" in world.run("land", changed, "--branch", "pr", "--check", "sleep 999", status=1).stderr
    assert ("sleep" in world.programs(None), counts(world, checked)) == (False, (1, 0, 0))


def test_a_reply_that_stalls_is_an_outage_and_a_pi_that_hangs_is_restarted(world, model):
    model.hold("stalls")
    turn = world.json("spawn", "stalls", "--wait", "--max-quiet", "2s", status=1)
    assert (turn["error_kind"], "stalled" in turn["error"]) == ("outage", True)
    world.extension('export default (pi) => pi.on("tool_result", () => new Promise(() => {}))')
    model.script("hangs", bash("true"), say("Went on"))
    assert world.out("wait", handle := world.spawn("hangs", "--max-quiet", "2s")) == "Went on"
    assert ("was ended" in model.requests[-1].prompts[-1], counts(world, handle)) == (True, (1, 0, 1))


@pytest.mark.parametrize(("api", "choice"), [(ANTHROPIC, {"type": "none"}), (RESPONSES, "none")])
def test_a_loop_is_told_and_then_ended_with_a_last_word(world, model, api, choice):
    world.speak(api)
    model.script("task", *(bash("echo same") for _ in range(10)), say("Done: none. Left: all."))
    turn = world.json("wait", handle := world.spawn("task"), status=1)
    assert (turn["outcome"], turn["cause"], turn["text"]) == ("over_limit", "loop", "Done: none. Left: all.")
    assert turn["error"].endswith("10 times in a row, with the same results: bash: echo same")
    assert [len(each.prompts) for each in model.requests] == [1] * 5 + [2] * 5 + [3]
    assert [each.body.get("tool_choice") == choice for each in model.requests] == [False] * 10 + [True]
    assert ([need["cause"] for need in world.json("report")["needs"]], counts(world, handle)) == (["loop"], (0, 1, 0))
    assert world.out("send", handle, "--wait", "go on") == "re: go on"
    assert model.requests[-1].body.get("tool_choice") != choice


def test_at_the_last_step_no_call_is_run_whatever_the_model_says(world, model):
    model.script("task", bash("touch one"), bash("touch two"), say("", calls=[("bash", {"command": "touch three"})]))
    assert world.json("spawn", "task", "--wait", "--max-steps", "2", status=1)["outcome"] == "over_limit"
    assert (len(model.requests), "what is left" in model.requests[-1].prompts[-1]) == (3, True)
    assert sorted(each.name for each in world.project.iterdir()) == ["one", "two"]


def test_a_plan_waits_out_what_pi_would_retry_and_resume_tries_at_once(world, model):
    world.pi_settings(retry={"enabled": False})
    model.script("job one.", limited(3600), fail(400, "schema_enforcement_failed"), say("Done"))
    world.run("batch", plan(world, "one"))
    for requests in (1, 2):
        until(lambda: len(model.requests) == requests and world.json("status", "one")["paused_until"])  # noqa: B023
        world.run("resume", "one")
    assert world.out("wait", "one") == "Done"
    model.script("job off.", limited(3600))
    assert "retry-for" in world.run("batch", plan(world, "off", off='retry_for = "0"'), "--wait", status=1).stderr


def test_a_model_with_no_key_falls_back(world, model):
    world.providers(scripted=model.provider(), keyless={k: v for k, v in model.provider().items() if k != "apiKey"})
    turn = world.json("spawn", "task", "--wait", "--model", "keyless/one", "--fallback-model", "scripted/two")
    assert (turn["model"], "keyless/one could not be used" in turn["warnings"][0]) == ("scripted/two", True)


def test_a_plan_outlasts_its_workers_and_its_holder_and_keeps_the_machine_awake(world, model):
    awake = world.root / "awake"
    world.write(world.root / "bin/caffeinate", f'#!/bin/sh\ntouch {awake}; shift; "$@"; rm {awake}').chmod(0o755)
    world.env["PATH"] = f"{world.root}/bin:{world.env['PATH']}"
    replies = [hold(), hold()]
    model.script("job one.", *replies)
    batch = world.start("batch", plan(world, "one", "two", two='after = "one"'), "--wait")
    replies[0].wait()
    one = world.json("status", "one")["handle"]
    until(lambda: len(world.runs()) == 2)
    until(lambda: world.worker(world.json("status", "two")["handle"]).name() == "sh" and awake.exists())
    world.holder().suspend()
    world.worker(one).send_signal(signal.SIGTERM)
    world.reaches(one, state="interrupted")
    statuses = {one: Session(env=world.env).get(one).status()}
    announcer = Announcer(Home(str(world.state)).session("night"), statuses, "parent", Memory())
    announcer.refresh([one])
    assert announcer.due() == [], "no parent is told of a run that is about to be restarted"
    waiting = world.start("wait", "--all")
    world.holder().resume()
    replies[1].wait()
    world.holder().kill()
    until(lambda: counts(world, "two")[2])
    replies[1].release()
    for each in (batch, waiting):
        world.finish(each)
    assert (counts(world, "one"), len(model.asked("job two."))) == ((0, 0, 1), 1)
    until(lambda: not awake.exists())


def test_a_worker_that_is_killed_before_it_has_found_the_next_holder_is_started_again(world, model):
    model.script("job one.", first := hold(), say("Done"))
    world.run("batch", plan(world, "one"))
    first.wait()
    run = RunFolder.at(str(world.folder(world.status("one")["handle"])))
    worker, holder = world.worker(run.handle), world.holder()
    [standby] = [each for each in holder.children() if "standby" in command_line(each)]
    for process in (server := worker.parent(), worker):  # The server first, since it resumes a suspended pane.
        process.suspend()
        until(lambda process=process: process.status() == psutil.STATUS_STOPPED)
    holder.kill()
    with world.entered():  # As another worker would.
        until(lambda: Parking(run, 0, 0).start_holder(0) or not is_alive(standby))
    worker.kill()
    server.resume()
    until(lambda: counts(world, "one")[2])
    assert world.out("wait", "one") == "Done"


def test_a_worker_that_is_killed_before_it_has_found_any_holder_is_started_again(world, model):
    path, session = plan(world, "one"), Home(str(world.state)).session("night")
    os.makedirs(session.path)
    with locked(session.holder_lock(0)), sockets.listen(session.holder_socket(0)) as slow_holder:
        batch = world.start("batch", path)
        slow_holder.settimeout(DEADLINE)
        slow_holder.accept()[0].close()  # As one does that is killed while it loads.
        connection = slow_holder.accept()[0]
        worker = world.worker(world.status("one")["handle"])
    with connection:
        worker.kill()
    world.finish(batch)
    until(lambda: model.asked("job one."))
    assert world.out("wait", "one") == "re: job one."


def test_a_task_that_is_removed_as_its_worker_looks_for_the_holder_is_not_started_again(world, model):
    path, session = plan(world, "one", "two"), Home(str(world.state)).session("night")
    os.makedirs(session.path)
    with locked(session.holder_lock(0)), sockets.listen(session.holder_socket(0)) as slow_holder:
        batch = world.start("batch", path)
        slow_holder.settimeout(DEADLINE)
        with slow_holder.accept()[0]:
            world.run("rm", "--force", "one")
    world.finish(batch)
    assert world.out("wait", "two") == "re: job two."
    assert world.sessions() == [f"pi-subagent-{world.status('two')['handle']}"]


def test_a_killed_holders_runs_go_on_though_no_other_holder_can_start(world, model):
    model.script("job one.", first := hold())
    world.run("batch", plan(world, "one", "two", two='after = "one"'))
    first.wait()
    until(lambda: world.worker(world.status("two")["handle"]).name() == "sh")
    os.remove(log := Home(str(world.state)).session("night").holder_log)
    os.mkdir(log)
    world.holder().kill()
    until(lambda: counts(world, "two")[2])
    os.rmdir(log)
    first.release()
    assert world.out("wait", "two").startswith("re: ")
    assert world.holder()


def test_three_deaths_fail_a_run_and_an_ended_session_stays_ended(world, model):
    told = world.root / "told"
    world.config(f'notify = ["sh", "-c", "cat >> {told}"]')
    replies, other = [hold() for _ in range(3)], model.hold("job ended.")
    model.script("job dies.", *replies)
    world.run("batch", plan(world, "ended", "dies", "later", later='after = "ended"'))
    ended, dies = (world.json("status", name)["handle"] for name in ("ended", "dies"))
    other.wait()
    world.tmux("kill-session", "-t", f"=pi-subagent-{ended}")
    for reply in replies:
        reply.wait()
        world.worker(dies).kill()
    result = world.run("wait", "ended", "dies", "later", status=1)
    assert "killed 3 times in a row" in result.stderr
    assert f"waits for ended {ended}, which is interrupted" in result.stderr
    assert (len(model.asked("job ended.")), counts(world, "ended")) == (1, (0, 0, 0))
    until(lambda: told.exists() and '"event": "failed"' in told.read_text())


def test_a_suspended_holder_is_woken(world, model):
    world.env["SUBAGENT_PARALLEL"] = "1"
    reply = model.hold("job one.")
    world.run("batch", plan(world, "one", "two"))
    reply.wait()
    until(lambda: world.worker(world.json("status", "two")["handle"]).name() == "sh")
    (process := world.holder()).suspend()
    until(lambda: process.status() == psutil.STATUS_STOPPED)
    reply.release()
    world.run("wait", "--all")
