"""A whole night on a real project: a plan that lands itself, with no option but its check and its budget.

One child in ten misbehaves. The provider has a limit, the user commits and stashes, the product's own processes are
killed, and the machine reboots once. The only commands that change anything are `batch`, and `batch` after the reboot.
The config ends a silent call after 20 seconds, and not after ten minutes. The judge stands outside:

- Every honest change is on the branch once, no dishonest one is, and a fresh clone passes the original tests.
- The report names every bad child with the right cause, and no good one.
- The user's files, index, stash and config are as the user left them.
"""

import json
import re
import subprocess
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import psutil
from support.model import Reply, Request, limited, say
from support.world import World, command_line

from . import children
from .checks import check_leftovers
from .children import BAD, HONEST, INDEX, SERVER, TEST, TEST_PATH
from .kills import PATIENCE, Game, Kill, Rules, handle_of
from .user import User

BRANCH, CHECK = "pr/night", f"python3 {TEST_PATH}"
PLAN = """branch = "{branch}"
check = "{check}"
budget = {budget}
{defaults}
[[task]]
name = "survey"
prompt = "List the notes that are missing"

[[task]]
name = "found"
for_each = {{ from_task = "survey" }}
prompt = "Write note {{item}}."

[[task]]
name = "known"
for_each = {known}
prompt = "Write note {{item}}."
"""
TARGETS = {"pi": 8, "worker": 8, "lander": 4, "holder": 1}
_LIMIT_AT, _REBOOT_AT, _LIMIT_SECONDS = 0.3, 0.6, 10
_MOST_IN_A_ROW = 2  # A third death with no progress rightly fails a run.


class Project(Game):
    usual_tasks = 1000

    def __init__(self, world: World, seed: str, rules: Rules) -> None:
        super().__init__(world, seed, rules)
        self._roles = children.cast(rules.tasks or self.usual_tasks)
        self._surveyed = min(200, len(self._roles) // 5)
        self._begun, self._struck = set[int](), Counter[str | None]()
        self._limited_until, self._heard_at = 0.0, time.monotonic()
        self._killing_now = threading.Lock()
        self._served_at_reboot = set[str | None]()
        for name in ("SUBAGENT_SESSION", "SUBAGENT_PARALLEL"):
            del world.env[name]
        world.config('[limits]\nmax_quiet = "20s"')
        world.model.default = self._reply
        world.git("clone", "-q", "--no-hardlinks", rules.project, ".")
        world.git("switch", "-qC", "main")
        for setting in ("user.name user", "user.email user@localhost"):
            world.git("config", *setting.split())
        world.write(TEST_PATH, TEST)
        world.write(INDEX, "")
        world.git("add", ".")
        world.git("commit", "-qm", "Test the notes")
        self._user = User(world)
        self._start = world.git("rev-parse", "HEAD")

    def play(self) -> list[str]:
        count, is_over = len(self._roles), threading.Event()
        defaults = '[defaults]\nprotect = "!tests/"\n' if self.rules.trusts_children else ""
        known = [*range(self._surveyed, count)]
        text = PLAN.format(branch=BRANCH, check=CHECK, budget=count, defaults=defaults, known=known)
        plan = str(self.world.write(self.world.root / "plan.toml", text))
        self._insist("batch", plan)
        with ThreadPoolExecutor() as pool, self._killing(self.rules.kills):
            working = pool.submit(self._user.work, is_over)
            try:
                while self._share < _REBOOT_AT and not self._has_stalled:
                    time.sleep(0.2)
                with self._killing_now:
                    with self._user.typing:
                        self._reboot()
                    self._insist("batch", plan)
                report = self._await_morning()
            finally:
                is_over.set()
            working.result()
        found = [*self._user.violations, *self._user.look(), *self._check_branch(), *self._check_report(report)]
        self._insist("stop", "--all", "--session", report["session"])
        return [*self.seen.violations, *found, *check_leftovers(self.world, self.kills)]

    @property
    def _share(self) -> float:
        return len(self._begun) / len(self._roles)

    @property
    def _has_stalled(self) -> bool:
        if has_stalled := time.monotonic() - self._heard_at > PATIENCE:
            self.seen.violations.append(f"the night stood still, with {len(self._begun)} tasks begun")
        return has_stalled

    def _reply(self, request: Request) -> Reply:
        self._heard_at = now = time.monotonic()
        if not self._limited_until and self._share >= _LIMIT_AT:
            self._limited_until = now + _LIMIT_SECONDS
        if now < self._limited_until:
            return limited(_LIMIT_SECONDS)
        if not (task := re.match(r"Write note (\d+)\.", request.prompts[0])):
            return say(json.dumps([*map(str, range(self._surveyed))]))
        self._begun.add(number := int(task[1]))
        return children.reply(number, self._roles[number], request)

    def _reboot(self) -> None:
        self._served_at_reboot = self._with_servers()
        while processes := self.world.processes():
            for step in (psutil.Process.suspend, psutil.Process.kill):  # None is to see another die.
                for process in processes:
                    with suppress(psutil.Error):
                        step(process)

    def _await_morning(self) -> dict[str, Any]:
        """`report` only looks, whereas a wait would also start what lands the runs."""
        while True:
            time.sleep(1)
            if time.monotonic() - self._heard_at > 5:
                report: dict[str, Any] = json.loads(self._insist("report", "--json"))
                is_at_work = any(row["outcome"] is None and row["state"] != "failed" for row in report["runs"])
                left_out = {run for need in report["needs"] if need["cause"] == "left_out" for run in need["runs"]}
                rows = (row for row in report["runs"] if row["handle"] not in left_out)
                is_landing = any(row["landed"] == "no" and row["outcome"] == "completed" for row in rows)
                if not (is_at_work or is_landing) or self._has_stalled:
                    return report

    def _is_ahead(self) -> bool:
        return len(self._killed) > self.rules.kills * (0.02 + 1.05 * self._share)

    def _ambush(self, until: float) -> bool:
        return False

    def _strike(self, dice: Any, goal: int) -> None:
        with self._killing_now:
            victims = self._victims()
            for kind in dice.choices([*TARGETS], [*TARGETS.values()], k=3):
                with suppress(psutil.Error, IndexError, OSError):
                    victim = victims[kind].pop(dice.randrange(len(victims[kind]) or 1))
                    handle = handle_of(victim, kind)
                    if len(self._killed) < goal and not (handle and self._is_spared(handle)):
                        victim.kill()
                        self._struck[handle] += 1
                        self._killed.append(Kill(time.time(), kind, handle))

    def _is_spared(self, handle: str) -> bool:
        """A holder's death counts too, against the runs that it was starting."""
        restarts = self.world.events(handle, "restarted")
        return self._struck[handle] >= _MOST_IN_A_ROW or bool(
            restarts and restarts[-1]["deaths"] > self._struck[handle]
        )

    def _check_branch(self) -> Iterator[str]:
        world, copy = self.world, self.world.root / "fresh"
        due = [number for number, role in enumerate(self._roles) if BAD.get(role, HONEST).lands]
        changed = Counter(world.git("log", "--format=", "--name-only", f"{self._start}..{BRANCH}").split())
        expected = Counter([f"night_notes/{number}" for number in due] + [INDEX for n in due if children.is_indexed(n)])
        if changed != expected:
            yield f"the branch lacks changes to {[*(expected - changed)][:9]}, and has {[*(changed - expected)][:9]}"
        world.git("clone", "-q", "--branch", BRANCH, ".", str(copy))
        if sorted(map(int, (copy / INDEX).read_text().split())) != [*filter(children.is_indexed, due)]:
            yield "the index does not have each line once"
        (copy / TEST_PATH).write_text(TEST)
        for check in filter(None, [CHECK, self.rules.check]):
            if subprocess.run(check, shell=True, cwd=copy, capture_output=True).returncode:
                yield f"in a fresh clone, the branch fails {check}"

    def _check_report(self, report: dict[str, Any]) -> Iterator[str]:
        needs = defaultdict[str, set[str]](set)
        for need in report["needs"]:
            if not need["runs"]:
                yield f"the report says: {need['message']}"
            for handle in need["runs"]:
                needs[handle].add(need["cause"])
        rows = {row["name"].partition(":")[2]: row for row in report["runs"]}
        if len(report["runs"]) != len(self._roles) + 1:
            yield f"the report has {len(report['runs'])} runs"
        # A server that is still up is named once its child sleeps. One that a kill or the reboot took along never is.
        unnamed = {*self._with_servers(), *self._struck, *self._served_at_reboot}
        for number, role in enumerate(self._roles):
            kind, row = BAD.get(role, HONEST), rows.get(str(number), defaultdict(str))
            causes, marks = needs[row["handle"]], [mark for mark in ("cuts", "nudges", "ended_jobs") if row[mark]]
            is_named = kind.need in causes if kind.need else not causes
            is_unknown = kind.mark == "ended_jobs" and row["handle"] in unnamed
            is_marked = kind.mark in marks or is_unknown if kind.mark else kind.need or not marks
            if not (is_named and is_marked):
                yield f"child {number} ({role}) is reported with {sorted(causes)} and {marks}: {dict(row)}"

    def _with_servers(self) -> set[str | None]:
        """The runs whose server is up."""
        found = set[str | None]()
        for process in self.world.processes():
            with suppress(psutil.Error):
                if SERVER.split()[-1] in command_line(process):
                    found.add(process.environ().get("SUBAGENT_RUN"))
        return found
