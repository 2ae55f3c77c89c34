"""The folder, environment and umask of each thing that a worker starts.

In a worktree, what led into the user's checkout leads into the worktree for tools, checks and the set-up. It never does
for Pi or for us, who must not load what the child has written.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ...core.errors import RunError
from ...core.settings import Settings
from ...pi.context_files import leading_out
from ...pi.environment import TOOL_CHANGES, changed, pi_environment
from ...pi.trust import is_trusted
from ...store.journal import Journal
from ...system.caller import Caller
from ...system.git import Git
from ...system.processes import MARK
from ...system.programs import Program
from ..handoff import Handoff

if TYPE_CHECKING:
    from .own_worktree import OwnWorktree


class Surroundings:
    def __init__(self, journal: Journal, settings: Settings, handoff: Handoff, worktree: "OwnWorktree | None") -> None:
        run = journal.run
        self._cwd, self._umask, self.worktree = settings.cwd, handoff.umask, worktree
        self._mirror, self._answer = worktree.mirror if worktree else None, run.answer
        self._users, self._origin = handoff.environment, settings.trusted_as or settings.cwd
        self.rebuild_warnings: list[str] = []
        """What went wrong when the worktree was made again, until a turn has that as warnings."""
        self._inherited = pi_environment(run, settings, handoff.environment)
        self._anchors = self._mirror.anchored(self._inherited) if self._mirror else {}
        self.ours = Caller(settings.cwd, changed(self._inherited, self._anchors) | {MARK: run.handle})

    def program(self, arguments: Sequence[str]) -> Program:
        """Pi, or one of our own."""
        return Program(arguments, self._cwd, self.ours.env, self._umask)

    def approver(self, arguments: Sequence[str]) -> Program:
        """The user's own command. It runs outside the project, whose files the child may have written."""
        return Program(arguments, "/", self._users)

    def tool_changes(self) -> dict[str, str | None]:
        """How the environment of Pi's shell differs from Pi's own."""
        redirected = self._mirror.for_tools(self._inherited) if self._mirror else {}
        if self.worktree:
            redirected["PORT"] = self.worktree.port
        return {name: self._inherited[name] for name in self._anchors} | redirected | dict(TOOL_CHANGES)

    def before_command(self) -> None:
        if self.worktree:
            self.worktree.before_command()

    def check(self, command: str, copy: str | None = None) -> Program:
        """It is run in the child's folder, or in a `copy` of that."""
        self.before_command()
        environment = changed(self.ours.env, self.tool_changes()) | {"SUBAGENT_ANSWER": self._answer}
        return Program(["/bin/sh", "-c", command], copy or self._cwd, environment, self._umask)

    def setup(self, command: str) -> Program:
        assert self._mirror and self.worktree
        self.before_command()
        environment = changed(self._inherited, self._mirror.for_setup(self._inherited) | dict(TOOL_CHANGES))
        environment["PORT"] = self.worktree.port
        return Program(["/bin/sh", "-c", command], self._cwd, environment, self._umask)

    def warnings(self) -> list[str]:
        withheld = [
            f"{path} is a link out of a project that you have not trusted, so the child is not given it"
            for path in self._withheld()
        ]
        return [*withheld, *(self._mirror.warnings(self._inherited) if self._mirror else ())]

    def for_bridge(self) -> dict[str, Any]:
        return {"withheld": self._withheld()}

    def _withheld(self) -> list[str]:
        links = leading_out(Git(self._cwd, self.ours.env))
        return links if links and not is_trusted(self.ours, self._origin) else []

    # What only a sandbox needs

    def tool_server(self, node: str, pi: str) -> Program:
        """What carries out Pi's own tools, given Node's program and Pi's package."""
        raise RunError("the run has no sandbox")

    def has_lapsed(self) -> bool:
        """Whether the tools need a new sandbox before their next call."""
        return False

    def explained(self, output: str) -> str:
        """What to add to the output of a tool or a command."""
        return ""

    def after_work(self) -> None: ...

    def shed(self) -> None:
        """Delete what went with a worktree that has been packed."""

    def close(self) -> None: ...
