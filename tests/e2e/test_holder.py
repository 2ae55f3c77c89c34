"""Runs that only wait are kept by one process for their session."""

import json

import pytest
from support.installation import Installation
from support.model import bash, call, fail, say
from support.world import command_line, is_alive, until

from subagent_cli import Session
from subagent_cli.parent.announcer import Announcer, Memory
from subagent_cli.runtime.worker.parking import Parking
from subagent_cli.store.paths import Home

SEATS = 3


@pytest.fixture(autouse=True)
def one_slot(world):
    world.env |= {"SUBAGENT_PARALLEL": "1", "SUBAGENT_SESSION": "held"}


@pytest.fixture
def few_seats(world):
    Installation(world).put_todays_with("runtime/handoff.py", "SEATS = 256", f"SEATS = {SEATS}")


def held(world, *arguments, **options):
    """A run whose pane has only a waiting shell."""
    handle = world.spawn(*arguments, **options)
    until(lambda: world.worker(handle).cmdline()[:1] == ["/bin/sh"], f"{handle} to be held")
    return handle


def states(world):
    return {run["handle"]: run["state"] for run in world.runs()}


def test_killing_the_holder_interrupts_its_runs_and_resume_keeps_their_messages_and_order(world, model):
    busy, reply = world.busy()
    first, second, third = (held(world, task) for task in ("a", "b", "c"))
    world.run("send", third, "--follow-up", "d")
    waiter = world.waiting("wait", second, handle=second)
    holder = world.holder()
    holder.kill()
    assert "interrupted" in world.finish(waiter, 1).stderr
    until(lambda: world.sessions() == [f"pi-subagent-{busy}"])
    assert states(world) == {busy: "busy"} | dict.fromkeys([first, second, third], "interrupted")
    assert "resume" in world.run("send", first, "refused", status=1).stderr
    world.run("resume", third)
    world.run("resume", "--all")
    reply.release()
    assert world.out("wait", third) == "re: d"
    assert [each.prompts[-1] for each in model.requests] == ["task", "a", "b", "c", "d"]


def test_resuming_many_starts_no_pi_that_has_nothing_to_do(world, model):
    world.config('sleep_after = "0.1s"')
    model.script("unsure", call("subagent_ask", question="Red or blue?"))
    handles = [held(world, "unsure", "--can-ask"), held(world, "done")]
    world.run("stop", handles[1])
    world.holder().kill()
    world.reaches(handles[0], state="interrupted")
    world.run("resume", *handles)
    for handle in handles:
        until(lambda handle=handle: world.worker(handle).cmdline()[:1] == ["/bin/sh"])
    assert [len(world.events(handle, "pi_started")) for handle in handles] == [1, 1]
    assert [states(world)[handle] for handle in handles] == ["blocked", "idle"]


def test_a_run_that_the_holder_cannot_start_fails_and_is_notified(world):
    log = world.write(world.root / "told", "")
    world.config(f'notify = ["sh", "-c", "cat >> {log}"]')
    _, reply = world.busy()
    handle = held(world, "later")
    world.write(f"{Home(str(world.state)).find(handle).launch_socket}/in-the-way", "")
    reply.release()
    assert "could not be started" in world.run("wait", handle, status=1).stderr
    until(lambda: f"{handle} failed: it could not be started" in log.read_text())


def test_each_run_keeps_its_own_environment_and_no_key_is_shown_or_stored(world, model):
    world.providers(scripted=model.provider("$THE_KEY"))
    _, reply = world.busy(env={"THE_KEY": "dummy-key-0"})
    for number in (1, 2):
        model.script(f"job {number}", bash("umask"), say("done"))
        last = held(world, f"job {number}", env={"THE_KEY": f"dummy-key-{number}"}, umask=0o011 * number)
    holder = world.holder()
    shown = [*map(command_line, world.processes()), holder.environ(), world.worker(last).environ()]
    shown += [world.tmux("show-environment", *scope) for scope in (["-g"], ["-t", f"=pi-subagent-{last}"])]
    shown += [path.read_bytes() for path in world.state.rglob("*") if path.is_file()]
    assert "dummy-key" not in str(shown)
    reply.release()
    world.run("wait", last)
    ends = [model.asked(f"job {number}")[-1] for number in (1, 2)]
    assert [(each.key, each.results[0].strip()) for each in ends] == [("dummy-key-1", "0011"), ("dummy-key-2", "0022")]


def test_the_holder_leaves_with_its_last_run(world):
    world.busy()
    stopped, killed = held(world, "a"), held(world, "b")
    holder = world.holder()
    world.run("stop", stopped)
    assert world.status(killed)["state"] == "queued"
    world.tmux("kill-session", "-t", f"=pi-subagent-{killed}")
    until(lambda: not is_alive(holder))
    assert world.status(killed)["state"] == "interrupted"
    assert not [*world.state.rglob("holder.sock"), *world.state.rglob("*.pipe")]


def test_a_pause_during_a_set_up_leaves_no_process_behind(world, model):
    world.env["SUBAGENT_PARALLEL"] = "2"
    world.repository({"file": "text"})
    patient = ["--retry-for", "1h", "--model", "scripted/one"]
    (limit := fail(429, "Usage limit reached. Try again in 50 min.")).held = True
    model.script("first", limit)
    world.spawn("first", *patient)
    limit.wait()
    gate = world.root / "gate"
    handle = world.spawn("second", *patient, "--worktree", "--setup", f"test -e {gate} || sleep 600")
    until(lambda: "sleep" in world.programs(handle))
    limit.release()
    until(lambda: world.worker(handle).cmdline()[:1] == ["/bin/sh"])
    assert not world.programs(handle)
    gate.touch()
    (world.folder(handle).parent / "pauses.json").unlink()
    assert world.out("wait", handle) == "re: second"


@pytest.mark.usefixtures("few_seats")
def test_past_the_last_seat_a_run_has_a_session_only_when_it_starts_or_is_visited(world, model):
    world.env["SUBAGENT_PARALLEL"] = "2"
    (gate, _), (busy, reply) = world.busy("gate"), world.busy()
    seated = [held(world, "later", "--after", gate)]
    seated += [world.spawn("later", "--after", gate) for _ in range(SEATS - 1)]
    next_up, visited, *others = (world.spawn(task) for task in ("next", "visited", "x", "y"))
    assert set(world.sessions()) == {f"pi-subagent-{handle}" for handle in (gate, busy, *seated)}

    terminal = world.terminal(world.command, "attach", visited)
    assert "number 2 in line" in terminal.shows(f"{visited} is ")
    model.hold("next", "its turn has come")
    reply.release()
    until(lambda: model.asked("next"))
    world.pane(next_up).shows("its turn has come")

    # The holder learns of the server's end through a pane, and so makes sure that it has one.
    world.run("stop", busy, visited, *seated)
    until(lambda: f"pi-subagent-{others[0]}" in world.sessions())
    holder = world.holder()
    world.tmux("kill-server")
    until(lambda: not is_alive(holder))
    assert {states(world)[handle] for handle in others} == {"interrupted"}
    assert not world.sessions()
    assert [each.prompts[-1] for each in model.requests] == ["gate", "task", "next"]

    # A parent is told of both, though one never had a pane.
    statuses = {handle: Session(env=world.env).get(handle).status() for handle in others}
    announcer = Announcer(Home(str(world.state)).session("held"), statuses, "parent", Memory())
    announcer.refresh(others)
    assert [status.handle for status, _ in announcer.due()] == others
    announcer.reviving = others[:1]
    assert [status.handle for status, _ in announcer.due()] == others[1:]


@pytest.mark.usefixtures("few_seats")
def test_a_long_plan_takes_no_seat_until_a_run_is_visited(world):
    world.config("[limits]\nparallel = 1")
    world.busy()
    held(world, "first")
    items = json.dumps([str(number) for number in range(SEATS + 10)])
    plan = world.write("plan.toml", f'[[task]]\nname = "t"\nprompt = "{{item}}"\nfor_each = {items}')
    handles = [line.split()[1] for line in world.out("batch", plan).splitlines()]
    assert len(world.sessions()) == 2
    world.terminal(world.command, "attach", handles[10]).shows("number 12 in line")
    assert len(world.sessions()) == 3


def test_runs_that_a_full_holder_cannot_take_go_to_another_and_keep_their_order(world, model):
    Installation(world).put_todays_with("runtime/holder/holder.py", "allow_many_files(_FILES) // _FILES_A_RUN", "2")
    _, reply = world.busy()
    handles = [world.spawn(task) for task in "abc"]
    until(lambda: len(world.holders()) == 2)
    assert {states(world)[handle] for handle in handles} == {"queued"}
    reply.release()
    assert [world.out("wait", handle) for handle in handles] == [f"re: {task}" for task in "abc"]
    assert [each.prompts[-1] for each in model.requests] == ["task", *"abc"]
    world.run("stop", "--all")
    until(lambda: not world.holders())


@pytest.mark.parametrize(("ending", "starts"), [("kill -9 $$", 2), ("exit 1", 1)])
def test_a_holder_killed_as_it_loads_is_started_again_and_a_broken_one_is_not(world, monkeypatch, ending, starts):
    python = world.write("python", f"#!/bin/sh\necho >> {world.root}/starts; {ending}")
    monkeypatch.setattr("sys.executable", str(python))
    parking = Parking(Home(str(world.state)).session("night").reserve(), 0, 0)
    parking.start_holder(0)  # It cannot be run yet, which may pass.
    python.chmod(0o755)
    parking.start_holder(0)
    parking.start_holder(0)
    assert (world.root / "starts").read_text() == "\n" * starts
