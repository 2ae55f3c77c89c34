"""The figures of docs/performance.md. Each is a ratio to a floor that is measured in turn with it."""

import os
import platform
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial

import psutil
from bench_measures import MIB, medians, memory, new_world, report, timed
from bench_sandbox import sandbox
from bench_worktrees import apply, worktree
from model import Reply, Request, say
from world import World, until

from subagent_cli import Session
from subagent_cli.store.paths import Home
from subagent_cli.system.caller import PROCESS
from subagent_cli.verbs.resume import revive

TASKS = [f"task {number}." for number in range(50)]
EMPTY_APP = "import typer\napp = typer.Typer()\n@app.command()\ndef main() -> None: pass\napp()\n"


def empty_app(world: World) -> float:
    return timed(world, sys.executable, "-c", EMPTY_APP)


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
            waiter.wait()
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
            30,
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


def sleeping() -> None:
    """Ten of each, since PSS shares the libraries out among those that use them."""
    with new_world() as world:
        pi = statistics.median(memory(world.pi(handle)) for handle in [world.idle() for _ in range(10)])
    with new_world() as world:
        world.write(world.home / ".config/subagent/config.toml", 'sleep_after = "0.1s"')
        handles = [world.idle() for _ in range(10)]
        for handle in handles:
            world.reaches(handle, asleep=True)
        report(
            "memory of a sleeping child", statistics.median(map(memory, map(world.worker, handles))), pi, 0.12, "MiB"
        )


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
    floor, ours = medians(3, lambda: fifty_bare(0)[0], lambda: fifty_children(0)[0])
    report("fifty tasks, six at a time, instant replies", ours, floor, 1.5, "s")
    (floor, floor_memory), (ours, our_memory) = fifty_bare(3), fifty_children(3)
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


def fifty_children(latency: float) -> tuple[float, float]:
    with new_world() as world, ThreadPoolExecutor(10) as pool:
        world.model.default = partial(answer_after, latency)
        handles: list[str] = []

        def fan_out() -> None:
            handles.extend(pool.map(world.spawn, TASKS))
            answers = [line for line in world.out("wait", *handles).splitlines() if line.startswith("re: ")]
            assert answers == [f"re: {task}" for task in TASKS]

        figures = with_peak_memory(world, fan_out, sampling=latency > 0)
        assert world.model.most_at_once() <= 6
        # A run can be overtaken only by those that start beside it.
        times = sorted([world.events(each, kind)[0]["at"] for kind in ("accepted", "admitted")] for each in handles)
        assert all(sum(later[1] < own[1] for later in times[place + 1 :]) < 6 for place, own in enumerate(times))
    return figures


def parent() -> None:
    """The time until a Pi's first model request. Pi starts its TypeScript loader only if there is an extension."""
    with new_world() as plain, new_world() as empty, new_world() as extended:
        empty.write(empty.home / ".pi/agent/extensions/empty.ts", "export default function () {}\n")
        extended.run("setup")

        def to_first_request(world: World) -> float:
            count, started = len(world.model.requests), time.monotonic()
            world.tmux("new", "-d", "-x", "160", "-y", "48", "--", "pi", "task")
            until(lambda: len(world.model.requests) > count)
            world.tmux("kill-server")
            until(lambda: not world.processes())
            return float(world.model.requests[count].at - started)

        floor, loader, cost = medians(60, *(partial(to_first_request, each) for each in (plain, empty, extended)))
    report("a parent Pi's start, against a bare Pi", cost, floor, 1.05)
    report("the same, against an empty extension", cost, loader, None)


def big_answer() -> None:
    def measure(size: int) -> tuple[float, float]:
        with new_world() as world:
            handle, text = world.idle(), ("x" * 99 + "\n") * (size // 100)
            world.model.script("big", say(text))
            started = time.monotonic()
            assert world.out("send", handle, "--wait", "big") == text
            return time.monotonic() - started, memory(world.worker(handle))

    small, big = measure(10**6), measure(10**7)
    report("a 10 MB answer, against 1 MB", big[0], small[0], 10, "s")
    report("its worker's memory", big[1], small[1], 10, "MiB")


def sleepers() -> None:
    """Copies of one run, each given a worker as a returning parent would."""

    def measure(count: int) -> tuple[float, float, float]:
        with new_world() as world:
            world.worker(handle := world.idle()).kill()
            until(lambda: not world.processes())
            copy_run(world, handle, count - 1)
            with world.entered():
                for run in Home(str(world.state)).runs():
                    revive(PROCESS, run)
            workers = [world.worker(name[-6:]) for name in world.sessions()]
            assert len(workers) == count
            listing = medians(9, partial(timed, world, world.command, "list"))[0]
            before = sum(sum(worker.cpu_times()[:2]) for worker in workers)
            time.sleep(20)
            cpu = sum(sum(worker.cpu_times()[:2]) for worker in workers) - before
            return sum(map(memory, workers)), listing, cpu

    few, many = measure(20), measure(200)
    report("memory of 200 sleeping children, against 20", many[0], few[0], 10, "MiB")
    report("list of them", many[1], few[1], 10)
    print(f"the 200 use {many[2] / 20:.1%} of one core")


def copy_run(world: World, handle: str, count: int) -> None:
    folder = world.folder(handle)
    for _ in range(count):
        copy = Home(str(world.state)).session("shell").reserve()
        shutil.copytree(folder, copy.path, ignore=shutil.ignore_patterns("*.sock"))


def stored() -> None:
    with new_world() as one, new_world() as thousand, new_world() as more:
        for world, count in ((one, 0), (thousand, 999), (more, 1999)):
            world.run("stop", handle := world.idle())
            copy_run(world, handle, count)
        times = medians(15, *(partial(timed, world, world.command, "list") for world in (one, thousand, more)))
    report("list of 1,000 runs, against one", times[1], times[0], 3)
    report("list of 2,000 runs, against 1,000", times[2], times[1], 2)


def turns() -> None:
    with new_world() as world:
        young, old = world.idle(), world.idle()
        with world.entered():
            run = Session().get(old)
        for number in range(2, 1001):
            assert run.send(f"turn {number}").wait().turn == number
            world.model.requests.clear()
        for verb in ("status", "wait"):
            floor, cost = medians(30, *(partial(timed, world, world.command, verb, each) for each in (young, old)))
            report(f"{verb} after 1,000 turns, against one", cost, floor, 1.1)


GROUPS = {
    group.__name__: group
    for group in (
        *(commands, answer, start, parent, idle, sleeping, fifty),
        *(stored, turns, big_answer, sleepers, worktree, apply, sandbox),
    )
}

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
