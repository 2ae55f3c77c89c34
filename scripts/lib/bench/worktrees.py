"""Worktrees and `apply` in a large repository, against git alone."""

import os
import time
from functools import partial

from support.world import World

from .measures import medians, new_world, report, timed


def large_repository(world: World) -> list[str]:
    """20,000 files of 2 kB, packed, as a clone has them."""
    for setting in ("user.name test", "user.email test@localhost", "gc.auto 0", "maintenance.auto false"):
        world.git("config", "--global", *setting.split())
    paths = [f"package{number // 1000}/part{number // 50}/file{number}.py" for number in range(20_000)]
    world.repository({path: "".join(f"value_{line} = {path!r}\n" for line in range(40)) for path in paths})
    world.git("gc", "-q")
    settle(world)
    return paths


def settle(world: World) -> None:
    """git reads anew every file that is no older than its index, as few are in a checkout that is in use."""
    time.sleep(1.1)
    world.git("status")
    os.sync()


def worktree() -> None:
    """It is ready once its state is written. The one slot is taken, so that no Pi starts meanwhile."""
    with new_world() as world:
        large_repository(world)
        world.env["SUBAGENT_PARALLEL"] = "1"
        world.busy()

        def bare() -> float:
            os.sync()
            seconds = timed(world, "git", "worktree", "add", "--detach", path := str(world.root / "bare"))
            world.git("worktree", "remove", path)
            return seconds

        def ours(whole: bool) -> float:
            os.sync()
            started, handle = time.time(), world.spawn("task", "--worktree")
            ended = time.time() if whole else os.stat(world.project / f".git/subagent/states/{handle}.json").st_mtime
            world.run("rm", "--force", handle)
            return float(ended - started)

        floor, ready, command = medians(15, bare, partial(ours, False), partial(ours, True))
    report("spawn to a ready worktree of 20,000 files", ready, floor, 1.5)
    report("the whole of that spawn", command, floor, None)


def apply() -> None:
    with new_world() as world:
        paths, first = large_repository(world), world.git("rev-parse", "HEAD")

        def change(folder: str, count: int) -> None:
            """Each change is new to git, which would not store the same one twice."""
            for path in paths[:: len(paths) // count]:
                with open(f"{folder}/{path}", "a") as file:
                    file.write(f"changed = {time.monotonic_ns()}\n")
            settle(world)

        def bare(count: int) -> float:
            world.git("worktree", "add", "-q", "-B", "bare", folder := str(world.root / "bare"))
            change(folder, count)
            steps = (["-C", folder, "add", "-A"], ["-C", folder, "commit", "-qm", "Change"], ["merge", "-q", "bare"])
            seconds = sum(timed(world, "git", *step) for step in steps)
            world.git("worktree", "remove", folder)
            world.git("reset", "-q", "--hard", first)
            return seconds

        def ours(count: int) -> float:
            world.run("stop", handle := world.idle("task", "--worktree"))
            change(world.status(handle)["worktree"], count)
            seconds = timed(world, world.command, "apply", handle)
            assert len(world.git("status", "--porcelain").splitlines()) == count
            world.run("rm", "--force", handle)
            world.git("reset", "-q", "--hard", first)
            return seconds

        for count, rounds in ((10, 9), (len(paths), 3)):
            floor, cost = medians(rounds, partial(bare, count), partial(ours, count))
            report(f"apply of {count:,} changed files of 20,000", cost, floor, 3)
