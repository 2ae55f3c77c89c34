"""A plan meets limits, fallbacks, questions and its budget, while its processes are killed. The judge is the model.

- No request began after the budget was reached, or inside a pause that had been recorded. One that the worker had
  allowed just before may still arrive.
- Each answer to a question arrived once, every task completed, and `budget` shows the cost of the replies that Pi kept.
"""

import itertools
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from support.model import Reply, Request, bash, call, limited, say
from support.world import World

from .checks import check_leftovers
from .kills import PATIENCE, Game, Rules

STEPS, RAISE = 3, 0.08
TASK = '[[task]]\nname = "t{0}"\nprompt = "task {0}"\nretry_for = "1h"\ncan_ask = true\n'

# An extension that has Pi go ahead whatever the worker says, to show that the judge can fail.
HEEDLESS = """export default () => {
  const link = globalThis.subagentLink, honest = link.ask.bind(link);
  link.ask = async (type, ...rest) => ({ ...(await honest(type, ...rest)), allow: true });
};"""


class Night(Game):
    statuses = (*Game.statuses, 2)  # `resume` refuses while the budget is spent.
    usual_tasks, rest = 6, 0.3

    def __init__(self, world: World, seed: str, rules: Rules) -> None:
        super().__init__(world, seed, rules)
        self._tasks, self._path = rules.tasks or self.usual_tasks, str(world.root / "plan.toml")
        self._journals: dict[str, tuple[int, list[dict[str, Any]]]] = {}
        self._budget, self._answers = RAISE, list[tuple[str, str]]()
        self._serials = itertools.count()
        world.config('sleep_after = "1s"')
        world.model.default = self._reply

    def play(self) -> list[str]:
        self.world.write(self._path, self._plan())
        with self._killing(self.rules.kills):
            for _ in range(self.rules.kills + 1):
                if self._batch() == 0 or len(self._runs()) == self._tasks:
                    break
            self._tend()
        self._in_the_morning()
        self._command("stop", "--all")
        return [*self.seen.violations, *self._check(), *check_leftovers(self.world, self.kills)]

    def _plan(self) -> str:
        fallback = 'fallback_model = "scripted/two"\n'
        tasks = (TASK.format(number) + fallback * (number % 2) for number in range(self._tasks))
        return f"budget = {self._budget}\n{''.join(tasks)}"

    def _batch(self) -> int:
        return self._command("batch", self._path, patience=PATIENCE + self._tasks)[0]

    def _tend(self) -> None:
        """As a person would, until all is done."""
        fewest, deadline = self._tasks, time.monotonic() + 3 * PATIENCE
        while left := [run for run in self._runs() if (run["state"], run["outcome"]) != ("idle", "completed")]:
            if len(left) < fewest:
                fewest, deadline = len(left), time.monotonic() + 3 * PATIENCE
            if time.monotonic() > deadline or self.seen.violations:
                self.seen.violations.append(f"{len(left)} did not complete, such as {left[:3]}")
                return
            for run in (each for each in left if each["question"] and each["state"] == "blocked"):
                if self._command("send", run["handle"], text := f"answer {next(self._serials)}")[0] == 0:
                    self._answers.append((run["handle"], text))
            if self._spent(self._events(), time.time()) >= self._budget and all(each["error"] for each in left):
                self._budget = self._raised()
                self._insist("budget", str(self._budget))
            if any((run["state"], run["outcome"]) == ("idle", "check_failed") for run in left):
                self._batch()  # Its check was killed time and again.
            elif any(run["error"] or run["state"] == "interrupted" for run in left):
                self._command("resume", "--all")
            self._calm.wait(self.rest)

    def _raised(self) -> float:
        return round(self._budget + RAISE, 2)

    def _in_the_morning(self) -> None: ...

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
        found = []
        for link in (self.world.state / "handles").iterdir():
            with suppress(FileNotFoundError):  # Its spawn has not got that far, or has given up.
                if (size := (link / "journal.jsonl").stat().st_size) != self._journals.get(link.name, [None])[0]:
                    self._journals[link.name] = size, self.world.journal(link.name)
                found.append(self._journals[link.name][1])
        return found

    def _spent(self, journals: list[list[dict[str, Any]]], until: float) -> float:
        replies = (each for each in itertools.chain(*journals) if each["event"] == "replied" and each["at"] <= until)
        return float(round(sum(each["usage"]["cost"] for each in replies), 6))

    def _check(self) -> Iterator[str]:
        handles = [run["handle"] for run in self._runs()]
        if len(handles) != self._tasks:
            yield f"{len(handles)} runs for {self._tasks} tasks"
        for handle in handles:
            task = self.world.events(handle, "accepted")[0]["text"]
            if (count := self.world.delivered(handle).count(task)) != 1:
                yield f"{handle} has its task {count} times"
        for handle, text in self._answers:
            if (count := self.world.delivered(handle).count(text)) != 1:
                yield f"{handle} has {text!r} {count} times"
        entries = (entry.get("message", {}) for handle in handles for entry in self.world.transcript(handle))
        cost = round(sum(each["usage"]["cost"]["total"] for each in entries if each.get("role") == "assistant"), 6)
        if (spent := self.world.json("budget")["spent"]) != cost:
            yield f"the budget counts ${spent}, and the transcripts ${cost}"
