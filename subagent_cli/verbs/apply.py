"""Bringing a worktree's changes, or its ignored files, into the user's working tree."""

from collections.abc import Sequence

from ..core.errors import RunError
from ..core.permissions import AGENTS_SETTINGS
from ..results.records import Applied
from ..runtime.control import controlling
from ..store.journal import Journal
from ..store.paths import Home, RunFolder
from ..store.settings import save_settings
from ..system.caller import Caller
from ..system.checkout import branch_of, drift
from ..system.claims import Claim, check_patterns
from ..worktrees import applying, ignored_files
from ..worktrees.opening import exclusive, kept_worktree, note_ignored
from ..worktrees.runs import chain_of, open_run
from ..worktrees.worktree import Worktree


def apply(caller: Caller, run: RunFolder, *, rebind: bool, exclude: Sequence[str], force: bool) -> Applied:
    with controlling(run):
        chain = chain_of(caller, own := open_run(caller, run))
        git, settings = own.tree.git, own.settings
        assert settings
        excluded = _excluded(caller, own.tree, exclude)
        with exclusive(run.session.home, git):
            applying.check_resting(chain)
            if (moved := drift(git, settings.in_worktree.repository_branch)) and not rebind:
                raise RunError(f"{moved}\nSwitch back, or run `subagent apply --rebind {run.handle}`.")
            outcome = applying.apply(chain, excluded, force=force)
        if moved:
            rebound = settings.in_worktree._replace(repository_branch=branch_of(git))
            save_settings(run, settings._replace(worktree=rebound))
    return Applied(*outcome)


def apply_ignored(caller: Caller, run: RunFolder, *, exclude: Sequence[str]) -> Applied:
    with controlling(run):
        applying.check_resting([own := open_run(caller, run)])
        applied = _fetch(caller, run.session.home, own.tree, exclude)
        note_ignored(Journal(run), own.tree, own.tree.work())
    return applied


def apply_kept(caller: Caller, home: Home, path: str, *, exclude: Sequence[str]) -> Applied:
    """The ignored files of a worktree that has outlived its run."""
    return _fetch(caller, home, kept_worktree(caller, path), exclude)


def _fetch(caller: Caller, home: Home, tree: Worktree, exclude: Sequence[str]) -> Applied:
    """No diff has shown these files, so a sandboxed child's settings for an agent are left out."""
    excluded = _excluded(caller, tree, [*exclude, *(AGENTS_SETTINGS if tree.repository.is_sandboxed else ())])
    with exclusive(home, tree.git):
        return Applied(*ignored_files.fetch(tree, lambda path: excluded.covers(f"{tree.git.folder}/{path}")))


def _excluded(caller: Caller, tree: Worktree, exclude: Sequence[str]) -> Claim:
    exclude = [*exclude, *(AGENTS_SETTINGS if caller.only_sandboxed else ())]
    return Claim(tree.git.folder, check_patterns(exclude, tree.git.folder, "--exclude") if exclude else ())
