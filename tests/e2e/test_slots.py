from concurrent.futures import ThreadPoolExecutor

from support.world import until


def test_queued_runs_have_no_pi_and_start_in_the_order_of_their_work(world, inproc, model):
    world.config("[limits]\nparallel = 1")
    old = inproc.stored()
    first, reply = world.busy()
    world.run("send", first, "--follow-up", "second")
    third = world.json("spawn", "third")
    assert third["state"] == "queued"
    world.run("send", old, "fourth")
    assert world.status(old)["state"] == "queued"
    stopped, aborted, last = (world.spawn(task) for task in ("never", "nor this", "fifth"))
    world.pane(last).shows("number 5 in line")
    world.run("stop", stopped)
    world.run("abort", aborted)
    world.pane(last).shows("number 3 in line")
    assert not world.processes(last)
    assert [run["handle"] for run in world.runs("--state", "busy")] == [first]
    reply.release()
    assert world.out("wait", last) == "re: fifth"
    assert [each.prompts[-1] for each in model.requests] == ["task", "second", "third", "fourth", "fifth"]
    assert model.most_at_once() == 1


def test_simultaneous_spawns_keep_to_the_limit_and_idle_runs_make_room(world, model):
    world.env |= {"SUBAGENT_PARALLEL": "2", "SUBAGENT_SESSION": "fan"}
    replies = [model.hold(f"task {number}", f"answer {number}") for number in range(4)]
    with ThreadPoolExecutor(4) as pool:
        handles = list(pool.map(lambda number: world.spawn(f"task {number}"), range(4)))
    until(lambda: sum(reply.reached.is_set() for reply in replies) == 2)
    started = next(number for number, reply in enumerate(replies) if reply.reached.is_set())
    assert len(world.runs("--state", "queued")) == 2
    replies[started].release()  # Alone, since two that end together may leave nobody waiting.
    world.reaches(handles[started], state="idle", asleep=True)
    for reply in replies:
        reply.release()
    sections = [f"## {handle}\nanswer {number}\n" for number, handle in enumerate(handles)]
    assert world.out("wait", *handles) == "\n".join(sections)
    assert model.most_at_once() == 2


def test_a_killed_holder_frees_its_slot_and_a_killed_waiter_its_place(world):
    world.config("[limits]\nparallel = 1")
    holder, _ = world.busy()
    waiter, last = world.spawn("second"), world.spawn("third")
    for handle in (waiter, holder):
        world.worker(handle).kill()
    assert world.out("wait", last) == "re: third"
    world.run("resume", waiter)
    assert world.out("wait", waiter) == "re: second"


def test_what_a_person_types_never_waits_and_other_sessions_are_apart(world):
    world.config("[limits]\nparallel = 1")
    idle = world.idle()
    world.busy()
    world.pane(idle).enter("typed words")
    world.reaches(idle, turns=2)
    assert world.out("spawn", "--session", "other", "--wait", "x") == "re: x"


def test_spawn_refuses_past_the_limits_and_says_what_to_stop(world):
    world.config("[limits]\nparallel = 1\nper_session = 2\nper_user = 3")
    world.model.hold("task")
    with ThreadPoolExecutor(5) as pool:
        results = list(pool.map(lambda _: world.run("spawn", "-q", "task", status=None), range(5)))
    assert sorted(result.returncode for result in results) == [0, 0, 1, 1, 1]
    handle = world.runs()[1]["handle"]
    refusal = next(result.stderr for result in results if result.returncode)
    assert "per_session" in refusal
    assert handle in refusal
    world.spawn("--session", "other", "x")
    assert "per_user" in world.run("spawn", "--session", "other", "x", status=1).stderr
    world.run("stop", handle)
    world.spawn("x")
    assert len(list((world.state / "handles").iterdir())) == 4


def test_stop_all_starts_nothing_that_was_queued(world, inproc):
    assert "--session shell" in inproc.run("stop", "--all", status=2).stderr
    world.env |= {"SUBAGENT_PARALLEL": "1", "SUBAGENT_SESSION": "fan"}
    handles = [world.busy()[0], world.spawn("a"), world.spawn("b")]
    assert world.out("stop", "--all").splitlines() == [f"{handle} stopped" for handle in handles]
    assert not world.events(handles[1], "pi_started") + world.events(handles[2], "pi_started")
    assert not world.sessions()
