"""The surroundings of a sandboxed run. Tools, checks and set-up are confined, and Pi loads none of its files."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ...core import events as ev
from ...core.errors import RunError
from ...core.paths import is_within
from ...core.settings import Settings
from ...pi import bridge_files
from ...pi.command import agent_folder
from ...pi.context_files import context_files
from ...pi.environment import changed
from ...sandbox.box import Box
from ...sandbox.policies import policy_of
from ...store.files import remove_folder
from ...store.journal import Journal
from ...store.paths import RunFolder
from ...store.settings import load_settings
from ...system.caller import Caller
from ...system.git import Git
from ...system.programs import Program
from ..handoff import Handoff
from .surroundings import Surroundings

if TYPE_CHECKING:
    from .own_worktree import OwnWorktree

_SEARCH_PATHS = ("PATH", "NODE_PATH", "LD_LIBRARY_PATH", "PYTHONPATH")


class Confinement(Surroundings):
    def __init__(
        self,
        journal: Journal,
        settings: Settings,
        handoff: Handoff,
        worktree: "OwnWorktree | None",
        reviewed: "OwnWorktree | None" = None,
    ) -> None:
        """A reviewer has no worktree, and is confined to the one that is `reviewed`."""
        super().__init__(journal, settings, handoff, worktree)
        self._journal, self._settings, run = journal, settings, journal.run
        user, mounted = Caller(settings.cwd, handoff.environment), worktree or reviewed
        policy = policy_of(user, reviewed.settings if reviewed else settings)
        self._writable = [policy.folder, *policy.allow_write]
        self._tools_env, self._agent_folder = self.ours.env, agent_folder(user)
        self._users = self._safe(self._users)
        self.ours = self.ours._replace(given_env=changed(self._safe(self.ours.env), {"SUBAGENT_ORIGIN": None}))
        mounts = (lambda: mounted.tree.repository.mounts()) if mounted else None
        self._box = Box(policy, run, Git(settings.cwd, self.ours.env), mounts)
        self._unrecorded: list[str] = []

    def program(self, arguments: Sequence[str]) -> Program:
        """Pi learns its folder from its transcript. Started there, it or a version manager would obey what it finds."""
        return super().program(arguments)._replace(folder=self._journal.run.path)

    def tool_changes(self) -> dict[str, str | None]:
        """The whole environment of its shell."""
        return {**self._box.environment(self._for_tools())}

    def check(self, command: str, copy: str | None = None) -> Program:
        program = super().check(command, copy)
        environment = self._for_tools() | {"SUBAGENT_ANSWER": self._answer}
        box = self._box.around(copy) if copy else self._box
        return box.confine(program._replace(environment=environment), "command")

    def setup(self, command: str) -> Program:
        return self._box.confine(super().setup(command), "command")

    def warnings(self) -> list[str]:
        return []  # Nothing leads into the user's checkout but a virtual environment, which is read-only.

    def for_bridge(self) -> dict[str, Any]:
        settings, files = self._settings, []
        if not (settings.resources.no_context_files or settings.resources.distrusts_project):
            files = list(context_files(self._agent_folder, settings.cwd, self._box.may_read))
        return {"sandbox": {"cwd": settings.cwd, "context": files, "readable": settings.in_sandbox.allow_read}}

    def tool_server(self, node: str, pi: str) -> Program:
        server = bridge_files.lay_out_server(self._journal.run.path)
        self.before_command()
        program = Program([node, server, pi], self._settings.cwd, self._for_tools(), self._umask)
        return self._box.confine(program, "tools", [pi, f"{pi.partition('/node_modules/')[0]}/node_modules"])

    def has_lapsed(self) -> bool:
        return self._box.has_lapsed()

    def explained(self, output: str) -> str:
        incidents = self._box.incidents()
        self._record(incidents)
        reasons = "; ".join([*incidents, *self._box.reasons(output)])
        return reasons and f"\n\n[Sandbox: {reasons}. Where that is the cause, only the user can allow more.]"

    def after_work(self) -> None:
        self._record(self._box.incidents())

    def shed(self) -> None:
        remove_folder(self._box.cache)

    def close(self) -> None:
        self._box.close()

    def _for_tools(self) -> dict[str, str]:
        """Pi keeps the `rg` and `fd` that it has fetched in its own folder."""
        env = changed(self._tools_env, super().tool_changes())
        return env | {"PATH": os.pathsep.join([env.get("PATH", os.defpath), f"{self._agent_folder}/bin"])}

    def _record(self, warnings: Sequence[str]) -> None:
        """The warnings of a set-up wait for the first turn."""
        self._unrecorded += warnings
        if self._journal.state.turn and self._unrecorded:
            self._journal.append(*map(ev.Warned, dict.fromkeys(self._unrecorded)))
            self._unrecorded = []

    def _safe(self, env: Mapping[str, str]) -> dict[str, str]:
        """Without the places in which the child could put a program for us to run."""

        def is_safe(entry: str) -> bool:
            forms = (entry, os.path.realpath(entry))
            return os.path.isabs(entry) and not any(is_within(each, own) for each in forms for own in self._writable)

        paths = {name: os.pathsep.join(filter(is_safe, env.get(name, "").split(os.pathsep))) for name in _SEARCH_PATHS}
        if any(folder in env.get("NODE_OPTIONS", "") for folder in self._writable):
            paths["NODE_OPTIONS"] = ""
        return changed(env, {name: value or None for name, value in paths.items()})


def reviewed_run(run: RunFolder, settings: Settings) -> tuple[Journal, Settings] | None:
    """The run that this one reviews, if that has a worktree."""
    if not settings.family.is_reviewer:
        return None
    if not (parent := run.session.home.find(settings.family.parent or "")):
        raise RunError("the run that it reviews was removed")
    theirs = load_settings(parent)
    return (Journal(parent), theirs) if theirs.worktree else None
