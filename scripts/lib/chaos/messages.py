"""Senders spawn, steer, follow up, abort, stop, resume and wait at random, while the model fails now and then."""

import itertools
import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor

from support.model import Reply, Request, bash, fail, hold, say
from support.world import World, until

from .checks import PARALLEL, Answer, Sent, check_answers, check_leftovers, check_messages
from .kills import PATIENCE, Game, Rules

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
    verbs = VERBS

    def __init__(self, world: World, seed: str, rules: Rules) -> None:
        super().__init__(world, seed, rules)
        self._handles: list[str] = []
        self._serials = itertools.count()
        world.model.default = self._reply

    def play(self) -> list[str]:
        with ThreadPoolExecutor() as pool:
            count = SENDERS if self.rules.kills else 1  # A round with no kills only shows that the checks can fail.
            senders = [pool.submit(self._send, number) for number in range(count)]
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
        tasks = [each.prompts[0] for each in list(self.world.model.requests) if each.is_open() and each.model == "one"]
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
            verb = dice.choices(list(self.verbs), list(self.verbs.values()))[0] if self._handles else "spawn"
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
