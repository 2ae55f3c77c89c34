"""The figures for many runs at once."""

import json
import os
import shutil
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial

import psutil
from support.model import Reply, Request, call, limited, say
from support.world import World, command_line, until

from subagent_cli.store.paths import Home
from subagent_cli.system.caller import PROCESS
from subagent_cli.verbs.resume import resume, revive

from .measures import MIB, medians, memory, new_world, report, timed

TASKS = [f"task {number}." for number in range(50)]
PLAN = """
budget = 50

[[task]]
name = "types"
for_each = "src/**/*.py"
prompt = "Add type annotations to {item}"
worktree = true
only_write = "{item}"
check = 'test -f "$SUBAGENT_ITEM"'
retry_for = "8h"
"""


def with_peak_memory(world: World, job: Callable[[], object], *, sampling: bool) -> tuple[float, float]:
    """How long the job takes, and the most memory that the world holds meanwhile, sampled every two seconds."""
    peak, started = 0.0, time.monotonic()
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(job)
        while not wait([outcome], timeout=2 if sampling else None).done:
            with suppress(psutil.Error):
                peak = max(peak, sum(map(memory, world.processes())))
        outcome.result()
    return time.monotonic() - started, peak


def fifty() -> None:
    """With a model that answers at once, both sides only start processes, and sampling memory would slow them."""
    floor, screens, ours = medians(3, lambda: fifty_bare(0)[0], fifty_screens, lambda: through_batch(50, 0)[0])
    report("fifty tasks, six at a time, instant replies", ours, floor, 1.35, "s")
    report("fifty bare Pi that each draw a screen", screens, floor, None, "s")
    (floor, floor_memory), (ours, our_memory) = fifty_bare(3), through_batch(50, 3)
    report("the same, 3 s a reply", ours, floor, 1.5, "s")
    report("their peak memory", our_memory, floor_memory, None, "MiB")


def answer_after(latency: float, request: Request) -> Reply:
    time.sleep(latency)
    return say(f"re: {request.prompts[-1]}")


def fifty_bare(latency: float) -> tuple[float, float]:
    with new_world() as world, ThreadPoolExecutor(6) as pool:
        world.model.default = partial(answer_after, latency)
        return with_peak_memory(
            world, lambda: list(pool.map(partial(timed, world, "pi", "-p"), TASKS)), sampling=latency > 0
        )


def fifty_screens() -> float:
    """The least that children cost if a person can attach to them: Pi in tmux, and an extension that ends it."""
    with new_world() as world, ThreadPoolExecutor(6) as pool:
        leave = world.write("leave.ts", 'export default (pi) => pi.on("agent_settled", () => process.exit());')
        world.tmux("new", "-d", "-s", "keeps-the-server", "cat", "-")

        def run_one(task: str) -> None:
            script = 'pi -e "$0" "$1"; tmux wait-for -S "$1"'
            world.tmux("new", "-d", "-x", "160", "-y", "48", "--", "sh", "-c", script, str(leave), task)
            world.tmux("wait-for", task)

        run_one("first")
        started = time.monotonic()
        list(pool.map(run_one, TASKS))
        assert len(world.model.requests) == len(TASKS) + 1
        return time.monotonic() - started


def warm_up(world: World) -> None:
    """The first child of a new state folder has Pi compile the bridge, which no later one does."""
    world.run("spawn", "--wait", "--rm", "first")
    world.model.requests.clear()


def through_batch(count: int, latency: float) -> tuple[float, float]:
    with new_world() as world:
        world.model.default = partial(answer_after, latency)
        warm_up(world)
        tasks = [f"task {number}." for number in range(count)]
        plan = world.write("plan.toml", f'[[task]]\nname = "t"\nprompt = "{{item}}"\nfor_each = {json.dumps(tasks)}')

        def run_all() -> None:
            lines = world.start("batch", plan, "--wait").communicate()[0].splitlines()
            assert [line for line in lines if line.startswith("re: ")] == [f"re: {task}" for task in tasks]

        figures = with_peak_memory(world, run_all, sampling=latency > 0)
        assert world.model.most_at_once() <= 6
        # A run can be overtaken only by those that start beside it.
        handles = os.listdir(world.state / "handles")
        times = sorted([world.events(each, kind)[0]["at"] for kind in ("accepted", "admitted")] for each in handles)
        assert all(sum(later[1] < own[1] for later in times[place + 1 :]) < 6 for place, own in enumerate(times))
    return figures


def thousand() -> None:
    """A hundred run before and after, so that drift touches both sides."""
    before, many, after = (through_batch(count, 0)[0] / count for count in (100, 1000, 100))
    report("1,000 instant tasks, each, against 100", many, (before + after) / 2, 1.1)


def at_rest(processes: list[psutil.Process], seconds: int = 20) -> tuple[float, float]:
    """Their memory, and their share of one core over that time, from five seconds after they came to wait."""
    time.sleep(5)
    before = sum(sum(each.cpu_times()[:2]) for each in processes)
    time.sleep(seconds)
    return sum(map(memory, processes)), (sum(sum(each.cpu_times()[:2]) for each in processes) - before) / seconds


def waiting() -> None:
    """First six are at the model and the rest queued; then a usage limit pauses all."""
    with new_world() as world:
        world.repository({f"src/p{number % 20}/m{number}.py": "" for number in range(1006)})
        world.env["SUBAGENT_SESSION"] = "night"
        warm_up(world)
        held = [replace(limited(3600), held=True) for _ in range(6)]
        world.model.script("Add type", *held)
        started = time.time()
        world.run("batch", world.write(world.root / "plan.toml", PLAN))
        report("a plan of 1,006 items is accepted", time.time() - started, 15, 1, "s")
        runs = world.json("list")
        first, last = world.events(runs[0]["handle"], "pi_started"), world.events(runs[-1]["handle"], "accepted")
        print(f"its first Pi started {last[0]['at'] - first[0]['at']:.1f} s before its last task was stored")
        for reply in held:
            reply.wait()
        until(lambda: len(world.sessions()) == 256 + len(held))
        working = [world.worker(run["handle"]) for run in runs[:6]]
        theirs = {each for worker in working for each in (worker, *worker.children(recursive=True))}
        show_waiting("1,000 queued", *at_rest([each for each in world.processes() if each not in theirs]))
        for reply in held:
            reply.release()
        until(lambda: all(run["paused_until"] and run["asleep"] for run in world.json("list")))
        until(lambda: is_all_held(world))
        show_waiting("1,000 paused", *at_rest(world.processes()))


def is_all_held(world: World) -> bool:
    programs = [os.path.basename(line[0]) for each in world.processes() if (line := command_line(each))]
    return sum(name.startswith("python") for name in programs) == 1


def show_waiting(how: str, held: float, share: float) -> None:
    report(f"memory of {how} runs, with tmux", held, 150 * MIB, 1, "MiB")
    print(f"they use {share:.2%} of one core, at most 1%  {'ok' if share < 0.01 else 'MISS'}")


def asleep(count: int, *, asking: bool = False) -> tuple[float, float, float]:
    """Copies of one run, each taken up as a returning parent would. Their memory, their CPU, and `list`."""
    with new_world() as world:
        if asking:
            world.model.script("unsure", call("subagent_ask", question="Red or blue?"))
            world.run("wait", handle := world.spawn("unsure", "--can-ask"), status=None)
        else:
            handle = world.idle()
        world.worker(handle).kill()
        until(lambda: not world.processes())
        copy_run(world, handle, count - 1)
        with world.entered():
            for run in Home(str(world.state)).runs():
                resume(PROCESS, run, {}) if asking else revive(PROCESS, run)
        until(lambda: is_all_held(world))
        assert len(world.sessions()) == min(count, 256)
        assert all(bool(run["question"]) == asking and run["asleep"] for run in world.json("list"))
        return *at_rest(world.processes()), medians(9, partial(timed, world, world.command, "list"))[0]


def sleeping() -> None:
    """Ten of each, since PSS shares the libraries out among those that use them."""
    with new_world() as world:
        pi = statistics.median(memory(world.pi(handle)) for handle in [world.idle() for _ in range(10)])
    report("memory of a sleeping child, one of ten", asleep(10)[0] / 10, pi, 0.12, "MiB")


def sleepers() -> None:
    few, many, most = map(asleep, (20, 200, 1000))
    report("memory of 200 sleeping children, against 20", many[0], few[0], 10, "MiB")
    report("list of them", many[2], few[2], 10)
    show_waiting("1,000 sleeping", *most[:2])


def asking() -> None:
    show_waiting("1,000 asking", *asleep(1000, asking=True)[:2])


def copy_run(world: World, handle: str, count: int) -> None:
    folder = world.folder(handle)
    for _ in range(count):
        copy = Home(str(world.state)).session(folder.parent.name).reserve()
        shutil.copytree(folder, copy.path, ignore=shutil.ignore_patterns("*.sock", "*.pipe"))


def stored() -> None:
    with new_world() as one, new_world() as thousand, new_world() as more:
        for world, count in ((one, 0), (thousand, 999), (more, 1999)):
            world.run("stop", handle := world.idle())
            copy_run(world, handle, count)
        times = medians(15, *(partial(timed, world, world.command, "list") for world in (one, thousand, more)))
        reports = medians(15, *(partial(timed, world, world.command, "report") for world in (one, thousand)))
    report("report of 1,000 runs, against one", reports[1], reports[0], 2.5)
    report("list of 1,000 runs, against one", times[1], times[0], 2.5)
    report("list of 2,000 runs, against 1,000", times[2], times[1], 2)
