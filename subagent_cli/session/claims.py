"""Keeping two unfinished runs from claiming the same paths."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..core.calls import labelled
from ..core.errors import InputError, SubagentError
from ..core.order import Graph, before
from ..core.settings import Settings
from ..store.journal import Journal
from ..store.locks import locked
from ..store.paths import Home
from ..store.roster import roster_of
from ..system.caller import Caller
from ..system.claims import Claim


def rivals(
    caller: Caller, home: Home, handle: str, settings: Settings, peers: Graph | None = None
) -> Iterator[tuple[str, str]]:
    """The runs that could write at the same time to a path of this claim, each with its handle and the complaint.

    `peers` are runs of the same plan, whose claims were compared when that was checked.
    """
    peers = peers or {}
    runs = {run.handle: (run, each) for run, each in roster_of(home).all() if run.handle not in peers}
    states = {}
    for run, each in runs.values():
        with suppress(SubagentError):
            if each.access.only_write or each.order.after:
                states[run.handle] = Journal(run).refresh()
    awaits = {**peers, handle: settings.order.after} | {key: state.order.awaits for key, state in states.items()}
    parents = {key: [each.family.parent or ""] for key, (_, each) in runs.items()}
    parents[handle] = [settings.family.parent or ""]
    claim = Claim(settings.cwd, settings.access.only_write)
    for key, state in states.items():
        other = runs[key][1]
        if key == handle or not (other.access.only_write and state.is_active):
            continue
        if any(key in before(handle, order) or handle in before(key, order) for order in (awaits, parents)):
            continue
        if path := claim.shared_path(Claim(other.cwd, other.access.only_write), caller.env):
            who = labelled(key, state.name)
            yield key, f"{who} has --only-write {', '.join(other.access.only_write)}, and both runs could write {path}"


@contextmanager
def claiming(caller: Caller, home: Home, handle: str, settings: Settings, peers: Graph | None = None) -> Iterator[None]:
    """Refuse an overlapping claim. The block gives the run work, and no other claim is checked until it has."""
    if not settings.access.only_write or settings.worktree:
        yield
        return
    with locked(home.lock("claims")):
        if first := next(rivals(caller, home, handle, settings, peers), None):
            rival, complaint = first
            raise InputError(f"{complaint}\nWait for {rival} or stop it, or spawn with --after {rival} or --worktree.")
        yield
