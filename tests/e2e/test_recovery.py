import json
import shutil
import signal
import sys
from contextlib import suppress

import psutil
import pytest
from support.model import bash, say
from support.world import is_alive, until

# Kills the worker at a chosen event, so that the transcript is ahead of the journal.
KILL_WORKER = """import {existsSync, writeFileSync} from "node:fs";
export default (pi) => pi.on("message_end", ({message}) => {
    if (message.role !== "%s" || existsSync("killed")) return;
    writeFileSync("killed", "");
    process.kill(process.ppid, "SIGKILL");
});"""


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_pi_that_dies_in_a_tool_is_relaunched_and_continues(world, model, number):
    model.script("task", bash("nohup sleep 600 >/dev/null 2>&1 & touch started; sleep 601"))
    handle = world.spawn("task")
    until((world.project / "started").exists)
    before = world.processes(handle)
    world.run("send", handle, "steer")
    world.pi(handle).send_signal(number)
    turn = world.json("wait", handle)
    assert (turn["turn"], turn["outcome"]) == (1, "completed")
    assert "may or may not have run" in model.requests[-1].prompts[1]
    assert world.delivered(handle) == ["task", "steer"]
    assert not any(map(is_alive, before))


def test_three_deaths_without_progress_fail_the_run(world, model):
    model.script("task", *[bash("kill -9 $PPID") for _ in range(3)], say("at last"))
    handle = world.spawn("task")
    assert "died 3 times" in world.run("wait", handle, status=1).stderr
    assert (world.status(handle)["state"], len(model.requests), world.processes(handle)) == ("failed", 3, [])
    world.run("resume", handle)
    assert world.out("wait", handle) == "at last"


def test_a_lost_worker_reads_interrupted_and_resume_finishes_the_turn(world, inproc, model):
    handle, sent = inproc.stored(), ["first"]
    for number, victim in enumerate(("worker", "server", "session"), 1):
        sent += [task := f"task {number}", steer := f"steer {number}", later := f"later {number}"]
        reply = model.hold(task)
        world.run("send", handle, task)
        reply.wait()
        inproc.run("send", handle, steer)
        inproc.run("send", handle, "--follow-up", later)
        waiter, worker = world.waiting("wait", handle, handle=handle), world.worker(handle)
        if victim == "session":
            world.tmux("kill-session", "-t", f"=pi-subagent-{handle}")
        else:
            (worker if victim == "worker" else worker.parent()).kill()
        assert f"subagent resume {handle}" in world.finish(waiter, 1).stderr
        assert world.status(handle)["state"] == "interrupted"
        assert "resume" in inproc.run("send", handle, "refused", status=1).stderr
        world.run("resume", handle)
        assert world.json("wait", handle).items() >= {"turn": 1 + 2 * number, "text": f"re: {later}"}.items()
        assert world.delivered(handle) == sent


@pytest.mark.parametrize("launcher", ["", "env -u SUBAGENT_RUN"], ids=["marked", "unmarked"])
def test_a_pi_that_outlives_its_worker_is_ended_before_the_next_starts(world, launcher):
    # A session of its own keeps the terminal's hang-up from waking it.
    detach = "import os, sys; os.setsid(); os.execvp(sys.argv[1], sys.argv[1:])"
    script = world.write("pi.sh", f'#!/bin/sh\nexec {sys.executable} -c "{detach}" {launcher} pi "$@"')
    script.chmod(0o700)
    world.env["SUBAGENT_PI"] = str(script)
    handle, _ = world.busy()
    pi = world.pi(handle)
    pi.suspend()
    world.worker(handle).kill()
    world.reaches(handle, state="interrupted")
    world.run("resume", handle)
    assert not is_alive(pi)
    world.run("wait", handle)


@pytest.mark.parametrize("role", ["custom", "assistant"])
def test_what_only_the_transcript_knows_is_not_done_twice(world, model, role):
    handle = world.spawn("task", "-e", str(world.write("kill.mjs", KILL_WORKER % role)))
    world.reaches(handle, state="interrupted")
    until(lambda: not world.processes(handle))
    world.run("resume", handle)
    answer = world.out("wait", handle)
    assert world.delivered(handle) == ["task"]
    if role == "assistant":
        assert (answer, len(model.requests)) == ("re: task", 1)


def test_torn_last_lines_are_passed_over_and_after_a_reboot_a_message_wakes_the_run(world, model):
    handle, _ = world.busy()
    world.worker(handle).kill()
    until(lambda: not world.processes(handle))
    for name in ("journal.jsonl", "transcript.jsonl"):
        with (world.folder(handle) / name).open("a") as file:
            file.write('{"type":"message","event":"stopped","at')
    (world.folder(handle) / "state.json").unlink()
    assert world.status(handle)["state"] == "interrupted"
    world.run("resume", handle)
    world.run("wait", handle)
    assert world.out("send", handle, "--wait", "next") == "re: next"
    assert world.delivered(handle) == ["task", "next"]

    for process in world.processes():
        with suppress(psutil.NoSuchProcess):
            process.kill()
    world.reaches(handle, state="idle", asleep=True)
    assert world.out("wait", handle) == "re: next"
    assert world.sessions() == []
    assert world.out("send", handle, "--wait", "last") == "re: last"
    assert [model.requests[-1].prompts[place] for place in (0, -2, -1)] == ["task", "next", "last"]


def test_abort_and_stop_work_without_a_worker(world):
    for verb, state in (("abort", "idle"), ("stop", "stopped")):
        handle, _ = world.busy(verb)
        world.worker(handle).kill()
        world.reaches(handle, state="interrupted")
        world.run(verb, handle)
        assert world.status(handle).items() >= {"state": state, "outcome": "aborted"}.items()
        assert world.processes(handle) == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--provider", "nowhere", "--model", "x"], 'Unknown provider "nowhere"'),
        (["-e", "broken.mjs"], "its own words"),
        (["--tools", "read,reed"], "no tool named reed"),
    ],
)
def test_a_child_that_cannot_start_fails_with_the_cause(world, model, arguments, words):
    world.write("broken.mjs", "throw new Error('its own words')")
    assert words in world.run("spawn", "--wait", "task", *arguments, status=1).stderr
    [run] = world.runs()
    assert (run["state"], run["pending"], words in run["error"]) == ("failed", 1, True)
    assert model.requests == []


def test_a_missing_key_fails_the_run_until_resume_brings_one(world, model):
    world.providers(scripted=model.provider("$THE_KEY"))
    for arguments in (["--model", "scripted/one"], []):
        handle = world.spawn("task", *arguments)
        assert "API key" in world.run("wait", handle, status=1).stderr
        assert world.status(handle)["state"] == "failed"
    world.run("resume", handle, env={"THE_KEY": "k"})
    assert world.out("wait", handle) == "re: task"


def test_a_folder_that_is_gone_fails_the_run(world, inproc):
    folder = world.write("sub/file", "").parent
    handle = inproc.stored("x", "--cwd", "sub")
    shutil.rmtree(folder)
    assert f"{folder} is gone" in world.run("send", handle, "--wait", "y", status=1).stderr


def test_no_dialog_holds_up_the_start_and_the_users_trust_decision_stands(world, inproc, model):
    world.write(".pi/APPEND_SYSTEM.md", "PROJECT-RULE")
    world.write(".pi/hooks/old", "")
    assert "no trust decision" in inproc.out("status", world.idle())
    assert not (world.agent / "trust.json").exists()
    (world.agent / "trust.json").write_text(json.dumps({str(world.project): True}))
    assert world.status(world.idle())["notice"] is None
    assert ["PROJECT-RULE" in request.system for request in model.requests] == [False, True]


def test_a_message_sent_during_a_reload_arrives_once(world):
    slow = """import {existsSync, writeFileSync} from "node:fs";
    export default (pi) => pi.on("session_shutdown", () => {
        writeFileSync("reloading", "");
        while (!existsSync("go"));
    });"""
    handle = world.idle("first", "-e", str(world.write("slow.mjs", slow)))
    world.pane(handle).enter("/reload")
    until((world.project / "reloading").exists)
    world.run("send", handle, "second")
    world.write("go", "")
    assert world.out("wait", handle) == "re: second"
    assert world.delivered(handle) == ["first", "second"]


def test_a_pi_that_cannot_write_its_transcript_fails_the_run(world):
    broken = """import fs from "node:fs";
    import {syncBuiltinESMExports} from "node:module";
    export default (pi) => pi.on("agent_start", () => {
        fs.appendFileSync = () => {};
        syncBuiltinESMExports();
    });"""
    handle = world.spawn("task", "-e", str(world.write("broken.mjs", broken)))
    assert "cannot write" in world.run("wait", handle, status=1).stderr
    assert world.status(handle).items() >= {"state": "failed", "pending": 1}.items()


def test_a_waiter_outlasts_a_move_to_another_model(world, model):
    handle, _ = world.busy()
    waiter = world.waiting("wait", handle, handle=handle)
    world.run("resume", handle, "--model", "two")
    world.finish(waiter)
    assert model.requests[-1].body["model"] == "two"


def test_stop_returns_behind_a_resume_that_is_stuck_on_tmux(world, inproc):
    world.tmux("new", "-d", "cat")
    server = psutil.Process(int(world.tmux("display", "-p", "#{pid}")))
    inproc.run("stop", handle := inproc.stored())
    server.suspend()
    resume = world.start("resume", handle)
    world.reaches(handle, state="idle")
    world.run("stop", handle)
    assert (resume.poll(), world.status(handle)["state"]) == (None, "stopped")
