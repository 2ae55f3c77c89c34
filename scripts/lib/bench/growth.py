"""How the cost of a command grows with the number of runs. One child is held at the model, and the others wait."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager

from support.world import World, command_line

from .many import warm_up
from .measures import new_world, report, timed

ITEMS = '[[task]]\nname = "{name}"\nprompt = "Do {{item}}"\nfor_each = {items}\n{more}\n'


def task(name: str, count: int, more: str = "") -> str:
    return ITEMS.format(name=name, items=json.dumps([f"i{number}" for number in range(count)]), more=more)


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
    def clear(count: int, more: str, *command: str) -> tuple[float, float]:
        with accepted(task("t", count, more)) as (world, accepting):
            return accepting, timed(world, world.command, *command)

    (_, few), (accepting, many) = (clear(n, "worktree = true", "rm", "--all", "--force") for n in (100, 1000))
    report("rm --all of 1,000 items, against 100", many, few, 10, "s")
    report("the same, against accepting them", many, accepting, 2, "s")
    (_, few), (_, many) = (clear(count, "", "stop", "--all") for count in (750, 3000))
    report("stop --all of 3,000, against 750", many, few, 4, "s")


def holders_cpu(world: World) -> float:
    holders = (each for each in world.processes() if "subagent_cli.runtime.holder" in command_line(each))
    return float(sum(sum(each.cpu_times()[:2]) for each in holders))


def pairs() -> None:
    def measure(count: int) -> tuple[float, float]:
        with accepted(task("a", count) + task("b", count, 'after = "a"')) as (world, seconds):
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
