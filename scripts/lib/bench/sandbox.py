"""A sandboxed child, against one without a sandbox."""

import statistics
import time
from functools import partial
from itertools import pairwise

from support.model import bash, say
from support.world import until

from .measures import MIB, medians, memory, new_world, report

_BOTH: tuple[list[str], list[str]] = ([], ["--sandbox"])


def sandbox() -> None:
    with new_world() as world:
        world.repository({"a": ""})
        world.tmux("new", "-d", "-s", "keeps-the-server", "cat", "-")
        resting, requests = set(world.processes()), world.model.requests

        def end(handle: str) -> None:
            world.run("rm", "--force", handle)
            until(lambda: set(world.processes()) == resting)

        def to_first_request(options: list[str]) -> float:
            count, started = len(requests), time.monotonic()
            handle = world.spawn("task", *options)
            until(lambda: len(requests) > count)
            end(handle)
            return float(requests[count].at - started)

        def with_calls(options: list[str]) -> tuple[float, float, float]:
            """From one request to the next, for the first call and for the later ones; and its memory afterwards."""
            count = len(requests)
            world.model.script(key := f"calls {count}.", *(bash("true") for _ in range(20)), say("done"))
            handle = world.idle(key, *options)
            first, *later = (after.at - before.at for before, after in pairwise(requests[count:]))
            held = sum(map(memory, [worker := world.worker(handle), *worker.children(recursive=True)]))
            end(handle)
            return first, statistics.median(later), held

        floor, start = medians(30, *(partial(to_first_request, each) for each in _BOTH))
        rounds = [[with_calls(each) for each in _BOTH] for _ in range(7)]
    report("sandboxed spawn to the first model request", start, floor, 1.1)
    plain, confined = ([*map(statistics.median, zip(*side, strict=True))] for side in zip(*rounds, strict=True))
    report("its first tool call, after an instant reply", confined[0], plain[0], None)
    report("each later call, which may take 20 ms more", confined[1], plain[1], round(1 + 0.02 / plain[1], 2))
    report("its memory, awake", confined[2], plain[2], None, "MiB")
    print(f"the sandbox adds {(confined[2] - plain[2]) / MIB:.0f} MiB")
