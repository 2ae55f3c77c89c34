"""Each round is a new world, in which commands run side by side while their processes are killed at random.

In a second world, the same is done to worktrees, from `spawn` through `land` and `apply` to `rm`.

A seed fixes the choices but not the timing, so a violation's world is copied aside for study.
"""

import argparse
import itertools
import json
import random
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
from chaos_checks import PARALLEL, SECRET, Answer, Evidence, Sent, check_answers, check_leftovers, check_messages
from chaos_worktrees import WorktreeRound
from model import Reply, Request, bash, fail, hold, say
from world import World

SENDERS = 3
RUNS_IN_PLAY = 4
PATIENCE = 120
VERBS = {"spawn": 2, "steer": 8, "follow-up": 6, "ask": 3, "wait": 5, "resume": 6, "abort": 1, "stop": 1}
VICTIMS = {"pi": 7, "worker": 5, "command": 7, "tmux": 1}

# An extension that gets between the worker and the bridge, to show that the checks can fail.
SABOTAGE = """export default () => {
  const link = globalThis.subagentLink, honest = link.onCommand;
  link.onCommand = async (command) => { %s; await honest(command); };
};"""
BREAKS = {"double": "if (command.id) await honest(command)", "lose": "if (command.id) command.text = 'something else'"}


class Round:
    def __init__(self, world: World, seed: str) -> None:
        self.world, self.seed, self.seen = world, seed, Evidence()
        self.kills: Counter[str] = Counter()
        self._handles: list[str] = []
        self._running: set[subprocess.Popen[str]] = set()
        self._calm, self._asked = threading.Event(), threading.Event()
        self._dice, self._serials = random.Random(f"{seed} model"), itertools.count()
        world.env |= {"SUBAGENT_SESSION": "chaos", "SUBAGENT_PARALLEL": str(PARALLEL), "CHAOS_KEY": SECRET}
        world.write(world.agent / "models.json", {"providers": {"scripted": world.model.provider("$CHAOS_KEY")}})
        world.model.default = self._reply

    def play(self, kills: int) -> list[str]:
        with ThreadPoolExecutor() as pool:
            senders = [pool.submit(self._send, number) for number in range(SENDERS)]
            try:
                self._kill(kills)
            finally:
                self._calm.set()
            for sender in senders:
                sender.result()
        handles = self._recover()
        self._command("stop", "--all")
        found = [check_messages(self.world, self.seen, handles), check_answers(self.world, self.seen)]
        return [*self.seen.violations, *itertools.chain(*found, check_leftovers(self.world))]

    def _reply(self, request: Request) -> Reply:
        tasks = [each.prompts[0] for each in list(self.world.model.requests) if each.is_open()]
        if len(tasks) > PARALLEL or len(set(tasks)) < len(tasks):
            self.seen.violations.append(f"too many at the model at once: {tasks}")
        self._asked.set()
        luck = 1.0 if self._calm.is_set() else self._dice.random()
        if luck < 0.15:
            return self._dice.choice([fail(429), fail(500), say("a broken stream", broken=True)])
        if luck < 0.4:
            return bash("sleep 0.2")
        reply = hold(f"reply {next(self._serials)}")
        self.seen.prompts[reply.text] = request.prompts
        threading.Timer(self._dice.uniform(0, 0.3), reply.release).start()
        return reply

    def _command(self, *arguments: str) -> tuple[int, str]:
        self._running.add(process := self.world.start(*arguments))
        try:
            output, errors = process.communicate(timeout=PATIENCE)
        except subprocess.TimeoutExpired:
            process.kill()
            output, errors = process.communicate()
            self.seen.violations.append(f"{arguments} hung")
        self._running.discard(process)
        if "Traceback" in errors or process.returncode not in (0, 1, 124, -9) or "worker failed" in errors:
            self.seen.violations.append(f"{arguments} exited {process.returncode}: {errors}")
        return process.returncode, output

    def _send(self, sender: int) -> None:
        dice = random.Random(f"{self.seed} sender {sender}")
        for number in itertools.count():
            if self._calm.wait(dice.uniform(0, 0.6)):
                return
            verb = dice.choices(list(VERBS), list(VERBS.values()))[0] if self._handles else "spawn"
            self._act(verb, dice.choice(self._handles[-RUNS_IN_PLAY:] or [""]), sender, f"message {sender}.{number}")

    def _act(self, verb: str, handle: str, sender: int, text: str) -> None:
        if verb == "spawn":
            status, output = self._command("spawn", "-q", text)
            if status == 0:
                self.seen.sent.append(Sent(output.strip(), sender, verb, text))
                self._handles.append(output.strip())
        elif verb in ("steer", "follow-up"):
            status, _ = self._command("send", handle, text, *["--follow-up"] * (verb == "follow-up"))
            if status == 0:
                self.seen.sent.append(Sent(handle, sender, verb, text))
            elif status == 1:
                self._command("resume", handle)
        elif verb == "ask":
            self._wait([text], "send", handle, text, "--wait", "--timeout", "2")
        elif verb == "wait":
            self._wait(self.seen.texts(handle), "wait", handle, "--timeout", "2")
        else:
            self.seen.aborted |= {handle} if verb == "abort" else set()
            self._command(verb, handle)

    def _wait(self, covers: list[str], *arguments: str) -> int:
        status, output = self._command(*arguments, "--json")
        if output.endswith("\n") and status >= 0:
            self.seen.answers.append(Answer(json.loads(output), status, covers))
        return status

    def _kill(self, count: int) -> None:
        dice = random.Random(f"{self.seed} killer")
        while self.kills.total() < count:
            time.sleep(dice.uniform(0, 0.8))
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

    def _recover(self) -> list[str]:
        """Every run must get to the end of its work, those whose `spawn` was killed included."""
        runs = self.world.json("list")
        for run in runs:
            self._command("resume", run["handle"])
        for handle in (run["handle"] for run in runs):
            self._wait(self.seen.texts(handle), "wait", handle, "--timeout", str(PATIENCE - 10))
            if (status := self.world.status(handle))["state"] != "idle":
                self.seen.violations.append(f"{handle} is stuck: {status}")
        return [run["handle"] for run in runs]


def keep(world: World) -> None:
    kept = tempfile.mkdtemp(prefix="chaos-")
    for folder in filter(Path.exists, (world.state, world.project)):
        shutil.copytree(folder, f"{kept}/{folder.name}", symlinks=True, ignore=shutil.ignore_patterns("*.sock"))
    print(f"the state of this round is kept in {kept}")


def main() -> int:
    parser = argparse.ArgumentParser("scripts/chaos", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--kills", type=int, default=25, help="in each round, among messages; 0 for worktrees alone")
    parser.add_argument("--break-delivery", choices=BREAKS, help="show that the checks can fail")
    options = parser.parse_args()
    kills, worktree_kills, totals = Counter[str](), Counter[str](), Counter[str]()
    for number in range(1, options.rounds + 1):
        with World() as world:
            if options.break_delivery:
                world.write(world.agent / "extensions/sabotage.ts", SABOTAGE % BREAKS[options.break_delivery])
            game = Round(world, f"{options.seed}.{number}")
            violations = game.play(options.kills)
            if violations and not options.break_delivery:
                keep(world)
        if not options.break_delivery:
            with World() as world:
                if found := (work := WorktreeRound(world, f"{options.seed}.{number}")).play():
                    keep(world)
            violations += found
            worktree_kills += work.kills
        kills += game.kills
        totals.update(messages=len(game.seen.sent), answers=len(game.seen.answers), violations=len(violations))
        for violation in violations:
            print(f"VIOLATION in round {number}: {violation}")
        print(f"after round {number}: {kills.total()} kills {dict(kills)}, {dict(totals)}")
        print(f"    and around worktrees: {worktree_kills.total()} {dict(worktree_kills)}", flush=True)
    return 1 if totals["violations"] else 0


if __name__ == "__main__":
    sys.exit(main())
