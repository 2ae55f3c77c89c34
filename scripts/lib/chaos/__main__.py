"""Each round is a new world, in which commands run side by side while their processes are killed at random.

In a second world, the same is done to worktrees, from `spawn` through `land` and `apply` to `rm`. In a third, it
is done to a plan that meets limits, questions and its budget. `--only sandboxed` plays that on a real project.
`--only project` plays a plan that lands itself there, with bad children and a reboot. `--only parents` also kills a
parent Pi, its watcher and an MCP server.

A seed fixes the choices but not the timing, so a violation's world is copied aside for study.
"""

import argparse
import itertools
import os
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import suppress
from pathlib import Path

from support.paths import ROOT
from support.world import World

from .kills import VICTIMS, Rules
from .messages import BREAKS, SABOTAGE, Round
from .night import HEEDLESS, Night
from .parents import ParentRound
from .project import Project
from .sandboxed import Sandboxed
from .worktrees import WorktreeRound

PARTS: dict[str, type[Round | WorktreeRound | Night]] = {"messages": Round, "worktrees": WorktreeRound, "night": Night}
MODES = PARTS | {"project": Project, "sandboxed": Sandboxed, "parents": ParentRound}


def keep(world: World) -> None:
    def special(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if (path := Path(folder, name)).is_socket() or path.is_fifo()]

    kept = tempfile.mkdtemp(prefix="chaos-")
    for folder in filter(Path.exists, (world.state, world.project)):
        with suppress(shutil.Error):  # What is still running may remove a file meanwhile.
            shutil.copytree(folder, f"{kept}/{folder.name}", symlinks=True, ignore=special)
    print(f"the state of this round is kept in {kept}")


def play(part: str, seed: str, rules: Rules, sabotage: str | None) -> tuple[list[str], Counter[str], int]:
    """The violations, the kills, and how many requests reached the model."""
    with World() as world:
        if sabotage:
            world.extension(sabotage)
        game = MODES[part](world, seed, rules)
        try:
            found = game.play()
        except Exception:
            found = [f"the round broke off: {traceback.format_exc()}"]
        if found and not sabotage:
            keep(world)
        return found, game.kills, len(world.model.requests)


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--rounds", type=int, default=1)
    length.add_argument("--total", type=int, help="play rounds until there have been this many kills")
    parser.add_argument("--kills", type=int, default=25, help="at most, in each world; only a hint among worktrees")
    parser.add_argument("--rate", type=float, default=1.5, help="strikes a second; each may take one of every kind")
    parser.add_argument("--only", choices=MODES)
    parser.add_argument("--tasks", type=int, help=f"{Night.usual_tasks} in a night, {Project.usual_tasks} on a project")
    parser.add_argument("--project", default=ROOT, help="a git repository to clone; or this one")
    parser.add_argument("--break-delivery", choices=BREAKS, help="show that the checks of messages can fail")
    parser.add_argument("--break-limits", action="store_true", help="show that those of the night can")
    parser.add_argument("--break-checks", action="store_true", help="show that those of the project can")
    parser.add_argument("--check", help="the project's own tests, which its branch must pass at the end")
    return parser.parse_args()


def main() -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the world is cleared away.
    options = read_options()
    rules = Rules(
        options.kills,
        options.rate,
        options.tasks,
        os.path.abspath(options.project),
        options.check,
        options.break_checks,
    )
    sabotage = HEEDLESS if options.break_limits else None
    sabotage = SABOTAGE % BREAKS[options.break_delivery] if options.break_delivery else sabotage
    only = "messages" if options.break_delivery else "night" if options.break_limits else options.only
    only = "project" if options.break_checks else only
    kills, violations = Counter[str](), 0
    for number in itertools.count(1) if options.total else range(1, options.rounds + 1):
        for part in [only] if only else PARTS:
            began = time.monotonic()
            found, killed, requests = play(part, f"{options.seed}.{number}", rules, sabotage)
            for violation in found:
                print(f"VIOLATION in round {number}: {violation}")
            kills, violations, seconds = kills + killed, violations + len(found), time.monotonic() - began
            print(f"round {number}, {part}: {killed.total()} kills, {requests} requests, {seconds:.0f}s", flush=True)
        if options.total and kills.total() >= options.total:
            break
    print(f"{kills.total()} kills: {', '.join(f'{kind} {kills[kind]}' for kind in VICTIMS)}")
    print(f"{violations} violations")
    return 1 if violations else 0


if __name__ == "__main__":
    sys.exit(main())
