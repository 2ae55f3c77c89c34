"""Keeping two unfinished runs from claiming the same paths. Only those with a file in `claims/` are looked at."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache

from ..core.calls import labelled
from ..core.errors import InputError, SubagentError
from ..core.order import Graph, reached_from
from ..core.settings import Settings
from ..store.files import entries, make_folder, open_private, remove, storing
from ..store.journal import Journal
from ..store.locks import locked
from ..store.paths import Home, RunFolder
from ..store.settings import load_settings
from ..system.caller import Caller
from ..system.claims import Claim


def has_claim(settings: Settings) -> bool:
    """No other run writes in a worktree."""
    return bool(settings.access.only_write and not settings.worktree)


def stake(run: RunFolder, settings: Settings) -> None:
    """Call this once the run has been given work, or its Pi's start is recorded, since a person may type into that."""
    if has_claim(settings):
        with storing(folder := run.session.home.claims):
            make_folder(folder)
            os.close(open_private(f"{folder}/{run.handle}"))


def release(journal: Journal) -> None:
    """It does nothing to a run that has work, or a Pi."""
    with journal.locked() as state:
        if not state.is_active and state.process.pi == "down":
            remove(f"{journal.run.session.home.claims}/{journal.run.handle}")


def rivals(
    caller: Caller, home: Home, handle: str, settings: Settings, peers: Graph | None = None
) -> Iterator[tuple[str, str]]:
    """The runs that could write at the same time to a path of this claim, each with its handle and the complaint.

    `peers` are runs of the same plan, whose claims were compared when that was checked.
    """
    known = {**(peers or {}), handle: settings.order.after}

    def awaits(key: str) -> Sequence[str]:
        if key in known:
            return known[key]
        with suppress(SubagentError):
            return Journal(run).refresh().order.awaits if (run := home.find(key)) else ()
        return ()

    def parents(key: str) -> Sequence[str]:
        with suppress(SubagentError):
            theirs = settings if key == handle else (run := home.find(key)) and load_settings(run)
            return [theirs.family.parent] if theirs and theirs.family.parent else ()
        return ()

    orders: list[Callable[[str], Sequence[str]]] = [cache(awaits), cache(parents)]
    earlier = {key for order in orders for key in reached_from(handle, order)}
    claim = Claim(settings.cwd, settings.access.only_write)
    for key, name, other in _at_work(home, {*entries(home.claims)} - known.keys() - earlier):
        if any(handle in reached_from(key, order) for order in orders):
            continue
        if path := claim.shared_path(Claim(other.cwd, other.access.only_write), caller.env):
            who = labelled(key, name)
            yield key, f"{who} has --only-write {', '.join(other.access.only_write)}, and both runs could write {path}"


def _at_work(home: Home, handles: set[str]) -> Iterator[tuple[str, str | None, Settings]]:
    """With their names. The files of the others are deleted on the way."""
    for handle in sorted(handles):
        if not (run := home.find(handle)):
            remove(f"{home.claims}/{handle}")
            continue
        with suppress(SubagentError):
            if (state := (journal := Journal(run)).refresh()).is_active:
                yield handle, state.name, load_settings(run)
            else:
                release(journal)


@contextmanager
def claiming(caller: Caller, run: RunFolder, settings: Settings, peers: Graph | None = None) -> Iterator[None]:
    """Refuse an overlapping claim. The block gives the run work, and no other claim is checked until it has."""
    if not has_claim(settings):
        yield
        return
    with locked(run.session.home.lock("claims")):
        if first := next(rivals(caller, run.session.home, run.handle, settings, peers), None):
            rival, complaint = first
            raise InputError(f"{complaint}\nWait for {rival} or stop it, or spawn with --after {rival} or --worktree.")
        stake(run, settings)  # In case of a kill.
        yield
        stake(run, settings)  # Its worker may have released it meanwhile.
