import os
import subprocess

import pytest
from support.model import bash
from support.parent import Parent, counts_usage
from support.world import is_alive, json_lines, until


@pytest.mark.parametrize("how", ["/new", "kill"])
def test_children_leave_with_the_parent_and_come_back_with_it(world, inproc, how):
    parent = Parent(world)
    idle, stopped = parent.spawn("--no-notify", "idle"), parent.stored("stopped", "--no-notify")
    busy, _ = parent.busy()
    inproc.run("wait", idle)
    inproc.run("stop", stopped)
    if how.startswith("/"):
        parent.screen.enter(how)
        parent.screen.shows("1 subagent was interrupted")
    else:
        parent.screen.process().kill()
    until(lambda: not world.sessions())
    assert [world.status(each)["state"] for each in (idle, stopped, busy)] == ["idle", "stopped", "interrupted"]

    parent = Parent(world)
    parent.hears(f"{busy} completed turn 1")
    until(lambda: f"pi-subagent-{idle}" in world.sessions())
    assert (world.status(idle)["asleep"], world.processes(idle)) == (True, [])
    assert (world.status(stopped)["state"], world.delivered(busy)) == ("stopped", ["task"])


def test_children_stay_through_a_reload_and_until_the_last_parent_leaves(world):
    first = Parent(world)
    handle, reply = first.busy()
    pi, watcher = world.pi(handle), first.watcher()
    first.screen.enter("/reload")
    until(lambda: not is_alive(watcher))
    second = Parent(world)
    second.screen.shows(handle)
    assert "interrupted" not in first.quit()
    reply.release()
    second.hears("working on task")
    assert is_alive(pi)
    second.quit()
    until(lambda: not is_alive(pi))


def test_a_watch_that_dies_is_replaced_and_children_leave_when_it_dies_with_its_parent(world):
    parent = Parent(world)
    handle, reply = parent.busy()
    parent.screen.shows(handle)
    parent.watcher().kill()
    parent.screen.shows("subagent watch ended")
    reply.release()
    parent.hears("working on task")

    busy, _ = parent.busy("second")
    for victim in (parent.screen.process(), parent.watcher()):
        victim.kill()
    until(lambda: not world.sessions())
    assert [world.status(each)["state"] for each in (handle, busy)] == ["idle", "interrupted"]


def test_pi_works_on_where_subagent_is_missing(world):
    world.run("setup")
    link = world.agent / "extensions/subagent-cli/bin/subagent"
    link.unlink()
    path = ":".join(each for each in world.env["PATH"].split(":") if not os.path.exists(f"{each}/subagent"))
    screen = world.terminal("pi", env={"PATH": path})
    screen.shows("subagent watch ended")
    screen.enter("hello")
    assert screen.shows("re: hello").count("subagent watch ended") == 1


def test_an_answer_that_wait_printed_to_a_killed_parent_still_arrives(world, model):
    parent = Parent(world)
    handle, reply = parent.busy()
    model.script("collect it", bash(f"subagent wait {handle}; sleep 999"))
    parent.screen.enter("collect it")
    until(
        lambda: any(
            each.cmdline()[-2:] == ["wait", handle] and each.net_connections("unix") for each in world.processes()
        )
    )
    reply.release()
    until(lambda: world.events(handle, "collected"))
    parent.screen.process().kill()
    until(lambda: not world.sessions())
    Parent(world).hears("working on task")


def test_the_queue_keeps_its_order_when_the_parent_returns(world, model):
    world.config("[limits]\nparallel = 1")
    parent = Parent(world)
    parent.busy("job 0")
    for number in range(1, 3):
        parent.spawn(f"job {number}")
    assert "3 subagents were interrupted" in parent.quit()
    Parent(world).hears("re: job 2")
    assert [each.prompts[0] for each in model.requests if each.body["model"] == "one"] == [
        f"job {n}" for n in (0, 0, 1, 2)
    ]


def test_the_model_is_told_of_a_child_that_will_not_answer_and_one_whose_worker_is_killed_answers(world, model):
    world.config("[limits]\nparallel = 1")
    parent = Parent(world)
    busy, _ = parent.busy()
    queued = parent.spawn("later")
    world.run("stop", queued)
    parent.hears(f"{queued} was STOPPED")
    world.worker(busy).kill()
    parent.hears(f"{busy} completed")
    assert "INTERRUPTED" not in parent.caught_up()
    reply = model.hold("the next job")
    world.run("send", busy, "the next job")
    reply.wait()
    world.tmux("kill-session", "-t", f"=pi-subagent-{busy}")
    parent.hears(f"{busy} was INTERRUPTED")
    assert parent.caught_up().count("INTERRUPTED") == 1


def test_a_child_may_outlive_its_parent_and_print_mode_leaves_its_report_for_later(world):
    parent = Parent(world)
    handle, reply = parent.busy("task", "--outlive-parent")
    assert "interrupted" not in parent.quit()
    reply.release()
    world.run("wait", handle)
    own = world.model.hold("question", "its own answer")
    command = ["pi", "-p", "--session", parent.file, "question"]
    with subprocess.Popen(
        command, env=world.env, cwd=world.project, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
    ) as pi:
        if counts_usage(world):  # That shows that the extension knows of the report.
            until(lambda: any(entry.get("kind") == "subagent" for entry in json_lines(parent.file)))
        own.wait().release()
        assert pi.stdout.read() == "its own answer\n"
    assert not parent.reports()
    Parent(world).hears("working on task")
