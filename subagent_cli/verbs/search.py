"""Narrowing a list of runs, for `list --grep` and `list --here`."""

import os
from collections.abc import Iterator, Sequence

from ..core import events as ev
from ..core.errors import SubagentError
from ..core.paths import is_within
from ..store.journal import Journal
from ..store.paths import RunFolder
from ..store.settings import load_settings
from ..system.caller import Caller
from ..system.git import Git, root_of


def matching(caller: Caller, runs: Sequence[RunFolder], grep: str | None, *, here: bool) -> list[RunFolder]:
    """The runs that match. A run that cannot be read is kept, so that it is reported."""
    roots, wanted = _roots(caller) if here else ["/"], _folded(grep or "")

    def matches(run: RunFolder) -> bool:
        try:
            settings = load_settings(run)
            is_here = any(is_within(settings.repository or settings.cwd, root) for root in roots)
            return is_here and (not wanted or any(wanted in _folded(text) for text in _texts(run)))
        except SubagentError:
            return True

    return list(filter(matches, runs))


def _roots(caller: Caller) -> list[str]:
    """Every working tree of the caller's repository; outside one, the caller's folder."""
    git = Git(caller.folder(), caller.env)
    if not (root := root_of(git)):
        return [git.folder]
    facts = git("worktree", "list", "--porcelain", "-z").split("\0")
    return [root, *(os.path.realpath(each.removeprefix("worktree ")) for each in facts if each.startswith("worktree "))]


def _texts(run: RunFolder) -> Iterator[str]:
    journal = Journal(run)
    yield journal.refresh().name or ""
    yield next((event.text for event, *_ in journal.records() if isinstance(event, ev.Accepted)), "")
    yield from (event.text for event, *_ in journal.records() if isinstance(event, ev.TurnEnded))


def _folded(text: str) -> str:
    return " ".join(text.split()).casefold()
