"""Measuring a figure beside its floor."""

import statistics
import subprocess
import time
from collections.abc import Callable

import psutil
from support.world import World

MIB = 2**20


def report(figure: str, value: float, floor: float, limit: float | None, unit: str = "ms") -> None:
    scale = {"ms": 1000, "s": 1, "MiB": 1 / MIB}[unit]
    ratio = value / floor
    verdict = "" if limit is None else f"at most {limit:g}x  {'ok' if ratio <= limit else 'MISS'}"
    print(f"{figure:44}{value * scale:8.1f} {unit:4}floor {floor * scale:7.1f} {unit:4}{ratio:6.2f}x  {verdict}")


def medians(rounds: int, *measures: Callable[[], float]) -> list[float]:
    """The first measure's median, and for each other, that times its median ratio to the first within a round.

    So drift in the machine's speed touches all alike. One more round comes first, and only warms up.
    """
    samples = [[measure() for measure in measures] for _ in range(rounds + 1)][1:]
    floor = statistics.median(row[0] for row in samples)
    return [floor * statistics.median(row[at] / row[0] for row in samples) for at in range(len(measures))]


def new_world() -> World:
    """With the state in its default place, so that finding it is paid for too."""
    world = World()
    del world.env["SUBAGENT_HOME"]
    world.state = world.home / ".local/state/subagent"
    return world


def memory(process: psutil.Process) -> float:
    """PSS where the system reports it, else the larger RSS."""
    info = process.memory_full_info()
    return float(getattr(info, "pss", info.rss))


def timed(world: World, *command: str) -> float:
    start = time.monotonic()
    subprocess.run(command, env=world.env, cwd=world.project, input=b"", capture_output=True, check=True)
    return time.monotonic() - start
