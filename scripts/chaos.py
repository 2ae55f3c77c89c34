"""Each round is a new world, in which commands run side by side while their processes are killed at random.

In a second world, the same is done to worktrees, from `spawn` through `land` and `apply` to `rm`. In a third, it
is done to a plan that meets limits, questions and its budget. `--only project` plays such a night on a real project.

A seed fixes the choices but not the timing, so a violation's world is copied aside for study.
"""

import argparse
import itertools
import json
import os
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from chaos_checks import PARALLEL, Answer, Sent, check_answers, check_leftovers, check_messages
from chaos_kills import PATIENCE, VICTIMS, Game, Rules
from chaos_night import HEEDLESS, Night
from chaos_project import Project
from chaos_worktrees import WorktreeRound
from model import Reply, Request, bash, fail, hold, say
from world import World, until

SENDERS = 3
RUNS_IN_PLAY = 4
VERBS = {"spawn": 2, "steer": 8, "follow-up": 6, "ask": 3, "wait": 5, "resume": 6, "abort": 1, "stop": 1}

# An extension that gets between the worker and the bridge, to show that the checks can fail.
SABOTAGE = """export default () => {
  const link = globalThis.subagentLink, honest = link.onCommand;
  link.onCommand = async (command) => { %s; await honest(command); };
};"""
BREAKS = {"double": "if (command.id) await honest(command)", "lose": "if (command.id) command.text = 'something else'"}


class Round(Game):
    def __init__(self, world: World, seed: str, rules: Rules) -> None:
        super().__init__(world, seed, rules)
        self._handles: list[str] = []
        self._serials = itertools.count()
        world.model.default = self._reply

    def play(self) -> list[str]:
        with ThreadPoolExecutor() as pool:
            senders = [pool.submit(self._send, number) for number in range(SENDERS)]
            try:
                until(lambda: self.world.model.requests, "the first request")
                self._kill(self.rules.kills)
            finally:
                self._calm.set()
            for sender in senders:
                sender.result()
        handles = self._recover()
        self._command("stop", "--all")
        found = [check_messages(self.world, self.seen, handles), check_answers(self.world, self.seen)]
        return [*self.seen.violations, *itertools.chain(*found, check_leftovers(self.world, self.kills))]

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

    def _recover(self) -> list[str]:
        """Every run must get to the end of its work, those whose `spawn` was killed included."""
        runs = self._runs()
        for run in runs:
            self._command("resume", run["handle"])
        for handle in (run["handle"] for run in runs):
            self._wait(self.seen.texts(handle), "wait", handle, "--timeout", str(PATIENCE - 10))
            if (status := self.world.status(handle))["state"] != "idle":
                self.seen.violations.append(f"{handle} is stuck: {status}")
        return [run["handle"] for run in runs]


PARTS: dict[str, type[Round | WorktreeRound | Night]] = {"messages": Round, "worktrees": WorktreeRound, "night": Night}
MODES = PARTS | {"project": Project}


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
            world.write(world.agent / "extensions/sabotage.ts", sabotage)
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
    parser.add_argument("--project", default=Path(__file__).parents[1], help="a git repository to clone; or this one")
    parser.add_argument("--break-delivery", choices=BREAKS, help="show that the checks of messages can fail")
    parser.add_argument("--break-limits", action="store_true", help="show that those of the night can")
    return parser.parse_args()


def main() -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the world is cleared away.
    options = read_options()
    rules = Rules(options.kills, options.rate, options.tasks, os.path.abspath(options.project))
    sabotage = HEEDLESS if options.break_limits else None
    sabotage = SABOTAGE % BREAKS[options.break_delivery] if options.break_delivery else sabotage
    only = "messages" if options.break_delivery else "night" if options.break_limits else options.only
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
