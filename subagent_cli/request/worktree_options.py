"""The options that say where a child works, and what that needs."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from ..core.errors import InputError
from ..core.paths import is_within
from ..core.settings import WorktreeSettings
from ..core.values import check_text
from ..pi.tools import can_write
from ..store.paths import RunFolder
from ..store.settings import load_settings
from ..system.caller import Caller
from ..system.claims import check_patterns
from ..system.git import Git, root_of
from ..worktrees.copies import included_patterns, matching
from .config import Config


class Worktrees:
    """It asks git each thing once."""

    def __init__(self, caller: Caller, config: Config) -> None:
        self._caller, self._config = caller, config
        self._repository, self._configured = cache(self._find_repository), cache(self._find_configured)
        self._is_in_project = cache(self._find_project)
        self._git_folder = cache(lambda root: Git(root, caller.env).common_folder())
        self._matching = cache(lambda root, pattern: matching(Git(root, caller.env), f"--exclude={pattern}"))

    def settings(
        self, cwd: str, values: Mapping[str, Any], flags: Mapping[str, Any], *, is_sandboxed: bool
    ) -> WorktreeSettings | None:
        """`--copy` adds to the config's, and a `setup` replaces it. An empty one is none."""
        if flags.get("build_on") and (flags.get("worktree") is False or "base" in flags):
            raise InputError("--build-on makes a worktree from other runs' work; leave out --no-worktree and --base")
        is_implied = is_sandboxed and self._is_in_project(cwd)
        if is_implied and flags.get("worktree") is False:
            raise InputError(
                "in a repository, a sandboxed child works in a worktree; leave out --no-worktree (`worktree = false`), "
                "and get its changes with `subagent apply`"
            )
        is_asked = values.get("worktree") or flags.get("build_on")
        if not (is_asked or is_implied):
            if stray := [name for name in ("base", "setup", "copy") if flags.get(name) or flags.get(name) == ""]:
                raise InputError(f"--{stray[0]} needs --worktree")
            return None
        root = self._repository(cwd, values.get("base"), "--worktree" if is_asked else "--sandbox")
        configured = self._configured(root)
        setup = values.get("setup", configured.get("setup"))
        copy = [*configured.get("copy", ()), *values.get("copy", ())]
        return WorktreeSettings(
            root,
            self._git_folder(root),
            follows_branch=not (values.get("base") or flags.get("build_on")),
            setup=check_text(setup, "--setup") if setup else None,
            copy=check_patterns(copy, root, "--copy") if copy else (),
        )

    def unmatched(self, worktree: WorktreeSettings, count: int) -> Iterator[str]:
        """Warnings for those of the last `count` patterns of `--copy` that name nothing."""
        root = worktree.repository
        for pattern in worktree.copy[len(worktree.copy) - count :]:
            if not pattern.startswith("!") and not self._matching(root, pattern):
                yield f"--copy {pattern} matches no untracked file; use a gitignore pattern, relative to {root}"

    def _find_project(self, cwd: str) -> bool:
        """A repository of dotfiles that is the whole home folder is no project, and an ignored folder is in none."""
        from ..worktrees.origins import is_ignored  # A plain spawn needs none of that code.

        if not (root := root_of(git := Git(cwd, self._caller.env))):
            return False
        return not (is_within(os.path.realpath(self._caller.expand("~")), root) or is_ignored(cwd, git.at(root)))

    def _find_repository(self, cwd: str, base: str | None, option: str) -> str:
        from ..worktrees.origins import find_repository

        included_patterns(root := find_repository(Git(cwd, self._caller.env), base, option))
        return root

    def _find_configured(self, root: str) -> Mapping[str, Any]:
        """A linked worktree has its main one's, unless it has its own."""
        if not (known := self._config.repositories) or root in known:
            return known.get(root, {})
        return known.get(os.path.dirname(self._git_folder(root)), {})


def lineage(repository: str | None, build_on: Sequence[RunFolder]) -> list[str]:
    handles = []
    for run in build_on:
        settings = load_settings(run)
        if not settings.worktree:
            raise InputError(f"--build-on {run.handle}: that run has no worktree; to get only its answer, use --after")
        if settings.repository != repository:
            raise InputError(
                f"--build-on {run.handle}: that run is in the repository {settings.repository}, not in {repository}"
            )
        handles += [*settings.order.lineage, run.handle]
    return list(dict.fromkeys(handles))


def unseen(after: Sequence[RunFolder], lineage: Sequence[str]) -> Iterator[str]:
    """Warnings for a worktree run that waits for others' code, and will not get it."""
    for run in (each for each in after if each.handle not in lineage):
        settings = load_settings(run)
        if can_write(settings.access.tools):
            gets, advice = "answer", "its worktree is made now, not when that run ends"
            if settings.worktree:
                gets, advice = "answer and the diff", f"use --build-on {run.handle} to start from that code"
            yield f"the new run gets the {gets} of {run.handle}, but will not have its code; {advice}"
