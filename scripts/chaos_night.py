"""A plan meets limits, fallbacks, questions and its budget, while its processes are killed. The judge is the model."""

import itertools
import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from chaos_kills import PATIENCE, Game
from model import Reply, Request, bash, call, limited, say
from world import World

TASKS, STEPS, RAISE = 6, 3, 0.08
TASK = '[[task]]\nname = "t{0}"\nprompt = "task {0}"\nretry_for = "1h"\ncan_ask = true\n'

# An extension that has Pi go ahead whatever the worker says, to show that the judge can fail.
HEEDLESS = """export default () => {
  const link = globalThis.subagentLink, honest = link.ask.bind(link);
  link.ask = async (type, ...rest) => ({ ...(await honest(type, ...rest)), allow: true });
};"""


class Night(Game):
    statuses = (*Game.statuses, 2)  # `resume` refuses while the budget is spent.

    def __init__(self, world: World, seed: str) -> None:
        super().__init__(world, seed)
        self._budget, self._answers = RAISE, list[tuple[str, str]]()
        self._serials = itertools.count()
        world.config('sleep_after = "1s"')
        world.model.default = self._reply

    def play(self, kills: int) -> list[str]:
        fallback = 'fallback_model = "scripted/two"\n'
        text = "".join(TASK.format(number) + fallback * (number % 2) for number in range(TASKS))
        plan = str(self.world.write("plan.toml", f"budget = {RAISE}\n{text}"))
        with ThreadPoolExecutor() as pool:
            killer = pool.submit(self._kill, kills, 2.0)
            try:
                for _ in range(kills + 1):
                    if self._command("batch", plan)[0] == 0 or len(self._runs()) == TASKS:
                        break
                self._tend()
            finally:
                self._calm.set()
            killer.result()
        self._command("stop", "--all")
        return [*self.seen.violations, *self._check()]

    def _tend(self) -> None:
        """As a person would, until all is done."""
        deadline = time.monotonic() + 3 * PATIENCE
        while left := [run for run in self._runs() if (run["state"], run["outcome"]) != ("idle", "completed")]:
            if time.monotonic() > deadline or self.seen.violations:
                self.seen.violations.append(f"these did not complete: {left}")
                return
            for run in (each for each in left if each["question"] and each["state"] == "blocked"):
                if self._command("send", run["handle"], text := f"answer {next(self._serials)}")[0] == 0:
                    self._answers.append((run["handle"], text))
            if self._spent(self._events(), time.time()) >= self._budget and all(each["error"] for each in left):
                self._budget = round(self._budget + RAISE, 2)
                while self._command("budget", str(self._budget))[0] == -9:
                    pass
            self._command("resume", "--all")
            self._calm.wait(0.3)

    def _runs(self) -> list[dict[str, Any]]:
        return list(self.world.json("list"))

    def _reply(self, request: Request) -> Reply:
        number = int(re.findall(r"\d+", request.prompts[0])[0])
        self.seen.violations += self._judge(request, f"task {number}")
        self._asked.set()
        if self._dice.random() < 0.15:
            return limited(4)
        if len(request.results) < STEPS:
            return bash("sleep 0.2")
        is_answered = any(each.startswith("answer") for each in request.prompts)
        return say("done") if is_answered or number % 3 == 0 else call("subagent_ask", question="Which?")

    def _judge(self, request: Request, task: str) -> Iterator[str]:
        """Its worker allowed it after its Pi was ready and its last reply was recorded, so it knew all before that."""
        journals, now = self._events(), time.time()
        [own] = (each for each in journals if any(event.get("text") == task for event in each))
        known = max(event["at"] for event in own if event["event"] in ("pi_ready", "replied"))
        if (spent := self._spent(journals, known)) >= self._budget:
            yield f"{task} began a request with ${spent} spent of ${self._budget}"
        for event in itertools.chain(*journals):
            model = event.get("model") or event.get("reason", "").partition(":")[0]
            until = event.get("retry_at") or event.get("until") or 0
            if model == f"scripted/{request.model}" and event["at"] < known and now < until:
                yield f"{task} began a request inside a pause: {event}"

    def _events(self) -> list[list[dict[str, Any]]]:
        return [self.world.journal(link.name) for link in (self.world.state / "handles").iterdir() if link.exists()]

    def _spent(self, journals: list[list[dict[str, Any]]], until: float) -> float:
        replies = (each for each in itertools.chain(*journals) if each["event"] == "replied" and each["at"] <= until)
        return float(round(sum(each["usage"]["cost"] for each in replies), 6))

    def _check(self) -> Iterator[str]:
        handles = [run["handle"] for run in self._runs()]
        if len(handles) != TASKS:
            yield f"{len(handles)} runs for {TASKS} tasks"
        for handle, text in self._answers:
            if (count := self.world.delivered(handle).count(text)) != 1:
                yield f"{handle} has {text!r} {count} times"
        entries = (entry.get("message", {}) for handle in handles for entry in self.world.transcript(handle))
        cost = round(sum(each["usage"]["cost"]["total"] for each in entries if each.get("role") == "assistant"), 6)
        if (spent := self.world.json("budget")["spent"]) != cost:
            yield f"the budget counts ${spent}, and the transcripts ${cost}"
