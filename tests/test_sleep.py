import json

from world import until


def test_an_idle_run_sleeps_and_a_message_or_a_key_wakes_it(world, model):
    world.config('sleep_after = "0.2s"')
    handle = world.idle()
    world.reaches(handle, asleep=True)
    assert not world.processes(handle)
    assert world.out("send", handle, "--wait", "second") == "re: second"
    assert model.requests[-1].prompts == ["first", "second"]
    world.pane(handle).shows("asleep")
    world.pane(handle).press("x")
    world.pane(handle).shows("re: second")


def test_a_visitor_keeps_it_awake_and_off_means_never(world):
    world.config('sleep_after = "off"')
    sleepless = world.idle()
    world.config('sleep_after = "0.2s"')
    visited, reply = world.busy()
    terminal = world.terminal("tmux", "attach", "-t", f"pi-subagent-{visited}")
    terminal.shows("working on task")
    reply.release()
    world.run("wait", visited)
    world.reaches(world.idle(), asleep=True)
    assert not world.status(visited)["asleep"]
    terminal.press("C-b", "d")
    world.reaches(visited, asleep=True)
    assert not world.status(sleepless)["asleep"]


def test_the_worker_of_a_long_sleeper_leaves_and_send_still_wakes_it(world):
    world.config('sleep_after = "0.1s"')
    handle = world.idle()
    world.run("stop", handle)
    path = world.folder(handle) / "run.json"
    world.write(path, json.loads(path.read_text()) | {"leave_after": 0.1})
    world.run("resume", handle)
    until(lambda: not world.sessions())
    assert world.status(handle).items() >= {"state": "idle", "asleep": True}.items()
    assert world.out("send", handle, "--wait", "second") == "re: second"
