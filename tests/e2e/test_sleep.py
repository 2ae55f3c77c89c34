import json

from support.model import bash, say
from support.sandbox import both_ways
from support.world import until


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


def test_the_worker_of_a_long_sleeper_leaves_and_send_still_wakes_it(world, inproc):
    world.config('sleep_after = "0.1s"')
    inproc.run("stop", handle := inproc.stored())
    path = world.folder(handle) / "run.json"
    world.write(path, json.loads(path.read_text()) | {"leave_after": 0.1})
    world.run("resume", handle)
    until(lambda: not world.sessions())
    assert world.status(handle).items() >= {"state": "idle", "asleep": True}.items()
    assert world.out("send", handle, "--wait", "second") == "re: second"


@both_ways
def test_a_job_that_uses_cpu_keeps_it_awake_and_what_sleep_ends_is_named(world, model, sandbox):
    world.config('sleep_after = "0.1s"')
    build = "(until [ -e enough ]; do for _ in {1..8000}; do :; done; sleep 0.05; done; touch built) >/dev/null 2>&1 &"
    model.script("task", bash(f"{build} sleep 600 >/dev/null 2>&1 &"), say("started"))
    model.script("serve", bash("sleep 600 >/dev/null 2>&1 &"), say("started"))
    handle = world.idle("task", *sandbox)
    world.reaches(world.idle("serve", *sandbox), asleep=True)
    assert not world.status(handle)["asleep"]
    world.write("enough", "")
    assert world.reaches(handle, asleep=True)["notice"].endswith("were ended with its Pi: sleep 600")
    assert (world.project / "built").exists()
    for message in ("second", "third"):
        world.run("send", handle, "--wait", message)
    _, second, third = model.requests[-1].prompts
    assert (second.endswith("was ended: sleep 600"), third, world.status(handle)["notice"]) == (True, "third", None)
