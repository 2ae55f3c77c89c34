import signal
from contextlib import suppress

import psutil
from support.model import bash, fail
from support.world import is_alive, until

LINGER = "(set -m; nohup sleep 600 >/dev/null 2>&1 &); env -i sleep 601 & echo $! > pid; touch started; sleep 602"


def test_abort_ends_the_turn_cancels_what_waits_and_keeps_the_child(world):
    handle, _ = world.busy()
    world.reaches(handle, activity="writing")
    pi = world.pi(handle)
    senders = [
        world.waiting("send", handle, "--wait", *m, handle=handle) for m in (["steer"], ["--follow-up", "later"])
    ]
    result = world.run("abort", handle)
    assert (result.stdout, "Cancelled 2 messages" in result.stderr) == (f"{handle} aborted\n", True)
    for sender in senders:
        assert "cancelled" in world.finish(sender, 1).stderr
    result = world.run("wait", handle, status=1)
    assert (result.stdout, "aborted" in result.stderr) == ("working on task\n", True)
    assert world.out("send", handle, "--wait", "again") == "re: again"
    assert world.delivered(handle) == ["task", "again"]
    assert world.pi(handle) == pi
    world.run("abort", handle)
    assert world.out("wait", handle) == "re: again"

    # A message that is cancelled before its turn gets no older answer.
    pi.suspend()
    world.run("send", handle, "never")
    until(lambda: world.status(handle)["state"] != "queued")
    world.run("abort", handle)
    with suppress(psutil.NoSuchProcess):  # It is ended if it had been given the message.
        pi.resume()
    result = world.run("wait", handle, status=1)
    assert (result.stdout, "cancelled" in result.stderr) == ("", True)
    world.run("send", handle, "--wait", "last")
    assert world.delivered(handle) == ["task", "again", "last"]

    # A Pi that does not heed the abort is ended.
    reply = world.model.hold("stuck")
    world.run("send", handle, "stuck")
    reply.wait()
    (pi := world.pi(handle)).suspend()
    world.run("abort", handle)
    assert (is_alive(pi), world.status(handle)["outcome"]) == (False, "aborted")


def test_stop_leaves_no_process_and_keeps_messages(world, model):
    model.script("task", bash(LINGER))
    handle = world.spawn("task")
    until((world.project / "started").exists)
    unmarked = psutil.Process(int((world.project / "pid").read_text()))
    world.run("send", handle, "steer")
    world.run("send", handle, "--follow-up", "later")
    for _ in range(2):
        assert world.out("stop", handle) == f"{handle} stopped"
    assert (world.processes(handle), is_alive(unmarked), world.sessions()) == ([], False, [])
    assert world.status(handle).items() >= {"state": "stopped", "outcome": "aborted", "pending": 2}.items()
    for verb in (["send", handle, "x"], ["wait", handle]):
        assert f"subagent resume {handle}" in world.run(*verb, status=1).stderr
    assert "--force" in world.run("rm", handle, status=1).stderr
    world.run("resume", handle)
    assert world.out("wait", handle, "--turn", "3") == "re: later"
    told = "steer\n\nSince your last reply, what you had left running in the background was ended: sleep 600"
    assert world.delivered(handle) == ["task", told, "later"]


def test_stop_ends_a_hung_pi_and_a_hung_worker(world):
    (one, _), (two, _) = world.busy("one"), world.busy("two")
    hung = [world.pi(one), world.pi(two), world.worker(two)]
    # tmux continues a pane's process when it stops, so the server is held still as well.
    server = hung[2].parent()
    for process in (server, *hung):
        process.suspend()
    world.run("stop", one, two)
    server.resume()
    assert not any(map(is_alive, hung))
    assert [(run["state"], run["outcome"]) for run in world.runs()] == [("stopped", "aborted")] * 2


def test_resume_tries_again_on_another_model_with_the_stored_settings(world, model):
    model.script("task", fail(402, "out of credit"))
    handle = world.spawn("task", "--tools", "read")
    world.run("wait", handle, status=1)
    world.run("resume", handle, "--model", "scripted/two", "--thinking", "high")
    world.run("wait", handle)
    request = model.requests[-1]
    assert (request.body["model"], request.tools, request.prompts[0]) == ("two", ["read"], "task")
    assert world.status(handle).items() >= {"model": "scripted/two", "thinking": "high", "error": None}.items()
    pi = world.pi(handle)
    world.run("resume", handle)
    assert (world.pi(handle), world.status(handle)["state"], len(model.requests)) == (pi, "idle", 2)


def test_rm_force_ends_a_busy_run_and_its_waiter(world):
    handle, _ = world.busy()
    waiter = world.waiting("wait", handle, handle=handle)
    world.run("rm", handle, status=1)
    assert world.status(handle)["state"] == "busy"
    result = world.run("rm", "--force", "nothing", handle, status=1)
    assert result.stdout == f"{handle} removed\n"
    assert world.finish(waiter, None).returncode in (1, 2)
    assert world.processes(handle) == []
    assert [path for path in world.state.rglob("*") if handle in path.name] == []


def test_a_visitors_window_does_not_keep_a_run_alive_or_from_resuming(world):
    handle, _ = world.busy()
    worker = world.worker(handle)
    world.tmux("new-window", "-t", f"=pi-subagent-{handle}:", "cat")
    worker.send_signal(signal.SIGKILL)
    world.reaches(handle, state="interrupted")
    world.run("resume", handle)
    world.run("wait", handle)
    world.run("stop", handle)
    assert world.sessions() == []
