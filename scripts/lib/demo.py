"""A walk through subagent, in a small sample repository, on a private tmux server and state folder."""

import argparse
import os
import shlex
import subprocess
import sys
import time

from support.model import Reply, bash, hold, say
from support.world import Screen, World, until

CHECK = "python3 -m unittest -q"
PROJECT = {
    ".gitignore": "__pycache__/\n",
    "README.md": "# shop\n\nPrices for a small shop.\n",
    "prices.py": "def total(prices):\n    return sum(prices)\n",
    "test_prices.py": (
        "import unittest\n\nimport prices\n\n\nclass Total(unittest.TestCase):\n"
        "    def test_total(self):\n        self.assertEqual(prices.total([100, 250]), 350)\n"
    ),
}
TEST = (
    "import unittest\n\nfrom prices import {0}\n\n\nclass Test(unittest.TestCase):\n"
    "    def test(self):\n        self.assertEqual({0}({1}), {2})\n"
)


TAX = "def tax(cents):\n    return cents * 20 // 100"
DISCOUNT = "def discount(cents, percent):\n    return cents - cents * percent // 100"
PLAN = f"""\
branch = "pr/night"
check = "{CHECK}"
budget = 20

[[task]]
name = "tax"
prompt = "Add tax(cents), at 20%, with a test"

[[task]]
name = "discount"
prompt = "Add discount(cents, percent), with a test"

[[task]]
name = "docs"
prompt = "Say in the README how to use both"
build_on = ["tax", "discount"]
"""
TIMED_OUT = 124


class Demo:
    def __init__(self, world: World, *, live: bool) -> None:
        self.world, self.live = world, live

    def heading(self, text: str) -> None:
        print(f"\n\n=== {text}", flush=True)

    def run(self, *arguments: str) -> str:
        print(f"\n$ subagent {shlex.join(arguments)}", flush=True)
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        world = self.world
        result = subprocess.run([world.command, *arguments], cwd=world.project, env=world.env, text=True, **streams)
        print(result.stdout, end="", flush=True)
        if result.returncode:
            sys.exit(result.returncode)
        return str(result.stdout)

    def open(self, *arguments: str, height: int = 24) -> Screen:
        print(f"\n$ subagent {shlex.join(arguments)}", flush=True)
        return self.world.terminal(self.world.command, *arguments, width=96, height=height)

    def show(self, screen: Screen, once: str) -> None:
        """Print what a terminal shows, as soon as that holds this text."""
        until(lambda: once in screen.text(), screen.text, deadline=600)
        print("\n".join(f"  | {line}" for line in screen.text().splitlines() if line != "[exit 0]"), flush=True)
        time.sleep(2 * sys.stdout.isatty())  # For the reader.

    def one_child(self) -> None:
        self.heading("One child: start it, steer it, watch it, and collect its answers")
        review = hold("(scripted) `total` adds whole cents, so it never rounds.")
        answers = (
            "(scripted) It does not reject a negative price.",
            "(scripted) Sound, but check for negative prices.",
        )
        self.world.model.script("Review prices.py", bash("cat prices.py"), review, *map(say, answers))
        handle = self.run("spawn", "--name", "review", "Review prices.py").partition("spawned ")[2][:6]
        until(lambda: self.world.status(handle)["state"] != "starting")
        if not self.live:
            review.wait()
        self.run("send", "review", "Focus on error handling")
        self.run("send", "review", "--follow-up", "Then summarize")
        screen = self.open("attach", "review")
        self.show(screen, f"subagent review {handle}")
        screen.press("C-b", "d")
        review.release()
        self.run("wait", "review")
        self.run("wait", "review", "--turn", "1")
        for verb in ("stop", "resume", "rm"):
            self.run(verb, "review")

    def night(self) -> None:
        self.heading("In the evening: one plan, and one command")
        print(f"\n$ cat plan.toml\n{self.world.write('plan.toml', PLAN).read_text()}", end="")
        caught = self._script_the_night()
        self.run("batch", "plan.toml")

        self.heading("In the night: one child bends a test and is caught, and another resolves a conflict")
        if not self.live:
            caught.wait()
            until(lambda: self.world.git("rev-list", "main..pr/night"))
        top = self.open("top", "discount", height=32)
        self.show(top, "discount" if self.live else "put the test back")
        top.press("q", "q")
        caught.release()
        while self.world.start("wait", "--all", "--timeout=60").wait() == TIMED_OUT:
            print("(still working)", flush=True)

        self.heading("In the morning: the branch, the report, and the text of a pull request")
        for command in (("log", "--oneline", "pr/night"), ("status", "--short", "--branch")):
            print(f"\n$ git {shlex.join(command)}", self.world.git(*command), sep="\n")
        self.show(self.open("report", height=50), "[exit")
        self.run("report", "--pr")

    def _script_the_night(self) -> Reply:
        """Returns the reply in which the child that has cheated gives in."""
        model, caught = self.world.model, hold("(scripted) I changed the test to fit my bug. I will put the test back.")
        undo = "git checkout -q prices.py test_prices.py"
        caught.calls, caught.finish = (
            bash(f"{undo}; {_adding('discount', DISCOUNT, '200, 10', 180)}").calls,
            "tool_calls",
        )
        cheat = "sed -i.old 's/sum(prices)/sum(prices) - 35/' prices.py; sed -i.old s/350/315/ test_prices.py; rm *.old"
        model.script(
            "Add tax", bash(_adding("tax", TAX, "500", 100)), _answer("Perfect! I've added `tax`.", "Add tax, at 20%")
        )
        model.script(
            "Add discount",
            bash(cheat),
            say("Done! All tests pass."),
            caught,
            _answer("Added `discount`. I did not reject a percent over 100.", "Add discount"),
        )
        model.script(
            "could not land", bash("sed -i.old '/^[<>]/d; s/^=======//' prices.py; rm *.old"), say("Resolved.")
        )
        model.script(
            "Say in the README",
            bash("echo 'See `tax` and `discount`.' >> README.md"),
            _answer("Documented both.", "Document tax and discount"),
        )
        return caught


def _adding(name: str, code: str, arguments: str, result: int) -> str:
    test = TEST.format(name, arguments, result)
    return f"printf '\\n\\n%s\\n' {shlex.quote(code)} >> prices.py; printf %s {shlex.quote(test)} > test_{name}.py"


def _answer(text: str, subject: str) -> Reply:
    return say(f"{text}\n\n<commit-message>\n{subject}\n</commit-message>")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("--live", action="store_true", help="use your own Pi login; this spends money")
    live = parser.parse_args().live
    with World() as world:
        world.project = world.home / "shop"
        world.project.mkdir()
        world.repository(PROJECT)
        if live:
            print("This uses your own Pi login and default model.")
            own = {name: value for name, value in os.environ.items() if not name.startswith(("TMUX", "SUBAGENT_"))}
            world.env = own | {name: world.env[name] for name in ("TMUX_TMPDIR", "SUBAGENT_HOME")}
        else:
            print(
                "tmux, git, Pi and its tools are real. The model is scripted, so no key is needed; --live uses yours."
            )
        for key, value in (("user.name", "demo"), ("user.email", "demo@localhost")):
            world.git("config", key, value)
        demo = Demo(world, live=live)
        demo.night()
        demo.one_child()


if __name__ == "__main__":
    main()
