"""Running commands in a world, while its processes are killed at random."""

import json
import os
import random
import subprocess
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import psutil
from support.world import World, is_alive

from .checks import PARALLEL, SECRET, Evidence

PATIENCE = 120
# The chance that a strike takes one of a kind, if there is one.
VICTIMS = {
    "pi": 0.25, "worker": 0.18, "tmux server": 0.03, "holder": 0.06, "lander": 0.06, "waiting shell": 0.6,
    "command": 0.5, "tool or check": 0.5, "sandbox": 0.15, "git": 0.8, "tmux client": 0.8,
    "parent pi": 0.04, "watcher": 0.12, "mcp server": 0.08,
}  # fmt: skip
KIND = "CHAOS_KIND"  # A variable that names the kind of a process which the game itself has started.
ENDS_PI = ("pi", "worker", "tmux server")


class Rules(NamedTuple):
    kills: int
    rate: float
    tasks: int | None
    project: str
    check: str | None = None
    trusts_children: bool = False


class Kill(NamedTuple):
    at: float
    kind: str
    handle: str | None


def kind_of(process: psutil.Process) -> str:
    name, words, parent = process.name(), process.cmdline(), process.parent()
    if parent and parent.pid == os.getpid():
        return process.environ().get(KIND, "command")
    if words[-2:] == ["watch", "--parent"]:
        return "watcher"
    if name.startswith("tmux"):
        return "tmux server" if os.getsid(process.pid) == process.pid else "tmux client"
    if "subagent_cli.runtime.worker" in words:
        return "waiting shell" if words[0] == "/bin/sh" else "worker"
    if "subagent_cli.runtime.holder" in words:
        return "holder"
    if "subagent_cli.verbs.land_plan" in words:
        return "lander"
    if name == "pi" and not (parent and parent.name() == "pi"):
        return "pi"
    return {"git": "git", "bwrap": "sandbox"}.get(name, "tool or check")


class Game:
    statuses: tuple[int, ...] = (0, 1, 124, -9)

    def __init__(self, world: World, seed: str, rules: Rules) -> None:
        self.world, self.seed, self.rules, self.seen = world, seed, rules, Evidence()
        self._killed: list[Kill] = []
        self._calm, self._asked, self._got_through = threading.Event(), threading.Event(), threading.Event()
        self._asked.set()
        self._got_through.set()
        self._dice, self._killers_dice = random.Random(f"{seed} model"), random.Random(f"{seed} killer")
        world.env |= {"SUBAGENT_SESSION": "chaos", "SUBAGENT_PARALLEL": str(PARALLEL), "CHAOS_KEY": SECRET}
        world.providers(scripted=world.model.provider("$CHAOS_KEY"))

    @property
    def kills(self) -> Counter[str]:
        return Counter(kill.kind for kill in self._killed)

    def _command(self, *arguments: str, patience: float = PATIENCE) -> tuple[int, str]:
        process = self.world.start(*arguments)
        try:
            output, errors = process.communicate(timeout=patience)
        except subprocess.TimeoutExpired:
            process.kill()
            output, errors = process.communicate()
            self.seen.violations.append(f"{arguments} hung")
        if "Traceback" in errors or process.returncode not in self.statuses or "subagent itself failed" in errors:
            self.seen.violations.append(f"{arguments} exited {process.returncode}: {errors}")
        self.seen.errors[arguments[0]] = errors
        if process.returncode >= 0:
            self._got_through.set()
        return process.returncode, output

    def _insist(self, *arguments: str) -> str:
        """Run a command until it is not killed."""
        while (result := self._command(*arguments))[0] < 0:
            pass
        assert result[0] == 0, f"{arguments} exited {result[0]}: {self.seen.errors[arguments[0]]}"
        return result[1]

    def _runs(self) -> list[dict[str, Any]]:
        return list(json.loads(self._insist("list", "--json")))

    @contextmanager
    def _killing(self, count: int) -> Iterator[None]:
        """Up to this many more, meanwhile."""
        self._calm.clear()
        with ThreadPoolExecutor() as pool:
            killer = pool.submit(self._kill, count)
            try:
                yield
            finally:
                self._calm.set()
            killer.result()

    def _kill(self, count: int) -> None:
        dice, goal, due = self._killers_dice, len(self._killed) + count, time.monotonic()
        while len(self._killed) < goal:
            due = max(due, time.monotonic() - 1) + dice.expovariate(self.rules.rate)
            if dice.random() < 0.4 and not self._is_ahead() and self._ambush(due):
                continue
            if self._calm.wait(max(0.02, due - time.monotonic())):
                return
            if not self._is_ahead():
                self._strike(dice, goal)

    def _is_ahead(self) -> bool:
        """Whether to save the other kills for later."""
        return False

    def _strike(self, dice: random.Random, goal: int) -> None:
        """Work must get done on any machine. So after a kill or two, Pi is spared until one has reached the model.

        So are commands, until one has ended by itself.
        """
        victims, gates = self._victims(), dict.fromkeys(ENDS_PI, self._asked) | {"command": self._got_through}
        spared = [kind for kind, gate in gates.items() if not gate.is_set()]
        for kind in dice.sample(list(VICTIMS), len(VICTIMS)):
            if dice.random() < VICTIMS[kind] and victims[kind] and kind not in spared and len(self._killed) < goal:
                with suppress(psutil.Error):
                    handle = handle_of(victim := dice.choice(victims[kind]), kind)
                    if is_alive(victim):
                        victim.kill()
                        self._killed.append(Kill(time.time(), kind, handle))
                        if kind in gates and dice.random() < 0.6:
                            gates[kind].clear()

    def _ambush(self, until: float) -> bool:
        """git and tmux's clients are mostly gone before a search has found them, so this waits for one to begin."""
        old = set(psutil.pids())
        while time.monotonic() < until and not self._calm.wait(0.003):
            for pid in set(psutil.pids()) - old:
                with suppress(psutil.Error, OSError):
                    if (new := psutil.Process(pid)).name().startswith(("git", "tmux")) and self.world.has(new):
                        old.add(pid)
                        if (kind := kind_of(new)) in ("git", "tmux client") and self._killers_dice.random() < 0.5:
                            new.kill()
                            self._killed.append(Kill(time.time(), kind, None))
                            return True
        return False

    def _victims(self) -> dict[str, list[psutil.Process]]:
        found, homes = defaultdict[str, list[psutil.Process]](list), Counter[str | None]()
        processes = dict.fromkeys(self.world.processes())
        for process in list(processes):
            with suppress(psutil.Error):  # A sandbox has none of the world's variables.
                if process.name().startswith("tmux") or process.ppid() == os.getpid():
                    processes |= dict.fromkeys(process.children(recursive=True))
        for process in processes:
            with suppress(psutil.Error, OSError):
                found[kind := kind_of(process)].append(process)
                homes[handle_of(process, kind) if kind == "pi" and is_alive(process) else None] += 1
        if twice := [handle for handle, count in homes.items() if handle and count > 1]:
            self.seen.violations.append(f"two Pi at once for {twice}")
        return found


def handle_of(process: psutil.Process, kind: str) -> str | None:
    if kind == "worker":
        return os.path.basename("".join(process.cmdline()[-1:]))
    return process.environ().get("SUBAGENT_RUN") if kind == "pi" else None
