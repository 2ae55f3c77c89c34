"""The figures of docs/performance.md. Each is a ratio to a floor that is measured in turn with it."""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial

from support.model import say
from support.world import World, until

from subagent_cli import Session

from .growth import clearing, history, pairs, refusal, ten_thousand
from .landing import landing
from .many import asking, fifty, sleepers, sleeping, stored, thousand, waiting
from .measures import MIB, medians, memory, new_world, report, timed
from .sandbox import sandbox
from .worktrees import apply, worktree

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
    report("status", status, floor, 1.2)
    report("list", listing, floor, 1.2)
    report("send", send, floor, 1.2)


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
    report("spawn to the first model request", spawn, floor, 1.15)


def idle() -> None:
    with new_world() as world:
        handle = world.idle()
        worker, requests = world.worker(handle), len(world.model.requests)
        before = sum(worker.cpu_times()[:2])
        time.sleep(10)
        cpu = sum(worker.cpu_times()[:2]) - before
        report("memory of an idle worker", memory(worker), 15 * MIB, 1, "MiB")
        print(f"in 10 s of idleness: {cpu * 1000:.0f} ms of CPU, {len(world.model.requests) - requests} model requests")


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
        *(stored, turns, big_answer, sleepers, worktree, apply, sandbox, waiting, asking, thousand),
        *(clearing, pairs, history, refusal, ten_thousand, landing),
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
