"""The SSH recipe, with the link cut under each `spawn`, `send` and `wait`."""

import re
import shutil
import subprocess
from collections.abc import Callable
from contextlib import suppress

import psutil
from support.model import bash, hold, say
from support.world import World, until

from .checks import Checks
from .daemons import SSH_PORT, listening, output, sshd
from .guide import block, example
from .link import Link

TASK, STEER, QUESTION = 'Make `parse()` accept "$5" and "5 USD"', "Don't add a dependency", "What is still untested?"


class Remote:
    PROGRAMS = ("sshd", "ssh", "ssh-keygen")

    def __init__(self, world: World, checks: Checks, *, is_broken: bool) -> None:
        self._world, self._checks = world, checks
        self._recipe = example("remote.sh")
        if is_broken:
            self._recipe = re.sub(r"(send \S+) --idempotency-key \S+", r"\1", self._recipe)
        self._work, self._answer = bash("echo USD >> prices.txt"), hold("Negative prices.")
        self._work.held = True
        self._cuts: list[tuple[str, Callable[[], bool]]] = [
            ("after the task was stored, before the receipt", lambda: self._is_stored("5 USD")),
            ("after the steer was stored, before the receipt", lambda: self._is_stored(STEER)),
            ("under `wait`, in mid-turn", lambda: self._work.reached.is_set() and bool(_waiting("wait"))),
            ("under `send --wait`, in mid-turn", self._answer.reached.is_set),
        ]

    def play(self) -> None:
        world, equal = self._world, self._checks.equal
        self._furnish()
        with sshd(world, Link(SSH_PORT, self._is_cut_due).port):
            print(output(world, "sh", "-c", "ssh -V 2>&1"))
            equal("everything listens on loopback", {host for host, _ in listening()}, {"127.0.0.1"})
            recipe = self._start()
            # The first turn ends while the link is down, and the second once the retry is waiting.
            until(lambda: len(self._cuts) <= 1 or recipe.poll() is not None, "three cuts")
            self._work.release()
            until(lambda: not self._cuts or recipe.poll() is not None, "the last cut")
            cut_off = _waiting("send")
            until(lambda: _waiting("send") - cut_off or recipe.poll() is not None, "the retry")
            self._answer.release()
            equal("the recipe exits 0", recipe.wait(120), 0)
            equal("every cut was made", [name for name, _ in self._cuts], [])
            self._judge()
            asked = len(world.model.requests)
            equal("run once more, it exits 0", self._start().wait(120), 0)
            equal("and asks the model nothing", len(world.model.requests) - asked, 0)
            self._attach()

    def _furnish(self) -> None:
        """The project is the local clone. Pi finds the key and its programs only through the guide's file."""
        world = self._world
        world.repository({"prices.txt": "EUR\n"})
        world.git("clone", "-q", ".", str(world.home / "shop"))
        world.write(world.home / ".subagent-env", block("# ~/.subagent-env"))
        for name in ("subagent", "pi", "node", "tmux", "git"):
            world.write(world.home / ".local/bin" / name, f'#!/bin/sh\nexec {shutil.which(name)} "$@"\n').chmod(0o755)
        world.providers(scripted=world.model.provider("$ANTHROPIC_API_KEY"))
        world.model.script(TASK, self._work)
        world.model.script(QUESTION, self._answer)
        world.model.default = lambda _: say("It takes both.")

    def _start(self) -> subprocess.Popen[bytes]:
        world = self._world
        return subprocess.Popen(
            ["bash", "-c", self._recipe], env=world.env, cwd=world.project, stdin=subprocess.DEVNULL
        )

    def _is_stored(self, text: str) -> bool:
        """A receipt is printed only after this is so, and therefore cannot get past the link."""
        return any(text in path.read_text() for path in self._world.state.glob("handles/*/journal.jsonl"))

    def _is_cut_due(self) -> bool:
        if is_due := bool(self._cuts and self._cuts[0][1]()):
            print(f"cut     {self._cuts.pop(0)[0]}", flush=True)
        return is_due

    def _judge(self) -> None:
        world, equal = self._world, self._checks.equal
        requests = world.model.requests
        prompts = [prompt.strip() for prompt in requests[-1].prompts]
        equal("the model got each message once, as written", prompts, [TASK, STEER, QUESTION])
        equal("it was asked three times, with the key", [each.key for each in requests], ["your-key"] * 3)
        equal("there is one run", len(world.json("list")), 1)
        answers = [(world.project / name).read_text() for name in ("answer.md", "untested.md")]
        equal("both answers came back", answers, ["It takes both.\n", "Negative prices.\n"])
        equal("the fetched branch has the change once", world.git("show", "pr/prices:prices.txt"), "EUR\nUSD")

    def _attach(self) -> None:
        terminal = self._world.terminal("sh", "-c", block("ssh -t box"))
        terminal.shows("Negative prices.")
        terminal.press("C-b", "d")
        status = re.findall(r"\[exit (\d+)\]", terminal.shows("[exit "))
        self._checks.equal("`ssh -t` shows the child, and Ctrl-B d leaves it", status, ["0"])


def _waiting(verb: str) -> set[int]:
    """The commands with this verb that have got as far as listening to the run's worker."""
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cmdline()[2:4] == [verb, "prices"] and process.net_connections("unix"):
                found.add(process.pid)
    return found
