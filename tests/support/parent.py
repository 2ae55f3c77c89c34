"""A real interactive Pi that has the extension, driven by keys and screen."""

import itertools
import json
import subprocess

from subagent_cli.core.values import version_of
from support.model import bash, say
from support.world import json_lines, until


class Parent:
    """Its model is `two`, and that of its children `one`, so that their requests can be told apart."""

    _numbers = itertools.count()

    def __init__(self, world, *arguments, inside_tmux=False, **size):
        self.world, self.file = world, world.root / "parent.jsonl"
        if not self.file.exists():
            world.run("setup")
            self.file.touch()
        command = ["pi", "--session", self.file, "--model", "scripted/two", *arguments]
        self.screen = world.terminal(*(["tmux", "new", "-s", "mine"] * inside_tmux), *command, **size)
        self.screen.shows("two")
        until(lambda: world.state.exists() and list(world.state.glob("sessions/*/parents/*")), self.screen.text)
        self.session = json.loads(self.file.read_text().partition("\n")[0])["id"]

    def spawn(self, *arguments):
        return self.world.spawn("--session", self.session, *arguments)

    def stored(self, task, *arguments, **options):
        """A child that has answered, with no Pi of its own."""
        return self.world.inproc.stored(task, "--session", self.session, *arguments, **options)

    def busy(self, task="task", *arguments):
        return self.world.busy(task, "--session", self.session, *arguments)

    def runs(self, command):
        """Have the model run a command with its bash tool, and return what that printed."""
        key = f"step {next(self._numbers)}."
        self.world.model.script(key, bash(command), say(f"did {key}"))
        self.screen.enter(key)
        self.screen.shows(f"did {key}")
        return self.world.model.asked(key)[-1].results[-1]

    def reports(self):
        return [entry["content"] for entry in json_lines(self.file) if entry.get("customType") == "subagent-report"]

    def hears(self, text):
        return until(lambda: [report for report in self.reports() if text in report], self.screen.text)[0]

    def requests(self):
        return [request for request in self.world.model.requests if request.body["model"] == "two"]

    def caught_up(self):
        """Whatever was due has arrived once a later answer has."""
        key = f"marker {next(self._numbers)}."
        self.stored(key)
        self.hears(f"re: {key}")
        return "\n".join(self.reports())

    def watcher(self):
        return until(lambda: [each for each in self.screen.process().children() if "--parent" in each.cmdline()])[0]

    def quit(self):
        self.screen.enter("/quit")
        return self.screen.shows("[exit 0]")


def pi_version(world):
    return version_of(subprocess.check_output(["pi", "--version"], env=world.env, text=True))


def counts_usage(world):
    """Pi takes usage from extensions since 1.8."""
    return pi_version(world) >= (1, 8)
