"""Where a branch's check is run: its scratch worktree, its sandbox, and whose packages it borrows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from ..core.commits import RUN_TRAILER
from ..core.errors import SubagentError
from ..core.settings import Sandbox, Settings, filled
from ..core.values import digest_of
from ..request.config import load_config
from ..request.sandbox_options import with_allowances
from ..store import locks
from ..store.paths import Home
from ..store.plans import StoredPlan
from ..store.roster import roster_of
from ..system.caller import Caller
from ..system.git import Git
from ..worktrees.lending import changes_dependencies
from ..worktrees.runs import open_run
from ..worktrees.sandboxed import ALLOWANCES, Allowances, allowances_of, held_by
from ..worktrees.storage import Storage
from ..worktrees.worktree import Worktree
from .scratch import Scratch


def scratch_for(
    caller: Caller, storage: Storage, branch: str, runs: Sequence[Settings], sandbox: Settings | None
) -> Scratch:
    """Its commands may be silent for as long as any of the runs may."""
    limits, name = [each.max_quiet for each in runs], f"land-{digest_of(f'{storage.git_folder}:{branch}')}"
    return Scratch(caller, caller.home, name, sandbox, max(limits) if all(limits) else 0.0)


@contextmanager
def using(scratch: Scratch, branch: str, say: Callable[[str], None]) -> Iterator[None]:
    if locks.is_held(scratch.lock):
        say(f"Waiting for the landing on {branch} that is under way.")
    with locks.exclusive(scratch.lock):
        scratch.clear()
        try:
            yield
        finally:
            scratch.clear()


def sandboxed_work(home: Home, storage: Storage, commit: str) -> list[Allowances]:
    """What each sandboxed run was allowed whose work is in this commit, and not in the user's own branch."""
    live = {run.handle: each for run, each in roster_of(home).naming("sandbox") if each.sandbox and each.worktree}
    return held_by(storage, commit, live)


def sandbox_for(
    caller: Caller, runs: Sequence[Settings], earlier: Sequence[Allowances], *, is_needed: bool = False
) -> Settings | None:
    """Return the sandbox for the check, or None if no run on the branch was sandboxed. It allows what those had."""
    confined, config = [*(allowances_of(each) for each in runs if each.sandbox), *earlier], load_config(caller)
    if not (runs and (confined or config.always or is_needed)):
        return None
    united = {name: [each for run in confined for each in run[name]] for name in ALLOWANCES}
    settings = runs[-1]._replace(sandbox=filled(Sandbox(), united), worktree=filled(runs[-1].in_worktree, united))
    return with_allowances(caller, config, settings)


def lenders(caller: Caller, git: Git, plan: StoredPlan) -> list[Worktree]:
    """The worktrees of the runs that have changed the dependencies on the plan's branch, the latest first."""
    tip, found = f"refs/heads/{plan.branch}", list[Worktree]()
    changed = git.paths("diff-tree", "-r", "--name-only", plan.start, tip, "--", ok=(0, 128))
    if not (manifests := [f":(literal){path}" for path in changed if changes_dependencies([path])]):
        return []
    named = git("log", f"--format=%(trailers:key={RUN_TRAILER},valueonly)", f"{plan.start}..{tip}", "--", *manifests)
    for run in filter(None, map(caller.home.find, dict.fromkeys(named.split()))):
        with suppress(SubagentError):
            if (own := open_run(caller, run)).settings and not own.settings.in_worktree.setup:
                found.append(own.tree)
    return found
