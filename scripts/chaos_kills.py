"""Running commands in a world, while its processes are killed at random."""

import random
import subprocess
import threading
import time
from collections import Counter
from contextlib import suppress

import psutil
from chaos_checks import PARALLEL, Evidence
from world import World

PATIENCE = 120
VICTIMS = {"pi": 7, "worker": 5, "command": 7, "tmux": 1}


class Game:
    statuses: tuple[int, ...] = (0, 1, 124, -9)

    def __init__(self, world: World, seed: str) -> None:
        self.world, self.seed, self.seen = world, seed, Evidence()
        self.kills: Counter[str] = Counter()
        self._running: set[subprocess.Popen[str]] = set()
        self._calm, self._asked = threading.Event(), threading.Event()
        self._dice = random.Random(f"{seed} model")
        world.env |= {"SUBAGENT_SESSION": "chaos", "SUBAGENT_PARALLEL": str(PARALLEL)}

    def _command(self, *arguments: str) -> tuple[int, str]:
        self._running.add(process := self.world.start(*arguments))
        try:
            output, errors = process.communicate(timeout=PATIENCE)
        except subprocess.TimeoutExpired:
            process.kill()
            output, errors = process.communicate()
            self.seen.violations.append(f"{arguments} hung")
        self._running.discard(process)
        if "Traceback" in errors or process.returncode not in self.statuses or "worker failed" in errors:
            self.seen.violations.append(f"{arguments} exited {process.returncode}: {errors}")
        return process.returncode, output

    def _kill(self, count: int, pause: float = 0.8) -> None:
        dice = random.Random(f"{self.seed} killer")
        while self.kills.total() < count and not self._calm.is_set():
            time.sleep(dice.uniform(0, pause))
            if dice.random() < 0.5:  # Most of the time is spent starting; aim at the moments around a reply too.
                self._asked.clear()
                self._asked.wait(2)
                time.sleep(dice.uniform(0, 0.35))
            kind = dice.choices(list(VICTIMS), list(VICTIMS.values()))[0]
            with suppress(psutil.Error, IndexError):
                dice.choice(self._victims()[kind]).kill()
                self.kills[kind] += 1

    def _victims(self) -> dict[str, list[psutil.Process]]:
        found: dict[str, list[psutil.Process]] = {kind: [] for kind in VICTIMS}
        commands, homes = {process.pid for process in self._running.copy()}, Counter[str]()
        for process in self.world.processes():
            with suppress(psutil.Error):
                if process.pid in commands:
                    found["command"].append(process)
                elif process.name().startswith("tmux") and process.children():
                    found["tmux"].append(process)
                    found["worker"] += process.children()
                elif process.name() == "pi" and (not (parent := process.parent()) or parent.name() != "pi"):
                    found["pi"].append(process)
                    homes[process.environ().get("SUBAGENT_RUN", str(process.pid))] += 1
        if twice := [handle for handle, count in homes.items() if count > 1]:
            self.seen.violations.append(f"two Pi at once for {twice}")
        return found
