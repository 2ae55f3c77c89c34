"""How the cost of a command grows with the number of runs. One child is held at the model, and the others wait."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count, pairwise
from statistics import median

import psutil
from support.model import bash, say
from support.world import World, command_line, until

from .many import at_rest, copy_run, show_waiting, warm_up
from .measures import medians, new_world, report, timed

ITEMS = '[[task]]\nname = "{name}"\nprompt = "Do {{item}}"\nfor_each = {items}\n{more}\n'


def task(name: str, items: int, more: str = "") -> str:
    return ITEMS.format(name=name, items=json.dumps([f"i{number}" for number in range(items)]), more=more)


@contextmanager
def accepted(plan: str) -> Iterator[tuple[World, float]]:
    """A world in which this plan waits, and how long `batch` took."""
    with new_world() as world:
        world.repository({"a": ""})
        world.env |= {"SUBAGENT_SESSION": "night", "SUBAGENT_PARALLEL": "1"}
        warm_up(world)
        world.model.hold("Do ")
        yield world, timed(world, world.command, "batch", str(world.write(world.root / "plan.toml", plan)))


def clearing() -> None:
    def clear(items: int, more: str, *command: str) -> tuple[float, float]:
        with accepted(task("t", items, more)) as (world, accepting):
            return accepting, timed(world, world.command, *command)

    (_, few), (accepting, many) = (clear(n, "worktree = true", "rm", "--all", "--force") for n in (100, 1000))
    report("rm --all of 1,000 items, against 100", many, few, 10, "s")
    report("the same, against accepting them", many, accepting, 2, "s")
    few, many = medians(3, lambda: clear(1000, "", "stop", "--all")[1], lambda: clear(4000, "", "stop", "--all")[1])
    report("stop --all of 4,000, against 1,000", many, few, 4, "s")


def holders_cpu(world: World) -> float:
    return float(sum(sum(each.cpu_times()[:2]) for each in world.holders()))


def pairs() -> None:
    def measure(items: int) -> tuple[float, float]:
        with accepted(task("a", items) + task("b", items, 'after = "a"')) as (world, seconds):
            return seconds, holders_cpu(world)

    few, many = measure(50), measure(500)
    report("batch of 500 items after 500, against 50", many[0], few[0], 10, "s")
    report("the holder's CPU for that", many[1], few[1], 10, "s")


def refusal() -> None:
    with new_world() as world:
        world.write("items.txt", "".join(f"i{number}\n" for number in range(100_000)))
        world.write("plan.toml", '[[task]]\nname = "t"\nprompt = "{item}"\nfor_each = { from_file = "items.txt" }')
        started = time.monotonic()
        assert "limits.per_session" in world.finish(world.start("batch", "plan.toml"), status=2).stderr
    report("100,000 items are refused", time.monotonic() - started, 2, 1, "s")


def history() -> None:
    """Against a plan that has finished 10 runs, one that has finished 2,000."""
    numbers = count()

    def prepare(world: World, runs: int) -> str:
        world.env["SUBAGENT_PARALLEL"] = "1"
        plan = world.write("first.toml", "budget = 1000\n" + task("t", 1, 'only_write = "{item}"'))
        world.run("batch", "--wait", plan)
        [run] = world.json("list", "--all-sessions")
        world.run("stop", run["handle"])
        copy_run(world, run["handle"], runs - 1)
        return str(run["session"])

    def second_plan(world: World) -> float:
        plan = world.write(f"{next(numbers)}.toml", task("t", 50, 'only_write = "{item}"'))
        return timed(world, world.command, "batch", "--dry-run", str(plan))

    def step(world: World, session: str) -> float:
        world.model.script(name := f"task {next(numbers)}.", *(bash(f"echo {each}") for each in range(20)), say("Done"))
        world.run("stop", world.idle(name, "--session", session))
        requests = [each.at for each in world.model.requests if each.prompts[0].startswith(name)]
        return float(median(later - earlier for earlier, later in pairwise(requests)))

    with new_world() as young, new_world() as old:
        sessions = {young: prepare(young, 10), old: prepare(old, 2000)}
        few, many = medians(9, *(partial(second_plan, world) for world in sessions))
        report("a second plan with only_write", many, few, 1.1)
        few, many = medians(5, *(partial(step, *each) for each in sessions.items()))
        report("a step under a budget", many, few, 1.1)


def ten_thousand() -> None:
    with accepted(task("t", 1000, "worktree = true")) as (_, floor):
        pass
    with accepted(task("t", 10_000, "worktree = true")) as (world, seconds):
        report("each of 10,000 items, against 1,000", seconds / 10, floor, 1.1)
        until(lambda: sum(map(is_worker, world.processes())) == 1)
        [worker] = filter(is_worker, world.processes())
        theirs = {worker, *worker.children(recursive=True)}
        show_waiting("10,000 queued", *at_rest([each for each in world.processes() if each not in theirs], 100))
        for verb in ("list", "report"):
            report(f"{verb} of them, at most 5 s", timed(world, world.command, verb), 5, 1, "s")
        started, screen = time.monotonic(), world.terminal(world.command, "top")
        screen.shows("t:i")
        report("top's first screen, at most 5 s", time.monotonic() - started, 5, 1, "s")
        started = time.monotonic()
        screen.press("?")
        screen.shows("Keys")
        report("a key in top, at most 0.5 s", time.monotonic() - started, 0.5, 1, "s")


def is_worker(process: psutil.Process) -> bool:
    words = command_line(process)
    return "subagent_cli.runtime.worker" in words and "python" in words[0]
