"""A walk through subagent, in a small sample repository, on a private tmux server and state folder."""

import argparse
import os
import shlex
import subprocess
import sys
import time

from support.model import Reply, bash, call, hold, say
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
    "import unittest\n\nfrom {0} import {0}\n\n\nclass Test(unittest.TestCase):\n"
    "    def test(self):\n        self.assertEqual({0}({1}), {2})\n"
)


def write(path: str, content: str) -> Reply:
    return call("write", path=path, content=content)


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

    def three_children(self) -> None:
        self.heading("Three children, each in its own worktree. One fails its check, and is sent back to fix it")
        model, tasks = (
            self.world.model,
            {
                "tax": "Add tax(cents), at 20%, with a test",
                "discount": "Add discount(cents, percent), with a test",
                "docs": "Say in the README that prices are in cents",
            },
        )
        fixing = hold("(scripted) The check failed: I returned the discount, not the price.")
        fixing.calls, fixing.finish = write("discount.py", _discount("cents - ")).calls, "tool_calls"
        model.script(
            tasks["tax"],
            write("tax.py", "def tax(cents):\n    return cents * 20 // 100\n"),
            write("test_tax.py", TEST.format("tax", "500", 100)),
            say("(scripted) Added `tax`, with a test."),
        )
        model.script(
            tasks["discount"],
            write("discount.py", _discount("")),
            write("test_discount.py", TEST.format("discount", "200, 10", 180)),
            say("(scripted) Added `discount`, with a test."),
            fixing,
            say("(scripted) Added `discount`, with a test that now passes."),
        )
        model.script(tasks["docs"], bash("echo 'All prices are in cents.' >> README.md"), say("(scripted) Done."))
        for name, task in tasks.items():
            self.run("spawn", "--name", name, "--worktree", "--check", CHECK, task)
        if not self.live:
            fixing.wait()
            self.world.run("wait", "tax", "docs")
        top = self.open("top")
        self.show(top, "HANDLE" if self.live else "not the price")
        top.press("q")
        fixing.release()
        self.run("wait", *tasks)

        self.heading("Land all three on a branch, and read the report")
        self.run("land", *tasks, "--branch", "pr/pricing", "--check", CHECK)
        print("\n$ git log --oneline pr/pricing", self.world.git("log", "--oneline", "pr/pricing"), sep="\n")
        print("\n$ git status --short --branch", self.world.git("status", "--short", "--branch"), sep="\n")
        self.show(self.open("report"), "[exit")


def _discount(start: str) -> str:
    return f"def discount(cents, percent):\n    return {start}cents * percent // 100\n"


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
        demo.one_child()
        world.env["SUBAGENT_SESSION"] = "pricing"
        demo.three_children()


if __name__ == "__main__":
    main()
