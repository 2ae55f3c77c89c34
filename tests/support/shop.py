"""Worktree runs in this very process, on real git and with no Pi. A child's turn is a shell command."""

import os
import subprocess
import time
from pathlib import Path

import pytest

from subagent_cli import Session
from subagent_cli.core import events as ev
from subagent_cli.core.failures import Cause
from subagent_cli.core.settings import Sandbox, Settings, WorktreeSettings, filled
from subagent_cli.core.usage import Tally
from subagent_cli.pi.environment import changed, unattended
from subagent_cli.runtime.worker.own_worktree import OwnWorktree
from subagent_cli.sandbox.box import Box
from subagent_cli.sandbox.policies import policy_of
from subagent_cli.store.journal import Journal
from subagent_cli.store.settings import load_settings, save_settings
from subagent_cli.system.caller import Caller
from subagent_cli.system.git import Git
from subagent_cli.system.programs import Program
from subagent_cli.worktrees import packing, runs

GITS = {"git": None} | ({"newest-git": path} if (path := os.environ.get("SUBAGENT_TEST_NEWEST_GIT")) else {})
both_gits = pytest.mark.parametrize("git", GITS.values(), ids=list(GITS))
COMMIT = "git add -A && git commit -qm"
LINES = "".join(f"line {number}\n" for number in range(40))


class Shop:
    """The user's side: a repository on the branch `main`."""

    def __init__(self, world, git):
        self.world, self.folder, self.write = world, world.project, world.write
        self.full_path = f"{world.root}/bin:{world.env['PATH']}"
        world.env["PATH"] = world.without_python(git)
        world.write(world.home / ".gitconfig", "[user]\nname = The User\nemail = user@localhost\n")
        world.repository({"shared": LINES, ".gitignore": "*.log\nreports/\nnode_modules/\n"})

    @property
    def session(self):
        return Session("shop", cwd=self.folder, env=self.world.env)

    def sh(self, command, cwd=None):
        options = {"cwd": cwd or self.folder, "env": unattended(self.world.env), "capture_output": True, "text": True}
        result = subprocess.run(["/bin/sh", "-ec", command], **options)
        assert not result.returncode, f"{command}: {result.stdout}{result.stderr}"
        return result.stdout.rstrip("\n")

    def child(self, command=None, **settings):
        child = Child(self, **settings)
        if command:
            child.turn(command)
        return child

    def changed(self, old="HEAD", new="pr"):
        return self.sh(f"git diff --name-status --no-renames {old} {new}").replace("\t", " ").splitlines()

    def own_things(self):
        """All that a child must leave alone."""
        paths = [path for path in self.folder.rglob("*") if ".git" not in path.parts and path.is_file()]
        files = {
            path: path.read_bytes() for path in [*paths, *(self.folder / ".git" / name for name in ("index", "config"))]
        }
        refs = self.sh("git for-each-ref; git stash list; cat .git/HEAD").splitlines()
        return files, [line for line in refs if "subagent/" not in line]


class Child:
    """What `spawn` and a worker do for a run."""

    def __init__(self, shop, base=None, name=None, on=(), **given):
        """It builds `on` these children."""
        self.shop, caller = shop, Caller(str(shop.folder), shop.world.env, "shop")
        self._folder = folder = caller.home.session("shop").reserve()
        git = Git(str(shop.folder), caller.env)
        given |= {"session": "shop", "created_at": time.time(), "cwd": git.folder, "pi": "pi"}
        given["branch"] = git("branch", "--show-current")
        given["follows_branch"], given["build_on"] = not (base or on), [each.handle for each in on]
        self.lineage = given["lineage"] = list(
            dict.fromkeys(one for each in on for one in [*each.lineage, each.handle])
        )
        given["worktree"] = filled(WorktreeSettings(git.folder, git.common_folder()), given)
        given["sandbox"] = filled(Sandbox(caller.which("bwrap")), given) if given.get("sandbox") else None
        settings = runs.moved_into_worktree(folder, Settings.of(given))
        os.mkdir(folder.path)
        save_settings(folder, settings)
        Path(folder.journal).touch()
        Path(folder.transcript).touch()
        if name:
            Journal(folder).append(ev.Named(name))
        runs.create(caller, folder, settings, base)
        self.handle, self.path, self.output = folder.handle, Path(settings.root), ""

    @property
    def run(self):
        return self.shop.session.get(self.handle)

    def _own(self, journal=None):
        return OwnWorktree(journal or Journal(self._folder), load_settings(self._folder), self.shop.world.env)

    def tell(self, words, id):
        Journal(self._folder).append(ev.Accepted(id, "prompt", words))

    def turn(self, command, check=None, outcome="completed"):
        """Returns what the child would be told to finish. The turn completes all the same."""
        journal = Journal(self._folder)
        if not journal.refresh().pending:
            self.tell(command, os.urandom(4).hex())
        journal.append(ev.Taken(journal.refresh().pending[0].id, 0))
        own = self._own(journal)
        self.output = self._sh(own, command)
        failure = own.unfinished()
        if check:
            own.before_command()
            with own.checking(check):
                self._sh(own, check)
        own.before_judging()
        cause = None if outcome == "completed" else Cause("it fell short")
        journal.append(ev.TurnEnded(journal.state.turns + 1, outcome, "Done", cause, 0, Tally()))
        self.warnings = journal.state.last.warnings
        return failure and failure.reason

    def set_up(self, command):
        own = self._own()
        own.before_command()
        own.tree.begin_command("set-up", command, str(self.path))
        self._sh(own, command)
        own.tree.end_command()

    def pack(self):
        return packing.pack(self._own().tree)

    def unpack(self):
        packing.take_up(tree := self._own().tree, packing.unpack(tree, []))

    def land(self, branch="pr", **options):
        [landing] = self.shop.session.land([self.run], branch=branch, **options)
        return landing.error or landing.result

    def _sh(self, own, command):
        own.before_command()
        env = changed(unattended(env := self.shop.world.env), own.mirror.for_tools(env))
        program, box = Program(["/bin/sh", "-c", command], str(self.path), env), None
        if own.settings.sandbox:
            box = Box(policy_of(own.caller, own.settings), self._folder, own.tree.git, own.tree.repository.mounts)
            program = box.confine(program, "command")
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL, "text": True}
        result = subprocess.run(program.arguments, cwd=program.folder, env=program.environment, **streams)
        if box:
            box.close()
        return result.stdout.rstrip("\n")
