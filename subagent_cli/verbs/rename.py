"""Giving a run another name."""

from ..core.events import Named
from ..core.values import check_name
from ..store.journal import Journal
from ..store.paths import RunFolder
from ..store.sockets import poke


def rename(run: RunFolder, name: str) -> None:
    Journal(run).append(Named(check_name(name)))
    poke(run)
