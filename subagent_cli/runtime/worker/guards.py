"""The rules that refuse a tool call, or trim its result, without asking anyone. Where in doubt they refuse."""

import os

from ...core.entries import Call
from ...core.errors import SubagentError
from ...core.paths import is_within, moved
from ...core.settings import Settings
from ...pi.tools import READING_TOOLS, WRITING_TOOLS, guarded_tools, trimmed
from ...system.caller import Caller
from ...system.checkout import ignored
from ...system.claims import Claim
from ...system.git import Git

_LONGEST_PATH = 4096  # No system opens a longer one, and matching patterns against it could take long.


class Guards:
    def __init__(self, settings: Settings, child: Caller) -> None:
        self._settings, self._git = settings, Git(settings.cwd, child.env)
        self._guarded = guarded_tools(settings)

    def refusal(self, call: Call, path: str | None) -> str | None:
        """`path` is the one that the call would open."""
        if call.tool not in self._guarded:
            return None
        if not path:
            return "there is no telling which file this call would open; check its arguments."
        if len(path) > _LONGEST_PATH:
            return "that path is too long."
        settings = self._settings
        if call.tool in WRITING_TOOLS and (own := self._own_copy(os.path.realpath(path))):
            return f"{path} is in the user's own checkout. You work in a copy of it: use {own}."
        for claim in (Claim(*each) for each in settings.claims):
            if call.tool in WRITING_TOOLS and not claim.covers(real := os.path.realpath(path)):
                allowed = ", ".join(claim.patterns)
                return f"{real} is outside your paths. In {claim.folder} you may write only {allowed}."
        try:
            if settings.access.hide_ignored and call.tool in READING_TOOLS:
                if ignored([path], self._git) and path != settings.cwd:
                    return f"{path} is ignored by git, and so is hidden from this role."
                if not os.path.exists(path):  # It could appear before Pi looks.
                    return f"{path} does not exist."
        except SubagentError as error:
            return str(error)
        return None

    def _own_copy(self, path: str) -> str | None:
        """The same file in the child's worktree, if this path is in the user's checkout."""
        settings = self._settings
        theirs, ours = settings.repository or settings.trusted_as, settings.root
        return moved(path, theirs, ours) if theirs and is_within(path, theirs) and not is_within(path, ours) else None

    def screened(self, tool: str, path: str | None, text: str) -> str:
        """A listing without what git ignores. Pi's `ls` shows it all, and a glob makes its `grep` do so."""
        try:
            return trimmed(tool, path or self._settings.cwd, text, lambda paths: ignored(paths, self._git))
        except SubagentError as error:
            return str(error)
