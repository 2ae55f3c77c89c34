"""One whole night in small: a task for each of a real project's Python files, and then landing them all.

The tasks run in sandboxed worktrees with a check. They meet a usage limit, a fallback, a budget that is raised once,
two questions and random kills. The judge is git, the user's files and what the model served.
"""

import ast
import itertools
import json
import os
import shlex
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from support.model import Reply, Request, call, limited, say
from support.world import World

from .kills import ENDS_PI, PATIENCE, Rules
from .night import Night

PRICE, SLOTS, BRANCH = 0.01, 4, "night"
MARK = "\n# Reviewed overnight.\n"
PARSE = """python3 -c 'import ast, sys; [ast.parse(open(each, "rb").read(), each) for each in sys.argv[1:]]'"""
IS_MARKED = f'tail -n 1 "$SUBAGENT_ITEM" | grep -qxF {shlex.quote(MARK.strip())}'
# A call that a crash has cut off is made again, so it looks before it writes.
WORK = f'{{ {IS_MARKED} || printf {shlex.quote(MARK)} >> "$SUBAGENT_ITEM"; }} && echo it worked'
PLAN = """budget = {budget}

[[task]]
name = "review"
for_each = {items}
prompt = "Review {{item}}"
cwd = "project"
worktree = true
sandbox = true
only_write = "{{item}}"
check = {check}
retry_for = "8h"
fallback_model = "scripted/two"
can_ask = true
"""
FALLBACK_REPLIES = 3
_AROUND_A_KILL = 10.0


class Served(NamedTuple):
    item: str
    model: str
    at: float


class Sandboxed(Night):
    usual_tasks, rest = 200, 2.0

    def __init__(self, world: World, seed: str, rules: Rules) -> None:
        super().__init__(world, seed, rules)
        self._served: dict[str, Served] = {}
        self._serving, self._has_paused, self._raises = threading.Lock(), False, 0
        self._budget = round(1.2 * self._tasks * PRICE, 2)  # A task takes two replies at least.
        world.env["SUBAGENT_PARALLEL"] = str(SLOTS)
        self._items = self._clone()
        self._askers, self._hasty = self._dice.sample(self._items, 2), self._items[::10]
        self._check_all = f"{PARSE} {shlex.join(self._items)}"
        self._base, self._users = world.git("rev-parse", "HEAD"), self._users_tree()

    def _clone(self) -> list[str]:
        """With work of the user's that is staged, changed and untracked. Returns the files to work on."""
        world = self.world
        world.git("clone", "-q", "--no-hardlinks", self.rules.project, ".")
        for setting in ("user.name user", "user.email user@localhost"):
            world.git("config", *setting.split())
        files = world.git("ls-files", "-z").split("\0")[:-1]
        files = [each for each in files if (path := world.project / each).is_file() and not path.is_symlink()]
        usable = [each for each in files if each.endswith(".py") and _parses(world.project / each)]
        if not 8 <= self._tasks <= min(len(usable), len(files) - 1):
            raise SystemExit(f"--tasks must be from 8 to {min(len(usable), len(files) - 1)} for this project")
        items = sorted(self._dice.sample(usable, self._tasks))
        changed = next(each for each in files if each not in items)
        world.write(changed, (world.project / changed).read_bytes() + b"\n")
        for name in ("staged by the user", "untracked by the user"):
            world.write(name, name)
        world.git("add", "staged by the user")
        return items

    def _plan(self) -> str:
        check = f'{PARSE} "$SUBAGENT_ITEM" && {IS_MARKED}'
        return PLAN.format(budget=self._budget, items=json.dumps(self._items), check=json.dumps(check))

    def _raised(self) -> float:
        self._raises += 1
        return 100 * self._budget

    def _is_ahead(self) -> bool:
        """The kills are spread over the whole night."""
        share = 0.05 + len(self._served) / (2 * self._tasks)
        return share < 1 and len(self._killed) > self.rules.kills * share

    def _reply(self, request: Request) -> Reply:
        item = request.prompts[0].partition("\n")[0].removeprefix("Review ")
        self.seen.violations += self._judge(request, f"Review {item}")
        self._asked.set()
        with self._serving:
            if self._is_limited(request.model):
                return limited(20 if request.model == "one" else 8)
            self._served[text := f"reply {next(self._serials)}"] = Served(item, request.model, time.time())
        if item in self._askers and not any(each.startswith("answer") for each in request.prompts):
            return call("subagent_ask", text, question="Which?")
        is_too_soon = item in self._hasty and len(request.prompts) == 1  # Only the check can put that right.
        return say(text) if is_too_soon or "it worked" in "".join(request.results) else call("bash", text, command=WORK)

    def _is_limited(self, model: str) -> bool:
        """First the runs' own model, and soon its fallback too, until a run has had to wait."""
        if self._has_paused or len(self._served) < self._tasks / 2:
            return False
        self._has_paused = any(event["event"] == "paused" for event in itertools.chain(*self._events()))
        return model == "one" or sum(each.model == "two" for each in self._served.values()) >= FALLBACK_REPLIES

    def _in_the_morning(self) -> None:
        land = ["land", "--all", "--branch", BRANCH, "--check", self._check_all, "--group", str(self._tasks // 4)]
        with self._killing(max(2, self.rules.kills // 10) if self.rules.kills else 0):
            while True:
                before = len(self._killed)
                status = self._command(*land, patience=PATIENCE + 3 * self._tasks)[0]
                self.seen.violations += self._check_tree("a land")
                if status == 0 or len(self._killed) == before:
                    break
        if status:
            self.seen.violations.append(f"land exited {status}, with no kill: {self.seen.errors['land']}")

    def _check(self) -> Iterator[str]:
        yield from super()._check()
        yield from self._check_tree("the night")
        yield from self._check_branch()
        yield from self._check_cost()
        events = Counter(event["event"] for event in itertools.chain(*self._events()))
        delivered = [self.world.delivered(handle) for handle in self._handles().values()]
        met = {
            "a pause": events["paused"],
            "a fallback": any(each.model == "two" for each in self._served.values()),
            "one raise of the budget": self._raises == 1,
            "two questions": sum(any(text.startswith("answer") for text in texts) for texts in delivered) == 2,
            "a check that failed": events["rejected"],
        }
        yield from (f"the night went without {what}" for what, happened in met.items() if not happened)

    def _check_branch(self) -> Iterator[str]:
        world, copy = self.world, self.world.root / "landed"
        if not world.git("for-each-ref", f"refs/heads/{BRANCH}"):
            yield "there is no branch"
            return
        log = world.git("log", "-z", "--format=tformat:/", "--name-only", f"{self._base}..{BRANCH}")
        commits = sorted(each.strip("\0\n") for each in log.split("/\0")[1:])
        if commits != self._items:
            yield f"{len(commits)} commits, which differ from one for each file in {set(commits) ^ set(self._items)}"
        world.git("clone", "-q", "--branch", BRANCH, ".", str(copy))
        for item in self._items:
            if (copy / item).read_bytes() != (world.project / item).read_bytes() + MARK.encode():
                yield f"{item} does not have its change once"
        if subprocess.run(self._check_all, shell=True, cwd=copy).returncode:
            yield "the branch does not pass"

    def _check_cost(self) -> Iterator[str]:
        """A reply that a kill cut off has no known cost. Each that Pi has not kept must have such a kill."""
        handles = self._handles()
        messages = (entry.get("message", {}) for each in handles.values() for entry in self.world.transcript(each))
        replies = (each for each in messages if each.get("role") == "assistant" and each["usage"]["totalTokens"])
        kept = {part.get("text") for reply in replies for part in reply["content"]}
        lost = [served for text, served in self._served.items() if text not in kept]
        for item, _, at in lost:
            near = (kill for kill in self._killed if kill.kind in ENDS_PI and abs(kill.at - at) < _AROUND_A_KILL)
            if not any(kill.handle in (None, handles.get(item)) for kill in near):
                yield f"a reply for {item} is in no transcript, though its Pi was not killed"
        served, cut_off = round(len(self._served) * PRICE, 2), round(len(lost) * PRICE, 2)
        total = self.world.json("report", status=None)["spent"]
        print(f"the model served ${served}, of which kills cut off ${cut_off}; the report's total is ${total}")
        if total != round(served - cut_off, 2):
            yield "the report's total is not what the model served"

    def _handles(self) -> dict[str, str]:
        tasks = {run["handle"]: self.world.events(run["handle"], "accepted")[0]["text"] for run in self._runs()}
        return {task.removeprefix("Review "): handle for handle, task in tasks.items()}

    def _check_tree(self, when: str) -> Iterator[str]:
        if wrong := sorted({path for path, _ in self._users.items() ^ self._users_tree().items()}):
            yield f"after {when}, {len(wrong)} of the user's files have changed: {wrong[:5]}"

    def _users_tree(self) -> dict[str, tuple[int, bytes]]:
        project, found = self.world.project, {}
        branch = (project / ".git/HEAD").read_text().split()[-1]
        paths = [path for top in project.iterdir() if top.name != ".git" for path in (top, *top.rglob("*"))]
        for path in [*paths, *(project / ".git" / name for name in ("HEAD", "index", branch))]:
            if os.path.lexists(path):
                data = (
                    os.fsencode(path.readlink()) if path.is_symlink() else path.read_bytes() if path.is_file() else b""
                )
                found[str(path.relative_to(project))] = (path.lstat().st_mode, data)
        return found


def _parses(path: Path) -> bool:
    try:
        return bool(ast.parse(path.read_bytes()))
    except (SyntaxError, ValueError):
        return False
