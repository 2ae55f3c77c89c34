"""The figures of docs/performance.md. Each is a ratio to a floor that is measured in turn with it."""

import os
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import psutil
from world import World, until

MIB = 2**20
EMPTY_APP = "import typer\napp = typer.Typer()\n@app.command()\ndef main() -> None: pass\napp()\n"


def report(figure: str, value: float, floor: float, limit: float | None, unit: str = "ms") -> None:
    scale = {"ms": 1000, "s": 1, "MiB": 1 / MIB}[unit]
    ratio = value / floor
    verdict = "" if limit is None else f"at most {limit:g}x  {'ok' if ratio <= limit else 'MISS'}"
    print(f"{figure:44}{value * scale:8.1f} {unit:4}floor {floor * scale:7.1f} {unit:4}{ratio:6.2f}x  {verdict}")


def medians(rounds: int, *measures: Callable[[], float]) -> list[float]:
    """Measures take turns, so that drift in the machine's speed touches all alike. The first round only warms up."""
    samples = [[measure() for measure in measures] for _ in range(rounds + 1)][1:]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def new_world() -> World:
    """With the state in its default place, so that finding it is paid for too."""
    world = World()
    del world.env["SUBAGENT_HOME"]
    world.state = world.home / ".local/state/subagent"
    return world


def timed(world: World, *command: str) -> float:
    start = time.monotonic()
    subprocess.run(command, env=world.env, cwd=world.project, capture_output=True, check=True)
    return time.monotonic() - start


def empty_app(world: World) -> float:
    return timed(world, sys.executable, "-c", EMPTY_APP)


def memory(process: psutil.Process) -> float:
    """PSS where the system reports it, else the larger RSS."""
    info = process.memory_full_info()
    return float(getattr(info, "pss", info.rss))


def commands() -> None:
    with new_world() as world:
        handle, _ = world.busy()
        floor, status, listing, send = medians(
            40,
            lambda: empty_app(world),
            lambda: timed(world, world.command, "status", handle),
            lambda: timed(world, world.command, "list"),
            lambda: timed(world, world.command, "send", handle, "--follow-up", "more"),
        )
    report("status", status, floor, 1.3)
    report("list", listing, floor, 1.3)
    report("send", send, floor, 1.5)


def answer() -> None:
    with new_world() as world:
        handle = world.idle()

        def last_byte_to_exit() -> float:
            key = f"task {time.monotonic_ns()}"
            reply = world.model.hold(key)
            world.run("send", handle, key)
            reply.wait()
            waiter = world.waiting("wait", handle, handle=handle)
            reply.release()
            os.waitid(os.P_PID, waiter.pid, os.WEXITED | os.WNOWAIT)
            ended = time.monotonic()
            world.finish(waiter)
            return float(ended - world.model.requests[-1].ended_at)

        floor, latency = medians(20, lambda: empty_app(world), last_byte_to_exit)
    report("model's last byte to wait exiting", latency, floor, 0.3)


def start() -> None:
    with new_world() as world:
        world.tmux("new", "-d", "-s", "keeps-the-server", "cat", "-")
        resting = set(world.processes())

        def to_first_request(begin: Callable[[], str], end: Callable[[str], object]) -> float:
            count, started = len(world.model.requests), time.monotonic()
            name = begin()
            until(lambda: len(world.model.requests) > count)
            end(name)
            until(lambda: set(world.processes()) == resting)
            return float(world.model.requests[count].at - started)

        def bare() -> str:
            return str(world.tmux("new", "-dP", "-x", "160", "-y", "48", "--", "pi", "task"))

        floor, spawn = medians(
            12,
            lambda: to_first_request(bare, lambda name: world.tmux("kill-session", "-t", name)),
            lambda: to_first_request(lambda: world.spawn("task"), lambda name: world.run("rm", "--force", name)),
        )
    report("spawn to the first model request", spawn, floor, 1.35)


def idle() -> None:
    with new_world() as world:
        handle = world.idle()
        worker, requests = world.worker(handle), len(world.model.requests)
        before = sum(worker.cpu_times()[:2])
        time.sleep(10)
        cpu = sum(worker.cpu_times()[:2]) - before
        report("memory of an idle worker", memory(worker), 15 * MIB, 1, "MiB")
        print(f"in 10 s of idleness: {cpu * 1000:.0f} ms of CPU, {len(world.model.requests) - requests} model requests")


GROUPS = {group.__name__: group for group in (commands, answer, start, idle)}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - GROUPS.keys():
        sys.exit(f"no group named {', '.join(unknown)}; there are {', '.join(GROUPS)}")
    versions = [subprocess.check_output(c, text=True).strip() for c in (["tmux", "-V"], ["pi", "--version"])]
    print(
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}", end=""
    )
    print(f", {versions[0]}, Pi {versions[1]}")
    for name in sys.argv[1:] or GROUPS:
        GROUPS[name]()
