"""A plan that lands itself, in this very process, on real git and with no Pi. A child's turn is a shell command."""

import json
import os

from subagent_cli.core import decisions
from subagent_cli.core import events as ev
from subagent_cli.runtime.recorder import Recorder
from subagent_cli.session.after import collect
from subagent_cli.store.journal import Journal
from subagent_cli.store.paths import Home
from subagent_cli.store.plans import stored_plans
from subagent_cli.store.roster import roster_of
from subagent_cli.store.settings import load_settings
from subagent_cli.system.caller import Caller
from subagent_cli.verbs import batch, land, land_plan, resume, spawn_draft
from subagent_cli.worktrees import runs
from support.shop import LINES


def toml(top, **tasks):
    """A task is its keys. Unless those have a prompt, it is "Do NAME"."""
    lines = [f"{key} = {json.dumps(value)}" for key, value in top.items()]
    for name, keys in tasks.items():
        lines += [
            "[[task]]",
            *(f"{key} = {_written(value)}" for key, value in ({"name": name, "prompt": f"Do {name}"} | keys).items()),
        ]
    return "\n".join(lines)


def _written(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {json.dumps(each)}" for key, each in value.items()) + "}"
    return json.dumps(value)


def with_message(answer, message):
    return f"{answer}\n\n<commit-message>\n{message}\n</commit-message>"


class Night:
    """Nothing happens by itself: the test has each child `work`, and the plan `land`."""

    def __init__(self, world, monkeypatch):
        self.world, self.inproc, self.home = world, world.inproc, Home(str(world.state))
        self.fixes, self.told = [], []
        """The commands and answers of children that are sent back, and what those were told."""
        world.env["PATH"] = world.without_python()
        world.write(world.home / ".gitconfig", "[user]\nname = The User\nemail = user@localhost\n")
        world.repository({"shared": LINES, "tests/test_a.py": "assert 1 == 1\n", ".gitignore": "*.log\n"})
        for module, name in (
            (spawn_draft, "launch"),
            (resume, "launch"),
            (batch, "start_lander"),
            (resume, "start_lander"),
        ):
            monkeypatch.setattr(module, name, lambda *_, **__: None)
        monkeypatch.setattr(land._Children, "tell", lambda _, run, words, id: self._tell(run, words, id))
        monkeypatch.setattr(land._Children, "await_answer", lambda _, run: self._fix(run))

    def batch(self, top=None, /, *flags, status=0, path="plan.toml", **tasks):
        self.world.write(path, toml({"branch": "pr"} if top is None else top, **tasks))
        return self.inproc.run("batch", path, *flags, status=status)

    def folder(self, name):
        return self.home.find(self.inproc.json("status", name)["handle"])

    def start(self, name):
        """Returns what the run still waits for, or why it has failed."""
        journal = Journal(run := self.folder(name))
        settings = load_settings(run)
        if failure := collect(journal):
            journal.decide(decisions.leave, Recorder(journal, settings).work(), failure)
            return failure.message
        if journal.state.order.awaits:
            return "waits"
        if settings.is_made_late and not journal.state.prepared:
            runs.create(self._caller, run, settings)
            journal.append(ev.Prepared())
        return None

    def work(self, name, does, answer=None, error=None):
        assert self.start(name) is None
        return self.inproc.play(self.folder(name).handle, does, answer or f"Did {name}.", error)

    def land(self):
        roster_of.cache_clear()
        for plan in stored_plans(self.home):
            land_plan.land_plan(self._caller, self.home, plan.name)

    def log(self, form="%s", branch="pr"):
        return [
            each.strip()
            for each in self.world.git("log", "--reverse", "-z", f"--format={form}", f"main..{branch}").split("\0")[:-1]
        ]

    def needs(self):
        report = self.inproc.json("report")
        names = {row["handle"]: row["name"] for row in report["runs"]}
        return [(need["cause"], *(names[handle] for handle in need["runs"])) for need in report["needs"]]

    @property
    def branch(self):
        return self.inproc.json("report")["branches"][0]

    @property
    def _caller(self):
        return Caller(os.fspath(self.world.project), self.world.env)

    def _tell(self, run, words, id):
        self.told.append(words)
        Journal(run).append(ev.Accepted(id, "prompt", words, is_fix=True))

    def _fix(self, run):
        self.inproc.play(run.handle, *(self.fixes.pop(0) if self.fixes else ("true", "I see nothing to fix.")))
